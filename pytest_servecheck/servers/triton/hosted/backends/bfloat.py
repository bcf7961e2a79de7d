"""BF16 tensors, which the Python backend hands over and takes back only by DLPack."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from .base import BF16

_DL_BFLOAT = 4
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_set_destructor = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetDestructor", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    """Its first fields, from `dlpack.h`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


def to_array(tensor: Any) -> Any:
    capsule, shape = tensor.to_dlpack(), tuple(tensor.shape())
    content = ctypes.string_at(_inside(capsule).data, math.prod(shape) * BF16.itemsize)
    return np.frombuffer(content, BF16).reshape(shape)


def to_tensor(name: str, array: Any) -> Any:
    capsule = array.view(np.uint16).__dlpack__()
    _inside(capsule).code = _DL_BFLOAT
    # Triton frees the tensor, but marks the capsule as used by a name that NumPy crashes on.
    _set_destructor(capsule, None)
    return pb_utils.Tensor.from_dlpack(name, capsule)


def is_carried() -> bool:
    """It is from Triton 24.08 on."""
    try:
        to_tensor("probe", np.zeros(1, BF16))
    except pb_utils.TritonModelException:
        return False
    return True


def _inside(capsule: Any) -> _DLTensor:
    return _DLTensor.from_address(_pointer_of(capsule, b"dltensor"))
