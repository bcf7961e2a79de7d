"""The part of a hosted backend that Triton calls."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import triton_python_backend_utils as pb_utils

from . import batches, bfloat
from .base import BF16, LoadedModel, Refused
from .fields import dims_of, states_of


class Backend:
    loaded_model: type[LoadedModel]
    default_max_batch: int

    @classmethod
    def auto_complete_config(cls, partial: Any) -> Any:
        # This is the config itself. Its setters cannot give a tensor a reshape.
        config = partial.as_dict()
        if cls.loaded_model.completes(config):
            model = cls.loaded_model(Path(pb_utils.get_model_dir()), config)
            model.complete(config, cls.default_max_batch)
        return partial

    def initialize(self, args: Any) -> None:
        self._config = config = json.loads(args["model_config"])
        if not config["input"] or not config["output"]:
            raise Refused("The config must list at least one input and one output.")
        inputs, self._datatypes = (_datatypes_of(config, side) for side in ("input", "output"))
        self._bf16 = {name for name in inputs if inputs[name] == "TYPE_BF16"}
        # By the sequence's id, and then by the input's name.
        self._states: dict[int | str, dict[str, Any]] = {}
        folder = Path(args["model_repository"], args["model_version"])
        self._model = self.loaded_model(folder, config)
        self._model.validate(config)
        # Last, so that a limit of ours does not hide a fault of the model's.
        _refuse_what_python_cannot_serve(config, self._model)

    def execute(self, requests: Any) -> Any:
        responses = self._respond(requests)
        if not self._config.get("model_transaction_policy", {}).get("decoupled"):
            return responses
        for index, request in enumerate(requests):
            sender = request.get_response_sender()
            sender.send(responses[index], pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        return None

    def _respond(self, requests: Any) -> Any:
        try:
            inputs = [self._inputs_of(each) for each in requests]
            asked = {name for each in requests for name in each.requested_output_names()}
            shares = self._run(inputs, asked)
            return [self._response(each, shares[index]) for index, each in enumerate(requests)]
        except Exception as error:
            # As on a native backend, the whole batch fails, with the framework's own words.
            return [_refusal(error) for _ in requests]

    def _inputs_of(self, request: Any) -> dict[str, Any]:
        inputs = {
            each.name(): bfloat.to_array(each) if each.name() in self._bf16 else each.as_numpy()
            for each in request.inputs()
        }
        # Triton always passes the first state, since a Python backend cannot hand it the next.
        kept = self._states.get(request.correlation_id(), {})
        starts = request.flags() & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START
        return inputs if starts else {**inputs, **kept}

    def _run(self, inputs: list[dict[str, Any]], asked: set[str]) -> list[dict[str, Any]]:
        """Each request's share of the outputs."""
        model, config = self._model, self._config
        asked = asked | {each["output_name"] for each in states_of(config)}
        wanted = [name for name in self._datatypes if model.reads_all_outputs or name in asked]
        outputs = model.run(batches.join(config, inputs), wanted)
        parts = {}
        for name in wanted:
            model.validate_output(name, self._datatypes[name], outputs[name])
            parts[name] = batches.split(config, inputs, name, outputs[name], model)
            self._log_surplus(name, outputs[name], parts[name])
        return [{name: parts[name][index] for name in wanted} for index in range(len(inputs))]

    def _log_surplus(self, name: str, output: Any, parts: list[Any]) -> None:
        """NVIDIA's backends say nothing. `model.batch-axis` reads this line."""
        if any(isinstance(each, Refused) for each in parts):
            return
        kept = sum(each.size for each in parts)
        if kept < output.size:
            pb_utils.Logger.log_warn(
                f"Hosted model {self._config['name']} drops rows: the batch keeps {kept} of "
                f"{output.size} values of its output {name}."
            )

    def _response(self, request: Any, share: dict[str, Any]) -> Any:
        for part in share.values():
            if isinstance(part, Refused):
                return _refusal(part)
        if request.flags() & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            self._states.pop(request.correlation_id(), None)
        elif request.correlation_id() and (states := states_of(self._config)):
            self._states[request.correlation_id()] = {
                each["input_name"]: share[each["output_name"]].copy() for each in states
            }
        asked = request.requested_output_names()
        return pb_utils.InferenceResponse(
            [_tensor(name, part.copy()) for name, part in share.items() if name in asked]
        )


def _datatypes_of(config: Any, side: str) -> dict[str, str]:
    listed = {each["name"]: each["data_type"] for each in config[side]}
    return {**listed, **{each[f"{side}_name"]: each["data_type"] for each in states_of(config)}}


def _tensor(name: str, array: Any) -> Any:
    return bfloat.to_tensor(name, array) if array.dtype == BF16 else pb_utils.Tensor(name, array)


def _refusal(error: Exception) -> Any:
    code = getattr(pb_utils.TritonError, error.code if isinstance(error, Refused) else "INTERNAL")
    return pb_utils.InferenceResponse([], pb_utils.TritonError(str(error) or repr(error), code))


def _refuse_what_python_cannot_serve(config: Any, model: LoadedModel) -> None:
    states = states_of(config)
    # Triton cannot see the states' shapes, so it would merge requests that differ in them.
    if config["max_batch_size"] > 1 and any(-1 in dims_of(each) for each in states):
        raise Refused(
            "A hosted backend cannot batch sequences whose state varies in shape. "
            "Use Triton's image."
        )
    datatypes = {each["data_type"] for each in (*config["input"], *config["output"], *states)}
    if "TYPE_BF16" in datatypes and not (model.carries_bf16 and bfloat.is_carried()):
        raise Refused("A hosted backend cannot carry TYPE_BF16 here. Use Triton's image.")
