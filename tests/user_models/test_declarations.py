"""Which outputs a reply owes."""

import numpy as np
import pytest

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.declarations import breaches_of


@pytest.mark.parametrize(
    ("optional", "is_sent", "output", "is_owed"),
    [
        ("text_input", False, "text_output", False),
        ("INPUT1", False, "OUTPUT1", False),
        ("text_input", True, "text_output", True),
        ("mask", False, "score", True),
        ("input", False, "output", True),
    ],
)
def test_only_its_own_output_goes_with_an_optional_input(optional, is_sent, output, is_owed):
    value = np.ones(1, np.float32)
    signature = Signature(
        (TensorSpec("x", "FP32", (1,)), TensorSpec(optional, "FP32", (1,), optional=True)),
        (TensorSpec("y", "FP32", (1,)), TensorSpec(output, "FP32", (1,))),
    )
    answer = Answer({"x": value} | ({optional: value} if is_sent else {}), [{"y": value}], "")

    assert [*breaches_of(answer, signature, ModelSettings())] == [output] * is_owed
