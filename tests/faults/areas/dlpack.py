from tests.faults import Fault, edit_source, on
from tests.faults.common import pad_with_first_element, refuse


@on("infer")
def refuse_without_a_reason(call):
    return call.refuse(500, "DLPack refused: ")


def edit_capsules(old, new):
    return edit_source(old, new, "capsules.py")


FAULTS = [
    Fault("dlpack.dense-accepted:capsule-FP16", "wrong values", pad_with_first_element()),
    Fault(
        "dlpack.dense-accepted:protocol-BOOL",
        "refused",
        model=edit_capsules("def __dlpack_device__", "def device"),
    ),
    # The server is not told of the offset, as if it had ignored it.
    Fault(
        "dlpack.offset-honoured:in-byte-offset",
        "wrong values",
        model=edit_capsules('header["byte_offset"]', "0"),
    ),
    Fault(
        "dlpack.foreign-refused:complex64",
        "accepted",
        model=edit_capsules("code=code", "code=2"),
    ),
    # Only a DLPack call that raised is a refusal: a dead worker is none.
    Fault(
        "dlpack.strided-right-or-refused:transposed-FP32", "request failed", refuse("infer", 500)
    ),
    Fault("dlpack.strided-right-or-refused:cropped-FP32", "no reason", refuse_without_a_reason),
    # The known defect excuses neither another axis nor other wrong values.
    Fault(
        "dlpack.strided-right-or-refused:stepped-columns-FP32",
        "wrong values",
        model=edit_capsules('if header["strides"] is None', "if True"),
        says="the strides of axes 0 and 1 are ignored",
    ),
    Fault("dlpack.strided-right-or-refused:stepped-FP32", "wrong values", pad_with_first_element()),
    Fault("dlpack.view-chains", "wrong values", pad_with_first_element()),
]
