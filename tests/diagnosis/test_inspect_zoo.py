"""No false alarm on the models that the suite itself serves."""

import importlib
import pkgutil

import pytest

from pytest_servecheck import model_zoo
from pytest_servecheck.core.files import read_all
from pytest_servecheck.core.model import Model
from pytest_servecheck.servers.triton.layout import layout
from tests.diagnosis.support import errors, inspect
from tests.running import write_files

NOT_FOR_TRITON = ("sklearn", "xgboost", "lightgbm")


def zoo_models():
    found = {}
    for package in (each for each in pkgutil.iter_modules(model_zoo.__path__) if each.ispkg):
        module = importlib.import_module(f"{model_zoo.__name__}.{package.name}")
        for value in vars(module).values():
            for each in value.values() if isinstance(value, dict) else [value]:
                # Some are only a signature, from which each format's model is derived.
                if isinstance(each, Model) and (each.files or each.runtime == "ensemble"):
                    found[each.name] = each
    return {name: model for name, model in found.items() if model.runtime not in NOT_FOR_TRITON}


def write(root, model):
    for other in model.depends_on:
        write(root, other)
    return write_files(root / model.name, read_all(layout(model, gpu=False)))


@pytest.mark.parametrize("model", zoo_models().values(), ids=lambda model: model.name)
def test_a_zoo_model_has_no_error(tmp_path, model):
    found = errors(inspect(write(tmp_path, model), None, stock_image=False))

    # These exist to need a library that only some servers have.
    assert [each for each in found if each.rule != "model.missing-op"] == []
    assert not found or "custom" in model.name
