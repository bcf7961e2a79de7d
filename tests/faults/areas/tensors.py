import numpy as np

from pytest_servecheck.core.tensors import bytes_tensor
from tests.faults import Fault, on
from tests.faults.common import (
    accept,
    change_outputs,
    pad_with_first_element,
    reuse_stale_buffer,
    through,
)


def change_each_string(change):
    return change_outputs(lambda x: bytes_tensor([*map(change, x.flat)]).reshape(x.shape))


def flush_subnormals(array):
    return np.where(abs(array) < np.finfo(array.dtype).tiny, 0, array)


def keep_15_digits(array):
    return np.array([[float(f"{value:.14e}") for value in row] for row in array])


@on("infer")
def clamp_to_int8(call):
    numbers = call.message.inputs[0].contents.int_contents
    numbers[:] = np.clip(numbers, -128, 127)
    return call.forward()


@on("infer")
def write_nan_as_zero(call):
    call.inputs["x"] = np.nan_to_num(call.inputs["x"])
    return call.forward()


FAULTS = [
    Fault("tensors.limits:FP32-grpc-raw", "wrong values", change_outputs(flush_subnormals)),
    Fault("tensors.limits:FP64-http-json", "wrong values", change_outputs(keep_15_digits)),
    Fault("tensors.limits:UINT32-grpc-typed", "wrong values", through(np.uint16)),
    Fault("tensors.limits:INT8-http-binary", "wrong values", pad_with_first_element()),
    Fault(
        "tensors.limits:INT16-http-json",
        "wrong datatype",
        change_outputs(lambda array: array.astype(np.int32)),
    ),
    Fault(
        "tensors.int64-exact:INT64-http-json",
        "wrong values",
        through(np.float64),
        says="Likely: the integers passed through float64",
    ),
    Fault("tensors.bfloat16:grpc-raw", "wrong values", through(np.float16)),
    Fault("tensors.non-finite:FP32-http-binary", "wrong values", change_outputs(np.nan_to_num)),
    Fault("tensors.json-cannot-hold:non-finite", "wrong values", write_nan_as_zero),
    Fault(
        "tensors.text:nul-grpc-raw",
        "wrong values",
        change_each_string(lambda item: item.rstrip(b"\0")),
    ),
    Fault(
        "tensors.text:long-http-json",
        "wrong values",
        change_each_string(lambda item: item[: 2**16]),
    ),
    Fault(
        "tensors.bytes-not-utf8:http-binary",
        "wrong values",
        change_each_string(lambda item: item.decode(errors="replace").encode()),
    ),
    Fault("tensors.size-one-axis:FP32-grpc-raw", "wrong shape", change_outputs(np.transpose)),
    Fault("tensors.size-one-axis:BYTES-http-json", "wrong values", reuse_stale_buffer()),
    Fault("tensors.size-zero-axis:3x0-FP32-grpc-raw", "wrong shape", change_outputs(np.ravel)),
    Fault("tensors.out-of-range:INT8-grpc-typed", "accepted", clamp_to_int8),
    Fault("tensors.json-out-of-range:INT64", "accepted", accept("infer")),
    Fault("tensors.round-trip:INT32-grpc-raw", "wrong values", through(np.int16)),
    Fault("tensors.round-trip:FP64-http-binary", "wrong values", through(np.float32)),
]
