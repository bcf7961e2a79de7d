"""A SavedModel whose ops are pinned to a GPU, rewritten for a server that has none."""

from __future__ import annotations

import mmap
import re
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.files import opened, require_content
from pytest_servecheck.artifacts.saved_model import GRAPH_FILE
from pytest_servecheck.core.files import Files
from pytest_servecheck.servers.tfserving.models_config import Entry, read_entries

# A node's `device`: the tag of field 4, a length, and a name such as /job:a/device:GPU:1 or /gpu:0.
_PIN = re.compile(rb'(?s)"(.)((?:/(?:job|replica|task):\w+)*/(?:device:)?)(?:GPU|gpu)(:\d+|:\*)?')


def without_gpu(folder: Path) -> Files:
    # A file that cannot be read is for the load to report.
    with suppress(ReadError):
        served = read_entries(folder.parent).get(folder.name, Entry()).served(folder)
        graphs = {f"{each.name}/{GRAPH_FILE}": each / GRAPH_FILE for each in served.values()}
        return {name: moved for name, path in graphs.items() if (moved := _on_the_cpu(path))}
    return {}


def _on_the_cpu(path: Path) -> bytes:
    """Empty if nothing is pinned. No name changes its length, so the graph stays well-formed."""
    require_content(path)
    with opened(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
        pins = [
            (pin.end(2), pin[0][pin.end(2) - pin.start() :])
            for pin in _PIN.finditer(graph)
            if pin[1][0] == len(pin[0]) - 2
        ]
        moved = bytearray(graph if pins else b"")
    for at, device in pins:
        on_cpu = device.replace(b"G", b"C").replace(b"g", b"c")
        moved[at : at + len(device)] = re.sub(rb"\d", b"0", on_cpu)
    return bytes(moved)
