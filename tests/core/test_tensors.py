import numpy as np
import pytest
from tritonclient.utils import serialize_byte_tensor

from pytest_servecheck.core.tensors import DTYPES, as_tensor, datatype_of, from_raw, to_raw


def test_raw_data_is_row_major_and_little_endian():
    transposed = np.array([[1, 2], [3, 4]], ">u2").T

    assert to_raw(as_tensor(transposed)) == bytes([1, 0, 3, 0, 2, 0, 4, 0])


def test_strings_are_framed_as_tritonclient_frames_them():
    strings = as_tensor([[b"", "é"], [b"a\0", b"\xff" * 300]])

    raw = to_raw(strings)

    assert raw == serialize_byte_tensor(strings).item()
    assert from_raw(raw, "BYTES", [2, 2]).tolist() == [[b"", b"\xc3\xa9"], [b"a\0", b"\xff" * 300]]


@pytest.mark.parametrize("datatype", DTYPES)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_an_empty_tensor_keeps_its_type_and_shape(datatype, shape):
    back = from_raw(to_raw(np.empty(shape, DTYPES[datatype])), datatype, shape)

    assert (datatype_of(back), back.shape) == (datatype, shape)


@pytest.mark.parametrize(
    ("raw", "datatype", "shape"),
    [
        (b"\0" * 7, "INT32", [2]),
        (b"\0" * 12, "INT32", [2]),
        (b"\0" * 8, "INT32", [-1]),
        (b"\0" * 8, "INT32", [-1, -2]),
        (b"\x05\0\0\0abc", "BYTES", [1]),
        (b"\0\0", "BYTES", [1]),
    ],
)
def test_data_that_does_not_fill_its_shape_is_refused(raw, datatype, shape):
    with pytest.raises(ValueError, match=r"do not fill|cut off|multiple of"):
        from_raw(raw, datatype, shape)


@pytest.mark.parametrize("values", [[1j], ["a", None], ["a", 1]])
def test_what_no_datatype_holds_is_refused(values):
    with pytest.raises(TypeError):
        as_tensor(values)
