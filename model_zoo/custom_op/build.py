from __future__ import annotations

from pathlib import Path

import torch
from onnx.helper import make_node

from pytest_servecheck.model_zoo.custom_op import MODEL, OP
from pytest_servecheck.model_zoo.writers import write_onnx, write_torchscript

_FORWARD = f"""
def forward(self, x):
    return torch.ops.servecheck.{OP}(x.cpu().contiguous())
"""


def build(folder: Path) -> None:
    write_onnx(folder, MODEL, [make_node(OP, ["x"], ["y"], domain="servecheck")], {})
    # To write a call, torch needs only the op's schema.
    library = torch.library.Library("servecheck", "FRAGMENT")
    library.define(f"{OP}(Tensor x) -> Tensor")
    write_torchscript(folder, _FORWARD, {})
