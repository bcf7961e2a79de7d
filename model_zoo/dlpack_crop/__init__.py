"""A pipeline that crops an image to a box, and passes the crop to a second model by DLPack.

It does what `to_dlpack(image[:, :, top:bottom, left:right].contiguous())` does in torch.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Array, Tensors, TensorSpec
from pytest_servecheck.model_zoo.dlpack_roundtrip import HELPERS

_FOLDER = Path(__file__).parent
_IMAGE = np.arange(1, 3 * 8 * 8 + 1, dtype=np.float32).reshape(1, 3, 8, 8)
_PLANES = (1, 3, -1, -1)


def crop_request(top: int, bottom: int, left: int, right: int) -> Tensors:
    return {"image": _IMAGE, "box": np.array([top, bottom, left, right], np.int32)}


def _cropped(inputs: Tensors) -> Array:
    top, bottom, left, right = inputs["box"]
    return inputs["image"][:, :, top:bottom, left:right]


_INVERT = Model(
    name="dlpack_crop_invert",
    purpose="The second model of dlpack_crop.",
    inputs=(TensorSpec("crop", "FP32", _PLANES),),
    outputs=(TensorSpec("inverted", "FP32", _PLANES),),
    files={"model.py": _FOLDER / "triton_invert.py"},
    sample={"crop": _IMAGE},
    reference=lambda inputs: {"inverted": 255 - inputs["crop"]},
)
DLPACK_CROP = Model(
    name="dlpack_crop",
    purpose="Exposes a pipeline that fails only for the requests whose box is empty.",
    inputs=(TensorSpec("image", "FP32", _PLANES), TensorSpec("box", "INT32", (4,))),
    outputs=(TensorSpec("result", "FP32", _PLANES),),
    files={"model.py": _FOLDER / "triton_model.py", **HELPERS},
    depends_on=(_INVERT,),
    sample=crop_request(2, 6, 1, 4),
    reference=lambda inputs: {"result": 255 - _cropped(inputs)},
)
