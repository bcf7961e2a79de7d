"""Repositories as users write them, sound and faulty."""

import json
from pathlib import Path

from pytest_servecheck.model_zoo.regression import REGRESSION

MLSERVER, KSERVE = "mlserver+local:1.7.1", "kserve+local:0.21.0"
# Written by scikit-learn 1.5.1 and 1.2.2.
PICKLE = REGRESSION.files["model.joblib"].read_bytes()
OLD_TREE = (Path(__file__).parent / "files/old_tree.joblib").read_bytes()
# What pickle.dumps gives for an instance of a class that the script itself defines.
FROM_MAIN = b"\x80\x04\x8c\x08__main__\x94\x8c\x06Scaler\x94\x93\x94)\x81\x94."

MLSERVER_RUNTIME = """
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Scale(MLModel):
    async def predict(self, payload):
        from factors import FACTORS

        x = self.decode(payload.inputs[0], default_codec=NumpyCodec)
        y = NumpyCodec.encode_output("y", x * FACTORS[self.version])
        return InferenceResponse(model_name=self.name, model_version=self.version, outputs=[y])
"""
KSERVE_MODEL = """
import kserve
from kserve.utils.utils import get_predict_input, get_predict_response


class Double(kserve.Model):
    def predict(self, payload, headers=None):
        return get_predict_response(payload, get_predict_input(payload) * 2, self.name)
"""


def settings(implementation="mlserver_sklearn.SKLearnModel", **keys):
    return json.dumps({"implementation": implementation, **keys})


def sklearn_model(folder, pickle=PICKLE, file="model.joblib", **keys):
    return {f"{folder}/model-settings.json": settings(**keys), f"{folder}/{file}": pickle}


def _scale(version):
    matrix = {"datatype": "FP32", "shape": [-1, 3]}
    return settings(
        "runtimes.Scale",
        name="scale",
        parameters={"version": version},
        inputs=[{"name": "x", **matrix}],
        outputs=[{"name": "y", **matrix}],
    )


# Its code lies at the top, its names are not its folders', and its settings name other ports.
SOUND_FOR_MLSERVER = {
    "settings.json": '{"host": "0.0.0.0", "http_port": 1, "parallel_workers": 0}',
    "runtimes.py": MLSERVER_RUNTIME,
    "factors.py": 'FACTORS = {"a": 2, "b": 3}',
    "my scales é/a/model-settings.json": _scale("a"),
    "my scales é/b/model-settings.json": _scale("b"),
    **sklearn_model("prices"),
}
FAULTY_FOR_MLSERVER = {
    "bom/model-settings.json": b"\xef\xbb\xbf" + settings().encode(),
    "bom/model.joblib": PICKLE,
    **sklearn_model("number", parameters={"version": 1}),
    **sklearn_model("uri", parameters={"uri": "./modle.joblib"}),
    **sklearn_model("misnamed", file="iris.joblib"),
    **sklearn_model("old", OLD_TREE),
    **sklearn_model("script", FROM_MAIN),
    **sklearn_model("cut", PICKLE[:300]),
    "class/model-settings.json": settings("my_runtime.Scaler"),
    "class/my_runtime.py": MLSERVER_RUNTIME,
}
SOUND_FOR_KSERVE = {"prices/prices.pkl": PICKLE, "double/model.py": KSERVE_MODEL}
FAULTY_FOR_KSERVE = {
    "two/model.joblib": PICKLE,
    "two/scaler.pkl": PICKLE,
    "nested/1/model.joblib": PICKLE,
    "old/model.joblib": OLD_TREE,
}
