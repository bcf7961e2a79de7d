"""Which packages a model's code is given."""

import pytest

from pytest_servecheck.artifacts.imports import packages_imported
from tests.running import write_files


@pytest.mark.parametrize(
    ("files", "packages"),
    [
        ({"model.py": "from PIL import Image\ndef f():\n  import yaml"}, ("pillow", "pyyaml")),
        ({"model.py": "import own", "own.py": "import sklearn.svm"}, ("scikit-learn",)),
        ({"model.py": "import yaml", "yaml.py": ""}, ()),
        ({"model.py": "try:\n  import scipy\nexcept ImportError:\n  pass"}, ()),
        ({"model.py": "import json, company_tools, torch", "train.py": "import pandas"}, ()),
        ({"model.py": "import pandas as"}, ()),
    ],
)
def test_only_a_well_known_package_that_it_needs(tmp_path, files, packages):
    assert packages_imported([write_files(tmp_path, files) / "model.py"]) == packages
