from __future__ import annotations

from pathlib import Path

import torch

from pytest_servecheck.model_zoo.suppression import MOST_OVERLAP
from pytest_servecheck.model_zoo.writers import write_torchscript

_FORWARD = f"""
def forward(self, boxes, scores):
    return torch.ops.torchvision.nms(boxes, scores, {MOST_OVERLAP})
"""


def build(folder: Path) -> None:
    # To write a call, torch needs only the op's schema.
    library = torch.library.Library("torchvision", "FRAGMENT")
    library.define("nms(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor")
    write_torchscript(folder, _FORWARD, {})
