from __future__ import annotations

from pathlib import Path
from typing import Any

from onnx.helper import make_node

from pytest_servecheck.model_zoo.several import MODEL
from pytest_servecheck.model_zoo.writers import write_onnx, write_saved_model, write_torchscript

_FORWARD = """
def forward(self, minuend, deducted, count):
    return minuend - deducted, minuend > deducted, count + count
"""


def build(folder: Path) -> None:
    nodes = [
        make_node("Sub", ["minuend", "deducted"], ["difference"]),
        make_node("Greater", ["minuend", "deducted"], ["above"]),
        make_node("Add", ["count", "count"], ["doubled"]),
    ]
    write_onnx(folder, MODEL, nodes, {})
    write_torchscript(folder, _FORWARD, {})

    def serve(minuend: Any, deducted: Any, count: Any) -> Any:
        above = minuend > deducted
        return {"difference": minuend - deducted, "above": above, "doubled": count + count}

    write_saved_model(folder, MODEL, serve)
