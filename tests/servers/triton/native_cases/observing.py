"""What a server does with a model: the load, the completed config, and the answers."""

import math
from dataclasses import replace

import numpy as np

from pytest_servecheck.core.tensors import DTYPES, datatype_of, to_raw
from pytest_servecheck.protocols.messages import Request
from tests.servers.triton.native_cases.case import MERGED_ROWS, checksum

_TEXTS = [b"one", b"", "déjà".encode(), b"cut\0here", b"five"]


def observe(server, name, status):
    """`status` is that of the model's load."""
    if not status.ok:
        return {"refused": status.message.rpartition("state: ")[2][:300]}
    config = dict(server.config(name))
    # The order of the tensors that a backend adds is that of a hash map.
    for side in ("input", "output"):
        config[side] = sorted(config[side], key=lambda each: each["name"])
    replies = [reply for together in _rounds(config) for reply in _send(server, config, together)]
    errors = [reply.status.message[:300] for reply in replies if not reply.status.ok]
    seen = {"config": _summary(config), "answers": [_answer(reply) for reply in replies]}
    return {**seen, "error": errors[0]} if errors else seen


def _summary(config):
    def tensor(each):
        reshape = f">{_sizes(each['reshape']['shape'])}" if "reshape" in each else ""
        return f"{each['name']}:{each['data_type'][5:]}{_sizes(each['dims'])}{reshape}"

    batcher = " merges" if "dynamic_batching" in config else ""
    inputs, outputs = (" ".join(map(tensor, config[side])) for side in ("input", "output"))
    return f"{config['max_batch_size']}{batcher} {inputs} -> {outputs}"


def _sizes(shape):
    return f"[{','.join(map(str, shape))}]"


def _answer(reply):
    if not reply.status.ok:
        return reply.status.code
    names = sorted(reply)
    shapes = [f"{name}:{datatype_of(reply[name])}{_sizes(reply[name].shape)}" for name in names]
    return " ".join([*shapes, checksum(b"".join(to_raw(reply[name]) for name in names))])


def _send(server, config, requests):
    if len(requests) == 1 and not config.get("model_transaction_policy", {}).get("decoupled"):
        return [server.grpc.send(requests[0])]
    # A stream keeps their order in the batch.
    numbered = [replace(request, id=str(at)) for at, request in enumerate(requests)]
    replies = server.grpc.stream(numbered, expected=len(requests))
    return sorted(replies, key=lambda reply: reply.request.id)


def _rounds(config):
    """Lists of requests that are sent together."""
    if "sequence_batching" in config:
        # The second sequence must not get the state of the first.
        steps = [(7, True, False), (7, False, False), (7, False, True), (7, True, True)]
        keys = ("sequence_id", "sequence_start", "sequence_end")
        return [[_request(config, 1, parameters=dict(zip(keys, s, strict=True)))] for s in steps]
    waits = config.get("dynamic_batching", {}).get("max_queue_delay_microseconds")
    rows = MERGED_ROWS if waits else min(2, config["max_batch_size"])
    rounds = [
        [_request(config, rows)],
        [_request(config, rows, size=1, outputs=[config["output"][-1]["name"]], is_least=True)],
    ]
    if waits:
        is_ragged = any(each["allow_ragged_batch"] for each in config["input"])
        rounds.append([_request(config, 1, start=3), _request(config, 2, size=3 - is_ragged)])
    elif rows == 2:
        rounds.append([_request(config, 1)])
    return rounds


def _request(config, rows, *, size=3, start=0, is_least=False, **more):
    inputs = {}
    for place, each in enumerate(config["input"]):
        if is_least and each["optional"]:
            continue
        shape = [rows] * bool(config["max_batch_size"])
        shape += [size if int(one) < 0 else int(one) for one in each["dims"]]
        numbers = (np.arange(math.prod(shape)) * (place + 1) + start + place + 1) % 7
        if each["data_type"] == "TYPE_STRING":
            values = np.array([_TEXTS[at % len(_TEXTS)] for at in numbers], dtype=object)
        else:
            values = numbers.astype(DTYPES[each["data_type"][5:]])
        inputs[each["name"]] = values.reshape(shape)
    return Request.of(config["name"], inputs, **more)
