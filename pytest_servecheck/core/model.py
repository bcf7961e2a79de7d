"""A model described apart from any server's layout."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_servecheck.core.files import Files
from pytest_servecheck.core.tensors import Tensors, TensorSpec


@dataclass(frozen=True)
class Batching:
    """Let the server merge requests, holding a short batch for up to `delay_s`."""

    delay_s: float = 0.0
    preferred: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    """Derive a variant or a broken copy with `dataclasses.replace`, under a new name."""

    name: str
    # The fault that the model exposes.
    purpose: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    # What each version holds. A path may be a folder.
    files: Files = field(default_factory=dict)
    # python, onnx, torch, tensorflow, paddle, caffe2, tensorrt or ensemble.
    runtime: str = "python"
    # A request that it answers, and the right answer to any request, in NumPy.
    sample: Tensors = field(default_factory=dict)
    reference: Callable[[Tensors], Tensors] | None = None
    # 0 means that the tensors have no batch axis.
    max_batch: int = 0
    batching: Batching | None = None
    decoupled: bool = False
    instances: int = 1
    versions: tuple[int, ...] = (1,)
    parameters: Mapping[str, str] = field(default_factory=dict)
    # Models that it calls, which are loaded first.
    depends_on: tuple[Model, ...] = ()
    # Further configuration in a server's own syntax, by server name.
    native_config: Mapping[str, str] = field(default_factory=dict)
    # Files to replace, or with None to leave out, once the model's folder is laid out.
    overrides: Mapping[str, Path | bytes | None] = field(default_factory=dict)

    def expected(self, inputs: Tensors) -> Tensors:
        if self.reference is None:
            raise ValueError(f"The model {self.name} has no reference.")
        return self.reference(inputs)
