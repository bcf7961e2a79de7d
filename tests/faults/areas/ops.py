from dataclasses import replace

from tests.faults import Fault, edit_source
from tests.faults.common import refuse


def drop_the_preload(options):
    return replace(options, preload=())


def drop_the_op_library(model):
    return replace(
        model, files={name: model.files[name] for name in model.files if name != "op.so"}
    )


# The model carries on without its op, and answers with zeros.
skip_the_op = edit_source("op = ctypes.CDLL(", "op = lambda *_: None  # ")

FAULTS = [
    Fault("ops.model-library:onnx", "load refused", model=drop_the_op_library),
    Fault(
        "ops.preloaded-library:python", "HTTP 500", start=drop_the_preload, says="undefined symbol"
    ),
    Fault("ops.missing-library:python", "wrong values", model=skip_the_op),
    Fault("ops.wrong-version:python", "wrong values", model=skip_the_op),
    Fault("ops.endpoints-after-preload:plain", "not ready", refuse("live", 503)),
    Fault("ops.bad-preload:wrong-path", "silent", start=drop_the_preload),
]
