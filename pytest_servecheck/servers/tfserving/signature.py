"""A model's signature, from the SavedModel's signature that its settings choose."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import DTYPES, TensorSpec
from pytest_servecheck.protocols.tfserving.service import (
    DEFAULT_SIGNATURE,
    SIGNATURE_NAME,
    Port,
    ServingSignature,
)
from pytest_servecheck.servers.tfserving.config import batches_every_model, is_on

# A signature has no largest batch. This one is tried, unless the settings name another.
_USUAL_BATCH = 8
# The name under which TensorFlow 1 exported the signature that takes plain tensors.
_OF_ESTIMATORS = "predict"


def chosen_signature(names: Collection[str], settings: ModelSettings) -> str:
    """Empty where there are several, and nothing shows which one clients call."""
    if SIGNATURE_NAME in settings.parameters:
        return str(settings.parameters[SIGNATURE_NAME])
    if len(names) == 1:
        return next(iter(names))
    return next((each for each in (DEFAULT_SIGNATURE, _OF_ESTIMATORS) if each in names), "")


def read_signature(
    signatures: Mapping[str, ServingSignature], settings: ModelSettings, arguments: Sequence[str]
) -> Signature:
    """The signature that the settings choose."""
    name = chosen_signature(signatures, settings)
    choose = f'Choose one in its settings: parameters = {{ {SIGNATURE_NAME} = "NAME" }}.'
    if signatures and not name:
        raise NotRun(f"The model has no default signature. It has {sorted(signatures)}. {choose}")
    if name not in signatures:
        raise CheckFailed(
            "no signature",
            f"The model has no signature {name or DEFAULT_SIGNATURE!r}. "
            f"It has {sorted(signatures)}.",
            cause="A request that names no other signature fails.",
            fix=choose,
        )
    signature = signatures[name]
    # Where the rank is not declared, an input is tried as a vector and an output is left out.
    inputs = {
        key: _first(port.shape, settings.input(key).shape, (-1,))
        for key, port in signature.inputs.items()
    }
    outputs = {
        key: shape
        for key, port in signature.outputs.items()
        if (shape := settings.output(key).shape if port.shape is None else port.shape) is not None
    }
    has_batch = _has_batch_axis(inputs, outputs, batches_every_model(arguments))
    is_our_choice = name != DEFAULT_SIGNATURE and SIGNATURE_NAME not in settings.parameters
    return Signature(
        _specs(signature.inputs, inputs, has_batch),
        _specs(signature.outputs, outputs, has_batch),
        max_batch=(settings.max_batch or _USUAL_BATCH) * has_batch,
        parameters={SIGNATURE_NAME: name} if is_our_choice else {},
        entry_point=name if is_our_choice else "",
        hangs_on_no_rows=is_on("enable_batching", arguments),
    )


def _specs(
    ports: Mapping[str, Port], shapes: Mapping[str, tuple[int, ...]], has_batch: bool
) -> tuple[TensorSpec, ...]:
    for key in shapes:
        if (datatype := ports[key].datatype) not in DTYPES:
            raise NotRun(f"The tensor {key} has the datatype {datatype}, which is not known.")
    return tuple(
        TensorSpec(key, ports[key].datatype, tuple(shape[has_batch:]))
        for key, shape in shapes.items()
    )


def _first(*shapes: tuple[int, ...] | None) -> tuple[int, ...]:
    return next(shape for shape in shapes if shape is not None)


def _has_batch_axis(
    inputs: Mapping[str, tuple[int, ...]], outputs: Mapping[str, tuple[int, ...]], is_merged: bool
) -> bool:
    """A signature does not say. From vector to vector, as in a tokenizer, it may be a length."""
    if not inputs or any(shape[:1] != (-1,) for shape in (*inputs.values(), *outputs.values())):
        return False
    has_rows = any(len(shape) > 1 for shape in inputs.values())
    return is_merged or has_rows or all(len(shape) > 1 for shape in outputs.values())
