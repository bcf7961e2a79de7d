"""What the tables of our TOML files are made of."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from pytest_servecheck.core.errors import suggest

_Item = TypeVar("_Item")
_Table = TypeVar("_Table", bound="Table")
_SMALLEST_SIZE = 2**20


def from_settings_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _docker_style_size(value: object) -> object:
    """Docker reads "2g" as 2 GiB."""
    return re.sub(r"(?i)(?<=\d)([kmg])$", r"\1iB", value) if isinstance(value, str) else value


def _plausible_size(size: ByteSize) -> ByteSize:
    if size < _SMALLEST_SIZE:
        raise ValueError(f'{int(size)} bytes is too little; write a unit, as in "4GiB"')
    return size


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


LocalPath = Annotated[Path, AfterValidator(from_settings_file)]
Size = Annotated[ByteSize, BeforeValidator(_docker_style_size), AfterValidator(_plausible_size)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
OneOrMore = Annotated[tuple[_Item, ...], BeforeValidator(_listed)]


class Table(BaseModel):
    """A TOML table whose keys have hyphens, and where an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True,
        populate_by_name=True,
        # Before 2.10, pydantic warns of any field that begins with "model_".
        protected_namespaces=(),
        coerce_numbers_to_str=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    def overlaid_with(self: _Table, other: _Table) -> _Table:
        """With each key that `other` was given. The table `stress` is merged key by key."""
        update = {key: getattr(other, key) for key in other.model_fields_set}
        if "stress" in update:
            update["stress"] = vars(self)["stress"].overlaid_with(update["stress"])
        return self.model_copy(update=update)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        known = [name.replace("_", "-") for name in cls.model_fields]
        for key in table if isinstance(table, dict) else ():
            if key.replace("_", "-") not in known:
                raise ValueError(f"{key!r} is not a setting. {suggest(key, known)}")
        return table
