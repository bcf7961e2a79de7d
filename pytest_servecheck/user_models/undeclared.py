"""A model's signature: the one that its server gives, or else one from its metadata.

Metadata is optional. What it leaves out comes from the samples, the model's files and a
first answer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import DTYPES, TensorSpec, datatype_of
from pytest_servecheck.harness.server import Server
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.user_models.calls import Caller
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.first_answers import first_answers
from pytest_servecheck.user_models.hints import with_hints
from pytest_servecheck.user_models.inputs import Inputs
from pytest_servecheck.user_models.samples import input_specs
from pytest_servecheck.user_models.signature import with_batch_limit, with_settings


def signature_of(server: Server, model: UserModel, version: str) -> Signature:
    declared = server.control.signature(model.name, version, model.settings)
    return with_settings(declared or _from_metadata(server, model, version), model.settings)


def _from_metadata(server: Server, model: UserModel, version: str) -> Signature:
    metadata = server.client().model_metadata(model.name, version)
    metadata.status.require_ok()
    if not isinstance(metadata.body, dict):
        raise metadata.status.malformed("it is not a JSON object")
    inputs, outputs = (
        tuple(map(_tensor, metadata.body.get(side) or ())) for side in ("inputs", "outputs")
    )
    own = {each["name"]: each.get("parameters") or {} for each in metadata.body.get("inputs") or ()}
    signature = Signature(inputs or _shown_inputs(model), outputs, input_parameters=own)
    signature = replace(signature, decoupled=bool(model.stored and model.stored.only_streams))
    if model.stored and not (inputs or model.settings.samples):
        hints, parameters = model.stored.hints, model.stored.parameters
        signature = replace(signature, declares_inputs=False, hints=hints, parameters=parameters)
    if not outputs:
        hinted = with_hints(signature, [model]) if server.target.how != "url" else signature
        outputs = _answered_outputs(Caller(server, model, version, hinted))
        signature = replace(signature, outputs=outputs, declares_outputs=False)
    return _with_batcher(signature, model.stored) if model.stored else signature


def _with_batcher(signature: Signature, stored: StoredModel) -> Signature:
    """Such a batcher joins requests along axis 0, whatever their other axes are."""
    if stored.max_batch < 2:
        return signature
    if all(spec.shape[:1] == (-1,) for spec in (*signature.inputs, *signature.outputs)):
        signature = with_batch_limit(signature, stored.max_batch)
    inputs = tuple(
        replace(spec, ragged=stored.merges and -1 in spec.shape[not signature.max_batch :])
        for spec in signature.inputs
    )
    return replace(signature, inputs=inputs, merges=stored.merges)


def _tensor(entry: Mapping[str, Any]) -> TensorSpec:
    if entry.get("datatype") not in list(DTYPES) or not {"name", "shape"} <= entry.keys():
        raise NotRun(f"The model's metadata has a tensor that is not understood: {entry}.")
    return TensorSpec(entry["name"], entry["datatype"], tuple(entry["shape"]))


def _shown_inputs(model: UserModel) -> tuple[TensorSpec, ...]:
    sent = model.settings.parameters
    samples = [input_specs(sample.inputs, sent) for sample in model.settings.samples]
    if samples:
        shown = [spec for specs in samples for spec in specs]
        return tuple(
            _widened(first, [each for each in shown if each.name == first.name])
            for first in samples[0]
        )
    if model.stored and model.stored.inputs:
        return model.stored.inputs
    raise NotRun(
        f"{model.name} declares no inputs, so no request can be made up. Declare them in its "
        'metadata, or give it samples = ["request.json"] in its settings.'
    )


def _widened(first: TensorSpec, seen: Sequence[TensorSpec]) -> TensorSpec:
    """Axis 0 may be the batch, and another axis is variable if the samples differ in it."""
    shape = tuple(
        size if axis and all(each.shape[axis : axis + 1] == (size,) for each in seen) else -1
        for axis, size in enumerate(first.shape)
    )
    return replace(first, shape=shape)


def _answered_outputs(call: Caller) -> tuple[TensorSpec, ...]:
    settings = call.model.settings
    # Expected values can be read only once the outputs are known.
    bare = tuple(each.model_copy(update={"expected": None}) for each in settings.samples[:1])
    inputs = Inputs(call.signature, settings.model_copy(update={"samples": bare}))
    _, answer = first_answers(call, inputs, [])[0]
    return tuple(
        TensorSpec(name, datatype_of(array), (-1,) * array.ndim)
        for name, array in answer.responses[0].items()
    )
