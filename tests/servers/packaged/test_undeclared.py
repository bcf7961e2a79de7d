"""The inputs that MLServer's files suggest for a model that declares none."""

import pytest

from pytest_servecheck.servers.mlserver.repository import find_models
from tests.artifacts.test_tables import TABLES
from tests.running import write_files
from tests.servers.packaged.repositories import settings

XGBOOST = (TABLES / "xgboost.json").read_bytes()
COLUMNS = [("age", "FP64", (-1,)), ("größe", "FP64", (-1,)), ("unused", "FP64", (-1,))]
MATRIX = [("input-0", "FP64", (-1, 3))]


def runtime(*methods, base="MLModel"):
    code = "\n  ".join([f"class Own({base}):", *methods])
    return {"model-settings.json": settings("own.Own"), "own.py": code}


def xgboost(**parameters):
    own = settings("mlserver_xgboost.XGBoostModel", parameters=parameters)
    return {"model-settings.json": own, "model.json": XGBOOST}


def stored(tmp_path, files):
    return find_models(write_files(tmp_path / "m", files).parent)["m"]


@pytest.mark.parametrize(
    ("files", "inputs"),
    [
        (xgboost(), MATRIX),
        (xgboost(content_type="pd"), COLUMNS),
        (runtime("def predict(self, payload): ...") | {"trees.json": XGBOOST}, MATRIX),
        (
            runtime("def predict(self, p): PandasCodec.decode_request(p)") | {"a.bst": XGBOOST},
            COLUMNS,
        ),
        (
            runtime("@decode_args", "def predict(self, a: np.ndarray, b: List[str]): ..."),
            [("a", "FP32", (-1, -1)), ("b", "BYTES", (-1,))],
        ),
        (
            runtime("def predict(self, p): StringCodec.decode_input(p.inputs[0])"),
            [("input-0", "BYTES", (1,))],
        ),
        (runtime("def predict(self, p): StringCodec.encode_output('y', ['a'])"), []),
        (
            runtime(
                'def predict(self, p): return self.inputs_of(p)["points"]',
                "def inputs_of(self, p): return {e.name: np.array(e.data) for e in p.inputs}",
            ),
            [("points", "FP32", (-1,))],
        ),
    ],
)
def test_they_come_from_its_file_or_its_code(tmp_path, files, inputs):
    found = stored(tmp_path, files).inputs

    assert [(each.name, each.datatype, each.shape) for each in found] == inputs


@pytest.mark.parametrize(("base", "only_streams"), [("MLModel", True), ("SKLearnModel", False)])
def test_a_base_class_may_have_the_predict(tmp_path, base, only_streams):
    files = runtime("def predict_stream(self, payloads): ...", base=base)

    assert stored(tmp_path, files).only_streams == only_streams
