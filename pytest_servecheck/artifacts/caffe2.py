"""Caffe2 nets. Field numbers are those of `caffe2/proto/caffe2.proto`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_servecheck.artifacts.wire import Malformed, open_message


@dataclass(frozen=True)
class Operator:
    type: str
    inputs: list[str]
    outputs: list[str]


def read_net(path: Path) -> list[Operator]:
    with open_message(path, "a Caffe2 NetDef") as proto:
        net = [Operator(op.text(4), op.texts(1), op.texts(2)) for op in proto.messages(2)]
        if not all(op.type for op in net) or not (net or proto.has(1)):
            raise Malformed("it has no operators")
        return net


def written_blobs(net: Iterable[Operator]) -> set[str]:
    return {blob for op in net for blob in op.outputs}


def unfed_blobs(net: Iterable[Operator], supplied: Iterable[str]) -> dict[str, tuple[int, str]]:
    """Each blob that is read before anything writes it, with its reader's position and type."""
    present, unfed = set(supplied), dict[str, tuple[int, str]]()
    for position, op in enumerate(net):
        for blob in op.inputs:
            if blob not in present:
                unfed.setdefault(blob, (position, op.type))
        present.update(op.outputs)
    return unfed
