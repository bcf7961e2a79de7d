"""What each framework provides to the shared backend."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# NumPy has no such type, so this one holds its bits.
BF16 = np.dtype([("bfloat16", np.uint16)])


class Refused(Exception):
    """The model or the request is at fault, and the message says how."""

    # The name of the `TritonError` code that NVIDIA's backend gives.
    code = "INTERNAL"


class WrongOutput(Refused):
    """The model did not return what the config says."""

    code = "INVALID_ARG"


class TooFewRows(Refused):
    """An output cannot be shared out among the requests of its batch."""

    code = "UNSUPPORTED"


class Port(NamedTuple):
    """A tensor of the model file. -1 is a variable axis, and a shape of None an unknown rank."""

    datatype: str
    shape: tuple[int, ...] | None
    # The model has a value of its own for an input that is left out.
    has_default: bool = False


class ModelPorts(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]


class LoadedModel(ABC):
    # None where the file does not name its tensors, so that the config is taken at its word.
    signature: ModelPorts | None = None
    # An output with more rows than the batch is cut to size, and is no error.
    drops_surplus_rows = False
    # A fault in an output fails even a request that did not ask for it.
    reads_all_outputs = False
    # Every request of a batch gets an output's first strings, and not its own.
    repeats_first_strings = False
    carries_bf16 = False

    @abstractmethod
    def __init__(self, folder: Path, config: Any) -> None:
        """Load from a version's folder."""

    @staticmethod
    def completes(config: Any) -> bool:
        """Whether the native backend would auto-complete this config."""
        return False

    def complete(self, config: Any, default_max_batch: int) -> None:
        from . import configs

        assert self.signature
        configs.complete(config, self.signature, default_max_batch)

    def validate(self, config: Any) -> None:
        from . import configs

        if self.signature:
            configs.validate(config, self.signature)

    def validate_output(self, name: str, datatype: str, output: Any) -> None:
        if datatype_of(output.dtype) != datatype:
            raise WrongOutput(
                f"The config gives '{name}' as {datatype}, "
                f"and the model returned {datatype_of(output.dtype)}."
            )

    @abstractmethod
    def run(self, inputs: dict[str, Any], wanted: list[str]) -> dict[str, Any]:
        """Run one batch. Strings come and go as arrays of bytes objects."""


def on_disk(path: Path) -> Path:
    """For Python's own file calls, which take ASCII only in the stub. Frameworks take `path`."""
    return Path(os.fsdecode(str(path).encode()))


def model_file(folder: Path, config: Any, default: str) -> Path:
    path = folder / str(config.get("default_model_filename") or default)
    if not on_disk(path).exists():
        raise Refused(f"The model file {path} does not exist.")
    return path


def datatype_of(dtype: Any) -> str:
    """A config's name for a NumPy dtype."""
    dtype = np.dtype(dtype)
    if dtype == BF16:
        return "TYPE_BF16"
    return (
        "TYPE_STRING"
        if dtype.kind in "OSU"
        else f"TYPE_{dtype.name.upper()}".replace("FLOAT", "FP")
    )


def map_strings(convert: Any, array: Any) -> Any:
    if array.dtype != object:
        return array
    return np.array([convert(each) for each in array.flat], dtype=object).reshape(array.shape)
