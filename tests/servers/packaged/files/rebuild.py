"""Write old_tree.joblib. Run it with scikit-learn 1.2.2 and NumPy 1.26.4."""

from pathlib import Path

import joblib
from sklearn.tree import DecisionTreeClassifier

tree = DecisionTreeClassifier(random_state=0).fit([[0, 0], [1, 1]], [0, 1])
joblib.dump(tree, Path(__file__).with_name("old_tree.joblib"), compress=3)
