import json

import numpy as np
import pytest

from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.protocols.messages import Request
from pytest_servecheck.protocols.tfserving.rest_codec import decode_reply, encode_request
from pytest_servecheck.protocols.tfserving.service import Port

ONE = {"y": Port("INT8", (-1, 2))}
TWO = {**ONE, "z": Port("BYTES", (-1,))}


def test_both_forms_are_those_of_the_specification():
    request = Request.of("m", {"tag": ["foo", b"\xff"], "signal": np.array([[1, 2], [3, 4]])})

    assert encode_request(request, rows=True) == {
        "instances": [{"tag": "foo", "signal": [1, 2]}, {"tag": {"b64": "/w=="}, "signal": [3, 4]}]
    }
    assert encode_request(request, rows=False) == {
        "inputs": {"tag": ["foo", {"b64": "/w=="}], "signal": [[1, 2], [3, 4]]}
    }


@pytest.mark.parametrize(
    "inputs",
    [{"a": 1}, {"a": [1], "b": [1, 2]}, {"a": np.ones((0, 3))}, {"a": np.ones(1, np.float16)}],
)
def test_what_rows_cannot_say_is_not_sent(inputs):
    with pytest.raises(Unsupported):
        encode_request(Request.of("m", inputs), rows=True)


@pytest.mark.parametrize(
    ("body", "ports", "fault"),
    [
        ('{"outputs": [[1, 2]]}', ONE, "no 'predictions'"),
        ('{"predictions": 1}', ONE, "no list"),
        ('{"predictions": [[1, 2], [3]]}', ONE, "differ in length"),
        ('{"predictions": [1, [2]]}', ONE, "no INT8"),
        ('{"predictions": [[1, 300]]}', ONE, "no INT8"),
        ('{"predictions": [[1, 2.5]]}', ONE, "no INT8"),
        ('{"predictions": [[1, true]]}', ONE, "no INT8"),
        ('{"predictions": [{"y": [1, 2]}]}', TWO, "does not name"),
        ('{"predictions": [{"y": [1, 2], "z": 3}]}', TWO, "no string"),
        ('{"predictions": [{"y": [1, 2], "z": {"b64": "?"}}]}', TWO, "(?i)base64"),
    ],
)
def test_a_malformed_reply_is_never_made_to_fit(body, ports, fault):
    with pytest.raises(ValueError, match=fault):
        decode_reply(json.loads(body), ports, rows=True)


def test_an_empty_reply_takes_its_inner_axes_from_the_signature():
    assert decode_reply({"outputs": []}, ONE, rows=False)["y"].shape == (0, 2)
