"""Write a sample's files, and read them as the checks do."""

import json

import pytest

from pytest_servecheck.core.model_settings import Sample
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.user_models.samples import stream_sample
from tests.running import write_files


def spec(text, **more):
    """From "NAME DATATYPE DIMS"."""
    name, datatype, dims = text.split(" ", 2)
    return TensorSpec(name, datatype, tuple(json.loads(dims)), **more)


def requests_in(folder, files, takes, gives=(), *, batch=4, sent=None, declared=None, **sample):
    """Without `inputs`, the first file holds them."""
    write_files(folder, files)
    sides = [tuple(spec(s) if isinstance(s, str) else s for s in side) for side in (takes, gives)]
    table = {"inputs": next(iter(files)), **sample}
    sample = Sample.model_validate(table, context={"folder": folder})
    signature = Signature(*sides, max_batch=batch, input_parameters=declared or {})
    return list(stream_sample(sample, signature, sent))


def as_lists(tensors):
    return {name: array.tolist() for name, array in tensors.items()}


def inputs_in(*arguments, **options):
    return [as_lists(each.inputs) for each in requests_in(*arguments, **options)]


def refusal_of(*arguments, **options):
    with pytest.raises(CheckFailed) as caught:
        requests_in(*arguments, **options)
    assert caught.value.symptom == "bad setting"
    return f"{caught.value.observed} {caught.value.fix}"
