"""What the reader of each format is asked for, and what it gives back."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_servecheck.core.tensors import LONE_INPUT, TensorSpec

MAX_SAMPLE_BYTES = 2**28

SEND_WHOLE = "If the model takes the file's own bytes, give it a name that ends in .bin."


class Unusable(ValueError):
    """`reason` completes "FILE cannot be used:"."""

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.fix = fix


@dataclass(frozen=True, eq=False)
class Part:
    """What one file holds of one request: arrays or nested lists, by name."""

    values: Mapping[str, Any]
    place: str = ""
    file: Path = Path()
    # The response that is kept with the request.
    recorded: Mapping[str, Any] | None = None

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}" if self.place else str(self.file)


@dataclass(frozen=True)
class Wanted:
    # "inputs" or "outputs".
    side: str
    # Empty where the model declares no inputs, and the sample has to show them.
    specs: Mapping[str, TensorSpec]
    has_batch_axis: bool = False
    # The names on the other side, which one file may hold too.
    opposite: Collection[str] = ()
    # The tensor that the settings give this file for.
    only: str | None = None
    # What each request is sent with, and what the model declares for each input.
    parameters: Mapping[str, object] = field(default_factory=dict)
    input_parameters: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    # The other side, where a response that is kept with a request is to be read too.
    answers: Wanted | None = None
    # Each row is a request, though the model would take them all as one tensor.
    each_row: bool = False

    @property
    def lone(self) -> str | None:
        """The tensor that values with no name are for, if there is just one."""
        if self.only or not self.specs:
            return self.only or LONE_INPUT
        required = [name for name, spec in self.specs.items() if not spec.optional]
        names = required or list(self.specs)
        return names[0] if len(names) == 1 else None

    def require_lone(self) -> str:
        if self.lone is None:
            raise Unusable(
                f"it does not name its values, and the model has {len(self.specs)} {self.side}",
                f"Name them in the file ({', '.join(self.specs)}), or give a file for each name.",
            )
        return self.lone

    @property
    def takes_bytes(self) -> bool:
        spec = self.specs.get(self.lone or "")
        return spec is not None and spec.datatype == "BYTES"

    def full_shape(self, name: str) -> tuple[int, ...]:
        return (-1,) * self.has_batch_axis + self.specs[name].shape


def require_small(size: int, limit: int | None = None, what: str = "it") -> None:
    if size > (limit := limit or MAX_SAMPLE_BYTES):
        raise Unusable(
            f"{what} is larger than the limit of {limit >> 20} MiB", "Give a part of it."
        )


@contextmanager
def located(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as fault:
        raise Unusable(f"in {place}, {fault}", getattr(fault, "fix", "")) from None
