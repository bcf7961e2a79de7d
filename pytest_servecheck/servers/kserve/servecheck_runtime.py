"""Runs inside KServe: a custom model around a zoo model's plain code.

It does as KServe's own runtimes do: it validates nothing, turns any error into InferenceError,
and builds its reply as their `get_predict_response` does, which can name only one tensor.
"""

import asyncio
import json
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kserve import InferOutput, InferResponse, Model
from kserve.errors import InferenceError
from kserve.utils.numpy_codec import from_np_dtype
from kserve.utils.utils import generate_uuid


class PlainRuntime(Model):  # type: ignore[misc]
    def load(self) -> bool:
        file = Path(__file__).with_name("plain_model.py")
        self._description = json.loads(file.with_name("model.json").read_bytes())
        self._code: dict[str, Any] = {}
        exec(compile(file.read_bytes(), file, "exec"), self._code)
        self._model = SimpleNamespace(
            folder=file.parent, version="", parameters=self._description["parameters"]
        )
        if "load" in self._code:
            self._code["load"](self._model)
        self.ready = True
        return True

    def get_input_types(self) -> Any:
        return self._description["inputs"]

    def get_output_types(self) -> Any:
        return self._description["outputs"]

    async def predict(self, payload: Any, headers: Any = None) -> Any:
        try:
            return await self._answer(payload)
        except Exception as error:
            raise InferenceError(str(error)) from error

    async def _answer(self, payload: Any) -> Any:
        inputs = {each.name: each.as_numpy() for each in payload.inputs}
        arrays = await asyncio.to_thread(self._code["predict"], self._model, inputs)
        outputs = []
        for name, array in arrays.items():
            outputs.append(InferOutput(name, list(array.shape), from_np_dtype(array.dtype)))
            outputs[-1].set_data_from_numpy(array, binary_data=payload.use_binary_outputs)
        return InferResponse(
            payload.id or generate_uuid(),
            self.name,
            outputs,
            use_binary_outputs=payload.use_binary_outputs,
            requested_outputs=payload.request_outputs,
        )
