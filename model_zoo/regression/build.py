from __future__ import annotations

from pathlib import Path

import joblib
from sklearn.linear_model import LinearRegression

from pytest_servecheck.model_zoo.regression import OFFSETS, WEIGHTS


def build(folder: Path) -> None:
    model = LinearRegression()
    model.coef_, model.intercept_, model.n_features_in_ = WEIGHTS, OFFSETS, WEIGHTS.shape[1]
    joblib.dump(model, folder / "model.joblib")
