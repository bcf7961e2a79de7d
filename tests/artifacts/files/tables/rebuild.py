"""Write these files with the libraries themselves.

Run it with scikit-learn 1.7.0, pandas 2.3, XGBoost 3.0, LightGBM 4.6 and CatBoost 1.2.
"""

import pickle
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

HERE = Path(__file__).parent
random = np.random.RandomState(0)
matrix = random.rand(60, 3)
target = matrix @ [1, 2, 3]
numbers = pd.DataFrame(matrix, columns=["age", "größe", "unused"]).assign(unused=0.0)
mixed = numbers.assign(city=["Oslo", "Köln", "Lima"] * 20, grade=[10, 20] * 30)
mixed = mixed[["city", "age", "größe", "grade", "unused"]]

boosted = xgboost.XGBRegressor(n_estimators=2, max_depth=2).fit(numbers, target)
boosted.save_model(HERE / "xgboost.json")
boosted.save_model(HERE / "xgboost.ubj")
(HERE / "xgboost.deprecated").write_bytes(boosted.get_booster().save_raw("deprecated"))
joblib.dump(boosted, HERE / "xgboost.joblib", compress=3)

light = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(numbers, target)
light.booster_.save_model(HERE / "lightgbm.txt")
joblib.dump(light.booster_, HERE / "lightgbm.joblib", compress=3)

cats = catboost.CatBoostClassifier(iterations=2, depth=2, verbose=0, allow_writing_files=False)
cats.fit(mixed, target > 3, cat_features=["city"])
for key in list(cats.get_metadata().keys()):
    if key != "class_params":
        del cats.get_metadata()[key]
cats.save_model(str(HERE / "catboost.cbm"))
cats.save_model(str(HERE / "catboost.json"), format="json")

cities = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
by_name = make_column_transformer(
    (cities, ["city"]), (OneHotEncoder(), ["grade"]), (StandardScaler(), ["age", "größe"])
)
by_name = make_pipeline(by_name, Ridge()).fit(mixed, target)
joblib.dump(by_name, HERE / "by_name.joblib")
for protocol in (2, 5):
    (HERE / f"by_name_{protocol}.pkl").write_bytes(pickle.dumps(by_name, protocol))

by_place = make_column_transformer((OneHotEncoder(), [2]), remainder="passthrough")
coded = mixed.drop(columns="city").to_numpy()
joblib.dump(make_pipeline(by_place, Ridge()).fit(coded, target), HERE / "by_place.joblib")

widened = make_pipeline(PolynomialFeatures(), DecisionTreeRegressor(max_depth=2, random_state=0))
search = GridSearchCV(widened, {}, cv=2).fit(numbers, target)
joblib.dump(search, HERE / "search.joblib", compress=("xz", 3))

reviews = ["good plot fine cast warm light", "dull slow flat weak thin long"]
joblib.dump(make_pipeline(TfidfVectorizer(), Ridge()).fit(reviews, [1, 0]), HERE / "text.joblib")
