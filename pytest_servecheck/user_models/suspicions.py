"""The ways in which one answer can look wrong by itself."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import FLOATS, datatype_of
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.contents import oddities
from pytest_servecheck.user_models.declarations import breaches_of


def suspicions(
    answer: Answer, signature: Signature, settings: ModelSettings
) -> Iterator[tuple[str, str]]:
    """Each as an output's name, and a few words."""
    if signature.declares_outputs or settings.outputs:
        breaches = breaches_of(answer, signature, settings)
        yield from ((name, symptom) for name, (symptom, _) in breaches.items())
    for name, values in (item for each in answer.responses for item in each.items()):
        if datatype_of(values) in FLOATS and np.isnan(values).any():
            yield name, "NaN"
        if (bounds := settings.output(name).range) and values.dtype != object:
            numbers = values.astype(np.float64)
            if ((numbers < bounds[0]) | (numbers > bounds[1])).any():
                yield name, "range"
    texts = {n: None for each in answer.responses for n in each if each[n].dtype == object}
    yield from ((each.output, each.cause) for each in oddities([answer], list(texts)))
