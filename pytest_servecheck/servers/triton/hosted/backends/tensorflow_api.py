"""TensorFlow's C API, from the library in its Python package.

This is the loader and the session that the native backend uses. The Python package would take ten
times as long to import, and from 2.22 its sessions crash under the NumPy 1 that the stub needs.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .base import Refused

# By the numbers of `TF_DataType`.
DTYPES = {
    number: np.dtype(name)
    for number, name in {
        **{1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "object"},
        **{9: "int64", 10: "bool", 17: "uint16", 19: "float16", 22: "uint32", 23: "uint64"},
    }.items()
}
# Where the C API is from 2.12, and before.
_LIBRARIES = ("libtensorflow_cc.so.2", "python/_pywrap_tensorflow_internal.so")
_STRING_BYTES = 24


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


_P = c_void_p
# Name: what it returns, then what it takes.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "NewStatus": (_P,),
    "GetCode": (c_int, _P),
    "Message": (c_char_p, _P),
    "LoadLibrary": (_P, c_char_p, _P),
    "NewGraph": (_P,),
    "NewBuffer": (POINTER(_Buffer),),
    "NewBufferFromString": (_P, c_char_p, c_size_t),
    "NewSessionOptions": (_P,),
    "NewImportGraphDefOptions": (_P,),
    "GraphImportGraphDef": (None, _P, _P, _P, _P),
    "GraphOperationByName": (_P, _P, c_char_p),
    "NewSession": (_P, _P, _P, _P),
    "LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "DeleteTensor": (None, _P),
    "TensorData": (_P, _P),
    "TensorByteSize": (c_size_t, _P),
    "TensorType": (c_int, _P),
    "NumDims": (c_int, _P),
    "Dim": (c_int64, _P, c_int),
    "StringInit": (None, _P),
    "StringCopy": (None, _P, c_char_p, c_size_t),
    "StringDealloc": (None, _P),
    "StringGetDataPointer": (_P, _P),
    "StringGetSize": (c_size_t, _P),
}


class Session:
    """One graph. It lives as long as the process, which Triton ends when it unloads the model."""

    def __init__(self, op_libraries: list[str]) -> None:
        self._api = _open_api()
        self._status = self._api.TF_NewStatus()
        self._graph = self._api.TF_NewGraph()
        for library in op_libraries:
            self._call("LoadLibrary", library.encode())

    def load_saved_model(self, path: Path, tag: str) -> Any:
        """Returns its MetaGraphDef."""
        tags, meta_graph = (c_char_p * 1)(tag.encode()), self._api.TF_NewBuffer()
        arguments = (None, str(path).encode(), tags, 1, self._graph, meta_graph)
        options = self._api.TF_NewSessionOptions()
        self._session = self._call("LoadSessionFromSavedModel", options, *arguments)
        messages = importlib.import_module("tensorflow.core.protobuf.meta_graph_pb2")
        content = ctypes.string_at(meta_graph.contents.data, meta_graph.contents.length)
        return messages.MetaGraphDef.FromString(content)

    def load_graph(self, content: bytes) -> None:
        buffer = self._api.TF_NewBufferFromString(content, len(content))
        options = self._api.TF_NewImportGraphDefOptions()
        self._call("GraphImportGraphDef", self._graph, buffer, options)
        self._session = self._call("NewSession", self._graph, self._api.TF_NewSessionOptions())

    def find(self, name: str) -> _Output:
        operation, _, index = name.partition(":")
        found = self._api.TF_GraphOperationByName(self._graph, operation.encode())
        if not found:
            raise Refused(f"The graph has no tensor '{name}'.")
        return _Output(found, int(index or 0))

    def run(self, feeds: list[tuple[_Output, Any]], fetches: list[_Output]) -> list[Any]:
        inputs = (_P * len(feeds))(*(self._to_tensor(array) for _, array in feeds))
        outputs = (_P * len(fetches))()
        try:
            self._call(
                "SessionRun",
                *(self._session, None),
                *((_Output * len(feeds))(*(place for place, _ in feeds)), inputs, len(feeds)),
                *((_Output * len(fetches))(*fetches), outputs, len(fetches)),
                *(None, 0, None),
            )
            return [self._to_array(tensor) for tensor in outputs]
        finally:
            for index, (_, array) in enumerate(feeds):
                for cell in self._string_cells(inputs[index]) if array.dtype == object else ():
                    self._api.TF_StringDealloc(cell)
            for tensor in filter(None, [*inputs, *outputs]):
                self._api.TF_DeleteTensor(tensor)

    def _call(self, name: str, *arguments: Any) -> Any:
        returned = getattr(self._api, f"TF_{name}")(*arguments, self._status)
        if self._api.TF_GetCode(self._status):
            raise Refused(self._api.TF_Message(self._status).decode(errors="replace"))
        return returned

    def _to_tensor(self, array: Any) -> Any:
        kind = next(number for number, dtype in DTYPES.items() if dtype == array.dtype)
        size = array.size * _STRING_BYTES if array.dtype == object else array.nbytes
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self._api.TF_AllocateTensor(kind, shape, array.ndim, size)
        if array.dtype == object:
            for index, cell in enumerate(self._string_cells(tensor)):
                self._api.TF_StringInit(cell)
                self._api.TF_StringCopy(cell, array.flat[index], len(array.flat[index]))
        elif size:
            ctypes.memmove(self._api.TF_TensorData(tensor), array.tobytes(), size)
        return tensor

    def _to_array(self, tensor: Any) -> Any:
        api = self._api
        shape = [api.TF_Dim(tensor, axis) for axis in range(api.TF_NumDims(tensor))]
        dtype = DTYPES.get(api.TF_TensorType(tensor))
        if dtype is None:
            raise Refused(f"Triton has no datatype for TensorFlow's {api.TF_TensorType(tensor)}.")
        if dtype.kind == "O":
            strings = [
                ctypes.string_at(api.TF_StringGetDataPointer(cell), api.TF_StringGetSize(cell))
                for cell in self._string_cells(tensor)
            ]
            return np.array(strings, dtype=object).reshape(shape)
        content = ctypes.string_at(api.TF_TensorData(tensor), api.TF_TensorByteSize(tensor))
        return np.frombuffer(content, dtype).reshape(shape)

    def _string_cells(self, tensor: Any) -> range:
        start = self._api.TF_TensorData(tensor) or 0
        return range(start, start + self._api.TF_TensorByteSize(tensor), _STRING_BYTES)


def _open_api() -> ctypes.CDLL:
    package = importlib.util.find_spec("tensorflow")
    assert package
    assert package.origin
    # The package without its code, so that its protobuf messages can be imported.
    sys.modules.setdefault("tensorflow", importlib.util.module_from_spec(package))
    paths = [Path(package.origin).parent / name for name in _LIBRARIES]
    api = ctypes.CDLL(str(next(path for path in paths if path.exists())))
    for name, (returns, *takes) in _FUNCTIONS.items():
        function = getattr(api, f"TF_{name}")
        function.restype, function.argtypes = returns, takes
    return api
