import numpy as np
import pytest

from pytest_servecheck import Tolerance, assert_tensor_equal
from pytest_servecheck.core.compare import EXACT, assert_tensors_equal
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import DTYPES, FLOATS


def failure_of(actual, expected, **options):
    with pytest.raises(CheckFailed) as raised:
        assert_tensor_equal({"y": actual}, "y", expected, **options)
    return raised.value


@pytest.mark.parametrize(
    ("actual", "expected", "symptom"),
    [
        (np.int32([1]), np.int64([1]), "wrong datatype"),
        (np.float32([[1, 1]]), np.float32([1, 1]), "wrong shape"),
        (np.float32(1), np.float32([1]), "wrong shape"),
        (np.empty((0, 3)), np.empty((3, 0)), "wrong shape"),
        (np.int32([100_001]), np.int32([100_000]), "wrong values"),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 2]), "wrong values"),
        ([True], [False], "wrong values"),
        ([b"a"], [b"a\0"], "wrong values"),
    ],
)
def test_a_difference_has_its_symptom(actual, expected, symptom):
    assert failure_of(actual, expected).symptom == symptom


@pytest.mark.parametrize("datatype", FLOATS)
def test_non_finite_values_equal_only_themselves(datatype):
    values = np.array([np.nan, np.inf, -np.inf, 1], DTYPES[datatype])

    assert_tensor_equal({"y": values}, "y", values.copy())
    for shift in (1, 2, 3):
        wide = Tolerance(relative=10, absolute=10)
        assert "4 of 4" in failure_of(np.roll(values, shift), values, tolerance=wide).observed


def test_the_default_tolerance_goes_by_dtype_and_can_be_replaced():
    assert_tensor_equal({"y": np.float16([1.001])}, "y", np.float16([1]))
    assert_tensor_equal({"y": np.float32([1.001])}, "y", np.float32([1]), tolerance=Tolerance(0.01))

    assert failure_of(np.float32([1.001]), np.float32([1]))
    assert failure_of(np.float16([1.001]), np.float16([1]), tolerance=EXACT)
    assert failure_of(np.int8([2]), np.int8([1]), tolerance=Tolerance(absolute=5))


def test_text_and_byte_order_are_only_spellings():
    assert_tensor_equal({"y": np.array(["é".encode()], object)}, "y", ["é"])
    assert_tensor_equal({"y": np.int32([258])}, "y", np.array([258], ">i4"))


def test_the_first_difference_is_located_and_the_rest_counted():
    failure = failure_of(np.int8([[1, 2], [9, 9]]), np.int8([[1, 2], [3, 4]]))

    assert failure.observed == "y[1, 0] is 9; expected 3.\n2 of 4 values differ."


def test_rounding_is_blamed_only_when_it_explains_every_value():
    sent = np.int64([7, 2**53 + 1])

    assert "float64" in failure_of(np.int64([7, 2**53]), sent).cause
    assert failure_of(np.int64([8, 2**53]), sent).cause == ""


def test_a_missing_output_and_an_empty_expectation_never_pass():
    with pytest.raises(CheckFailed, match=r"no output 'y'; there are \['z'\]"):
        assert_tensors_equal({"z": np.ones(1)}, {"y": np.ones(1)})
    with pytest.raises(ValueError, match="nothing would be compared"):
        assert_tensors_equal({"z": np.ones(1)}, {})
