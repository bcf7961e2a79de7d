"""Runs inside MLServer: a custom runtime around a zoo model's plain code.

It validates nothing and catches nothing, so what a bad request gets is up to MLServer and its
codecs, as with MLServer's own runtimes.
"""

import asyncio
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse, ResponseOutput


class PlainRuntime(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        parameters = self.settings.parameters
        file = Path(parameters.uri, "plain_model.py")
        self._code: dict[str, Any] = {}
        exec(compile(file.read_bytes(), file, "exec"), self._code)
        self._model = SimpleNamespace(
            folder=file.parent, version=self.version, parameters=parameters.extra
        )
        if "load" in self._code:
            # All models share one worker, whose loop must not wait for this one.
            await asyncio.to_thread(self._code["load"], self._model)
        return True

    async def predict(self, payload: Any) -> Any:
        inputs = {each.name: self._array(each) for each in payload.inputs}
        outputs = await asyncio.to_thread(self._code["predict"], self._model, inputs)
        # Choosing outputs is the runtime's work.
        names = [each.name for each in payload.outputs or ()] or list(outputs)
        return InferenceResponse(
            model_name=self.name,
            model_version=self.version,
            outputs=[_output(name, outputs[name]) for name in names],
        )

    def _array(self, tensor: Any) -> Any:
        if tensor.datatype != "BYTES":
            return self.decode(tensor, default_codec=NumpyCodec)
        # No codec holds a matrix of byte strings. These are the elements as MLServer parsed
        # them, and as with its StringCodec, their number need not fit the shape.
        items = np.array(list(self.decode(tensor)), dtype=object)
        return items.reshape(tensor.shape if items.size == math.prod(tensor.shape) else (-1, 1))


def _output(name: str, array: Any) -> Any:
    if array.dtype == object:
        items = [each.encode() if isinstance(each, str) else each for each in array.flat]
        return ResponseOutput(name=name, datatype="BYTES", shape=list(array.shape), data=items)
    output = NumpyCodec.encode_output(name, array)
    # The codec is documented to make a vector a column.
    output.shape = list(array.shape)
    return output
