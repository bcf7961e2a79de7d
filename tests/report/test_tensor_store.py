import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.tensors import DTYPES, raw_view, to_raw
from pytest_servecheck.report.answer_log import name_of, request_key
from pytest_servecheck.report.tensor_store import load_calls, save_calls
from tests.protocols.test_codecs import described, seeded, tensors

RESPONSES = st.dictionaries(st.sampled_from(["b", "a", "é"]), tensors("http-binary"), min_size=1)


@seeded
@given(calls=st.lists(st.lists(RESPONSES, max_size=2), max_size=2))
def test_tensors_come_back_to_the_bit_and_in_their_order(tmp_path_factory, calls):
    folder = tmp_path_factory.getbasetemp() / "saved"

    name = save_calls(calls, folder)

    def told(given):
        return [[list(described(each).items()) for each in call] for call in given]

    assert told(load_calls(folder / name)) == told(calls)
    assert save_calls(calls, folder) == name


def test_the_library_alone_reads_the_numbers(tmp_path):
    values = np.arange(6, dtype=np.float32).reshape(2, 3).T

    [stored] = load_file(tmp_path / save_calls([[{"y": values}]], tmp_path)).values()

    assert (stored.dtype, stored.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize("layout", [None, "{", '[[[["7", "y", "FP32", [1]]]]]', "[[[[1]]]]"])
def test_a_foreign_file_is_named(tmp_path, layout):
    file = tmp_path / "weights.safetensors"
    save_file({"0": np.ones(1)}, file, layout and {"calls": layout})

    with pytest.raises(BadInput, match="holds no saved tensors"):
        load_calls(file.replace(tmp_path / name_of(file)))


@pytest.mark.parametrize("datatype", [each for each in DTYPES if each != "BYTES"])
def test_a_large_tensor_has_the_bytes_of_its_copy(datatype):
    values = (np.arange(9000) % 2).astype(DTYPES[datatype]).reshape(3, -1)

    for each in (values, values.T, np.broadcast_to(values[0, 1], values.shape)):
        assert bytes(raw_view(each)) == to_raw(each)


def test_a_requests_key_stays_that_of_stored_logs():
    assert (
        request_key({"x": np.arange(5000, dtype=np.int32)}).hex()
        == "70661ec11f6be8eaa0caa42708b7fccf"
    )
