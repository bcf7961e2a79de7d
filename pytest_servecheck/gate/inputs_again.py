"""Read a recording's requests again. Of most samples, it holds only the hash."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import DTYPES, Tensors, TensorSpec
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import load_requests
from pytest_servecheck.user_models.samples import stream_sample


def requests_of(recording: Recording, folder: Path, settings: ModelSettings) -> Iterator[Tensors]:
    """The saved samples, and then those of the files, as far as they can still be read."""
    saved = load_requests(recording, folder)
    yield from (saved[place] for place in recording.samples.values())
    with suppress(CheckFailed, ValueError):
        sides = (recording.declared_inputs, recording.declared_outputs)
        inputs, outputs = (tuple(_specs(side, recording)) for side in sides)
        signature = Signature(inputs, outputs, recording.max_batch)
        for sample in settings.samples:
            yield from (r.inputs for r in stream_sample(sample, signature, settings.parameters))


def _specs(declared: Mapping[str, str], recording: Recording) -> Iterator[TensorSpec]:
    for name, text in declared.items():
        datatype, _, sizes = text.partition(" ")
        if datatype in DTYPES:
            shape = tuple(json.loads(sizes))[bool(recording.max_batch) :]
            yield TensorSpec(name, datatype, shape, optional=name in recording.optional_inputs)
