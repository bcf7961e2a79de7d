"""Folders that hold one request, with a file for each tensor: ONNX's and perf_analyzer's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.onnx_tensor import parse_tensor
from pytest_servecheck.core.tensors import Array
from pytest_servecheck.user_models.samples.content import read_whole
from pytest_servecheck.user_models.samples.perf_analyzer import tensor_from_file
from pytest_servecheck.user_models.samples.sources import entries_of
from pytest_servecheck.user_models.samples.wanted import Part, Unusable, Wanted

_ONNX_FILE = re.compile(r"(input|output)_(\d+)\.pb")


def is_one_request(folder: Path, wanted: Wanted) -> bool:
    names = [each.name for each in entries_of(folder) if each.is_file()]
    if wanted.only or not names or len(names) < len(entries_of(folder)):
        return False
    is_onnx = all(map(_ONNX_FILE.fullmatch, names)) and "input_0.pb" in names
    # Without that name, input_0.pb and input_1.pb may be two requests to a model of one input.
    is_test_data = folder.name.startswith("test_data_set_") or not wanted.lone or len(names) == 1
    is_onnx = is_onnx and (is_test_data or ("output_0.pb" in names and "input_1.pb" not in names))
    return is_onnx or all(name in wanted.specs or name in wanted.opposite for name in names)


def read_folder(folder: Path, wanted: Wanted) -> Part:
    recorded = wanted.answers and _tensors(folder, wanted.answers)
    return Part(_tensors(folder, wanted), recorded=recorded or None)


def _tensors(folder: Path, wanted: Wanted) -> Mapping[str, Any]:
    tensors: dict[str, Array] = {}
    for file in entries_of(folder):
        match = _ONNX_FILE.fullmatch(file.name)
        try:
            if file.name in wanted.specs:
                tensors[file.name] = tensor_from_file(read_whole(file), wanted.specs[file.name])
            elif match and f"{match[1]}s" == wanted.side:
                stated, values = parse_tensor(read_whole(file))
                if (name := _name(stated, int(match[2]), wanted)) in tensors:
                    raise Unusable(f"{name!r} comes a second time")
                tensors[name] = values
        except ValueError as fault:
            raise Unusable(f"in {file.name}, {fault}", getattr(fault, "fix", "")) from None
    return tensors


def _name(stated: str, position: int, wanted: Wanted) -> str:
    """The number counts in the graph's order, which a server's need not be."""
    if stated in wanted.specs or not wanted.specs:
        return stated or f"input-{position}"
    specs = list(wanted.specs.values())
    if position >= len(specs):
        raise Unusable(f"it is number {position + 1} of the model's {len(specs)} {wanted.side}")
    own = specs[position]
    if sum((each.datatype, each.shape) == (own.datatype, own.shape) for each in specs) > 1:
        raise Unusable(
            f"the tensor has none of the model's names, and several {wanted.side} would fit",
            "Save it with its name, or give a file for each name.",
        )
    return own.name
