"""Faults in what the server exports, and in who owns the memory."""

from tests.faults import Fault, edit_source
from tests.faults.areas.dlpack import edit_capsules
from tests.faults.common import change_outputs, pad_with_first_element


def spoil_content():
    return change_outputs(lambda array: array[::-1], "content")


# What a server does to a capsule is planted in the model's side of the same exchange.
FAULTS = [
    Fault("dlpack.export-faithful:INT32", "wrong values", spoil_content()),
    Fault(
        "dlpack.export-faithful:UINT8",
        "wrong datatype",
        model=edit_capsules("[managed.code,", "[0,"),
    ),
    Fault(
        "dlpack.export-faithful:FP32",
        "wrong shape",
        model=edit_capsules("managed.shape[:rank]", "managed.shape[:rank][::-1]"),
    ),
    Fault(
        "dlpack.export-faithful:FP16",
        "wrong strides",
        model=edit_capsules("if managed.strides else None", "if managed.strides else [1] * rank"),
    ),
    Fault(
        "dlpack.export-protocol",
        "wrong device",
        model=edit_source("tensor.__dlpack_device__()", "(2, 0)"),
    ),
    Fault(
        "dlpack.bytes-refused:capsule",
        "accepted",
        model=edit_source("orders.to_export(request, order)", "orders.report(b'a')[0]"),
    ),
    Fault("dlpack.between-models:FP32", "wrong values", spoil_content()),
    Fault("dlpack.crop-pipeline:inner", "wrong values", pad_with_first_element()),
    Fault(
        "dlpack.zero-copy:to-server",
        "copied",
        model=edit_source(
            "Consumer(tensor.to_dlpack())\n",
            "Consumer(pb_utils.Tensor('copy', tensor.as_numpy().copy()).to_dlpack())\n",
        ),
    ),
    Fault(
        "dlpack.outlives-producer:to-server",
        "freed early",
        model=edit_source("del capsule", "producer.managed.deleter(None)"),
    ),
    Fault(
        "dlpack.outlives-request",
        "wrong values",
        model=edit_source("content = self.kept.read()", "content = orders.storage_of(request)"),
    ),
    Fault("dlpack.released-once:dropped", "leaked", model=edit_source("del tensor", "pass")),
    Fault(
        "dlpack.released-once:answered",
        "released twice",
        model=edit_capsules("self.releases += 1", "self.releases += 2"),
    ),
    Fault(
        "dlpack.export-released:consumed",
        "leaked",
        model=edit_capsules("if self.managed.deleter:", "if False:"),
    ),
    Fault("dlpack.framework-reads:numpy-protocol", "wrong values", spoil_content()),
]
