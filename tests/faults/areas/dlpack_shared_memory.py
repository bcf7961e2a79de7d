from tests.faults import Fault, on

CANNOT_TRIP = dict.fromkeys(
    [
        "dlpack.cuda-shm-round-trip",
        "dlpack.gpu-accepted",
        "dlpack.gpu-in-place",
        "dlpack.gpu-stream",
    ],
    "It needs a GPU.",
)


def _places(call):
    """The shared-memory parameters of a request's input and output, if it has them."""
    if call.model != "identity_fp32" or "parameters" not in call.message["inputs"][0]:
        return None
    return [call.message[side][0]["parameters"] for side in ("inputs", "outputs")]


@on("infer")
def ignore_the_input_offset(call):
    if places := _places(call):
        places[0]["shared_memory_offset"] = 0
    return call.forward()


@on("infer")
def write_the_output_twice(call):
    if places := _places(call):
        call.forward()
        places[1]["shared_memory_offset"] += 64
    return call.forward()


@on("infer")
def widen_the_output(call):
    if places := _places(call):
        places[1]["shared_memory_byte_size"] = places[0]["shared_memory_byte_size"]
    return call.forward()


@on("other")
def forget_to_unregister(call):
    return call.accept() if call.path.endswith("/unregister") else call.forward()


@on("other")
def register_anything(call):
    answer = call.forward()
    return answer if answer.ok else call.accept()


FAULTS = [
    Fault("dlpack.shm-round-trip:http", "wrong values", ignore_the_input_offset),
    Fault("dlpack.shm-unregister:http", "listed", forget_to_unregister),
    Fault("dlpack.shm-within-region:output-too-small-http", "accepted", widen_the_output),
    Fault("dlpack.shm-within-region:input-past-end-http", "stray write", write_the_output_twice),
    Fault("dlpack.shm-within-block:http", "accepted", register_anything),
]
