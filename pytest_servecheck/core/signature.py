"""What a loaded model takes and gives, and how it must be called."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_servecheck.core.tensors import TensorSpec


@dataclass(frozen=True)
class Feature:
    """One entry of a tf.Example."""

    name: str
    kind: Literal["float", "int64", "bytes"]
    # 0 means any number of values.
    count: int


@dataclass(frozen=True)
class InputHint:
    """What a model's files say about an input, beyond its type and shape."""

    # A name for each axis of the full shape, or "" for one that has none.
    axes: tuple[str, ...] = ()
    # The rows of the smallest table that the input's values index.
    vocabulary: int | None = None
    # What the graph parses, where the input is a serialized tf.Example.
    features: tuple[Feature, ...] = ()
    # A Reshape that sets axis 0 to 1, though the input's varies. It names a cause, and is no proof.
    fixed_batch: str = ""
    # For each place on the last axis, or once for all: the values that the model knows, if any.
    choices: tuple[tuple[str | float, ...], ...] = ()
    # What a request has to say of the input, since the model does not.
    content_type: str = ""


@dataclass(frozen=True)
class Step:
    """One model of an ensemble. Both maps go from its own tensors to the ensemble's."""

    model: str
    # Empty for the newest.
    version: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    # 0 means that the tensors have no batch axis.
    max_batch: int = 0
    # The server merges requests into batches.
    merges: bool = False
    # It makes a request wait for others to merge with.
    waits: bool = False
    # Its batcher holds a request of no rows until another comes, whatever the model would do.
    hangs_on_no_rows: bool = False
    # It sends any number of responses to a request, on a stream.
    decoupled: bool = False
    # Its requests belong to sequences, whose ids have this type.
    sequence_id: type[int] | type[str] | None = None
    # Its answers depend on that id, so the same inputs must get the same one.
    follows_id: bool = False
    # A response cache stands before it, or before one of its steps.
    cached: bool = False
    # "cpu" or "gpu", where the server says on which it has placed the model.
    device: str = ""
    # False where the outputs are only those of a first answer.
    declares_outputs: bool = True
    # False where the inputs are only what its files suggest, with the parameters that they need.
    declares_inputs: bool = True
    parameters: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The one that is called where the model has no default, and its settings name none.
    entry_point: str = ""
    # What the model's metadata has for each input, such as MLServer's content type.
    input_parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False)
    # Of an ensemble.
    steps: tuple[Step, ...] = field(default=(), compare=False)
    # By output: the model, and the file in its folder, that names the classes.
    label_files: Mapping[str, tuple[str, str]] = field(default_factory=dict, compare=False)
    # From the model's files: what its graph says of each input, and texts that its code looks for.
    hints: Mapping[str, InputHint] = field(default_factory=dict, compare=False)
    words: tuple[str, ...] = ()

    def hint(self, name: str) -> InputHint:
        return self.hints.get(name) or InputHint()

    def full_shape(self, spec: TensorSpec, rows: int = 1) -> tuple[int, ...]:
        return (rows, *spec.shape) if self.max_batch else spec.shape
