"""A check with no cause of its own gets one from the server's words, or from its log."""

from dataclasses import replace

from tests.faults import Fault, edit_source
from tests.faults.common import refuse


def _with_a_bom(model):
    return replace(model, overrides={"config.pbtxt": '\ufeffbackend: "python"'.encode()})


FAULTS = [
    Fault(
        "loading.ready-then-answers:http-json",
        "load refused",
        model=edit_source("import triton_", "import absent_package, triton_"),
        says="Cause     The model imports absent_package",
    ),
    Fault(
        "tensors.bfloat16:grpc-raw",
        "load refused",
        model=_with_a_bom,
        says="Cause     A config.pbtxt starts with a byte order mark",
    ),
    Fault(
        "loading.ready-then-answers:grpc-typed",
        "gRPC INTERNAL",
        refuse("infer", 500, "CUDA error: an illegal memory access was encountered"),
        says="Cause     A CUDA kernel faulted",
    ),
]
