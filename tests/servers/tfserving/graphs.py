"""A SavedModel of one Identity op. Field numbers are those of TensorFlow's protos."""

from pytest_servecheck.user_models.tf_example import _field as field

_FLOAT = b"\x30\x01"
_ANY_ROWS = field(2, b"\x08" + b"\xff" * 9 + b"\x01") + field(2, b"\x08\x02")


def entry(number, key, value):
    return field(number, field(1, key.encode()) + field(2, value))


def identity_graph(device="", signature="serving_default"):
    x = field(1, b"x") + field(2, b"Placeholder") + entry(5, "dtype", _FLOAT)
    y = field(1, b"y") + field(2, b"Identity") + field(3, b"x") + entry(5, "T", _FLOAT)
    graph = field(1, x) + field(1, y + field(4, device.encode()))
    ports = (
        entry(side, name, field(1, f"{name}:0".encode()) + b"\x10\x01" + field(3, _ANY_ROWS))
        for side, name in ((1, "x"), (2, "y"))
    )
    tags = field(1, field(4, b"serve"))
    return field(2, tags + field(2, graph) + entry(5, signature, b"".join(ports)))
