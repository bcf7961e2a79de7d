"""`[tool.servecheck.models.NAME]`: what a signature does not say of a model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainValidator,
    PrivateAttr,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationInfo,
    model_validator,
)

from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.core.table import LocalPath, OneOrMore, Seconds, Table
from pytest_servecheck.core.text_model import Task

# In place of a rule's id, a waiver of them all; in place of an output's name, every output.
EVERY = "*"

_REMOTE = re.compile(r"(?:s3|gs|as)://.")


def _folder(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""))


def _repository(value: object, info: ValidationInfo) -> Path | str:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError("name a folder, or a remote repository such as s3://bucket/models")
    if _REMOTE.match(str(value)):
        return str(value)
    if "://" in str(value):
        raise ValueError("a remote repository starts with s3://, gs:// or as://")
    return _folder(info) / Path(value).expanduser()


@dataclass(frozen=True)
class GitModels:
    """`git:REF[:PATH]`: the models as a commit has them."""

    ref: str
    # From the top of the repository. Empty where they lay where they lie now.
    path: str = ""

    def __str__(self) -> str:
        return f"git:{self.ref}{':' * bool(self.path)}{self.path}"


def _baseline_models(value: object, info: ValidationInfo) -> GitModels | Path | str:
    if not (isinstance(value, str) and re.match("git:(?!//)", value)):
        return _repository(value, info)
    # A date in braces may hold colons.
    found = re.fullmatch(r"git:((?:[^:{]|\{.*?\})*)(?::(.*))?", value.strip())
    if not (found and found[1]) or found[1].startswith("-") or not value.isprintable():
        raise ValueError(f"{value!r} names no commit. Write git:REF, as in git:origin/main")
    return GitModels(found[1], found[2] or "")


def _function(text: str, info: ValidationInfo) -> str:
    file, _, name = text.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError('write it as "FILE.py:FUNCTION"')
    return f"{_folder(info) / Path(file).expanduser()}:{name}"


def _reference(text: str, info: ValidationInfo) -> str:
    if text.endswith(".onnx"):
        return str(_folder(info) / Path(text).expanduser())
    if ".py:" not in text:
        raise ValueError('write it as "FILE.py:FUNCTION" or "FILE.onnx"')
    return _function(text, info)


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("write the lower bound first")
    return bounds


def _some_or_every(value: object) -> object:
    return ([EVERY] if value else []) if isinstance(value, bool) else value


def _waivers(value: object) -> object:
    """A lone reason waives every rule. TOML reads the bare key `model.loads` as a table."""
    table = {EVERY: value} if isinstance(value, str) else value
    if not isinstance(table, dict):
        raise ValueError('give each rule its reason, as { "model.edge-inputs" = "REASON" }')
    nested = table["model"] if isinstance(table.get("model"), dict) else {}
    flat = {rule: why for rule, why in table.items() if why is not nested} | nested
    for rule, why in flat.items():
        if not (isinstance(why, str) and why.strip()):
            raise ValueError(f"the waiver of {rule!r} needs a reason, as text")
    return {rule if "." in rule or rule == EVERY else f"model.{rule}": flat[rule] for rule in flat}


def _sample_list(value: object) -> object:
    return [value] if isinstance(value, dict) else value


# A folder, or the URL of a repository that only the server reads.
ModelRepository = Annotated[Path | str, PlainValidator(_repository)]
BaselineModels = Annotated[GitModels | Path | str, PlainValidator(_baseline_models)]
Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_ascending)]
Outputs = Annotated[OneOrMore[str], BeforeValidator(_some_or_every)]
Scalar = StrictBool | StrictInt | StrictFloat | StrictStr
# One file, folder or glob that holds every tensor, or one for each, by name.
TensorFiles = LocalPath | Mapping[str, LocalPath]
_Size = Annotated[int, Field(ge=0, lt=2**31)]
_Bound = Annotated[FiniteFloat, Field(ge=0)]


class Comparison(Table):
    """When two values of an output agree. Every key that is given must hold."""

    relative: _Bound | None = None
    absolute: _Bound | None = None
    # The share of values that may lie outside the tolerance.
    mismatches: Annotated[float, Field(ge=0, lt=1)] | None = None
    # Both look along the last axis.
    cosine: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=1)] | None = None
    function: Annotated[str, AfterValidator(_function)] | None = None


class InputSettings(Table):
    shape: tuple[_Size, ...] | None = None
    max_shape: tuple[_Size, ...] | None = None
    range: Range | None = None
    values: OneOrMore[Scalar] = ()


class OutputSettings(Table):
    # As a client gets it, with the batch axis. -1 stands for any size.
    shape: tuple[Annotated[int, Field(ge=-1)], ...] | None = None
    range: Range | None = None
    allow_nan: bool = False
    compare: Comparison | None = None


# Made once, since they are asked for with each request.
_ANY_INPUT, _ANY_OUTPUT = InputSettings(), OutputSettings()


def without_function(named: str) -> str:
    """Of `file.py:function`, the file. Any other name stays as it is."""
    return re.sub(r"(?<=\.py):\w+$", "", named)


class Sample(Table):
    inputs: TensorFiles
    # None takes the responses that are kept with the requests, and False leaves them aside.
    expected: TensorFiles | Literal[False] | None = None
    each_row: StrictBool = False
    _home: Path = PrivateAttr(Path())
    _chosen: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="before")
    @classmethod
    def _accept_a_lone_file(cls, table: Any) -> Any:
        return {"inputs": table} if isinstance(table, str) else table

    @model_validator(mode="after")
    def _note_the_folder(self, info: ValidationInfo) -> Sample:
        self._home = _folder(info) if info.context else self._home
        return self

    @property
    def chosen(self) -> tuple[str, ...]:
        """The origins of the only requests to send. Empty for all."""
        return self._chosen

    def narrowed_to(self, origins: tuple[str, ...]) -> Sample:
        narrowed = self.model_copy()
        narrowed._chosen = origins
        return narrowed

    def name_of(self, file: Path) -> str:
        """As the settings would write it, so that it is the same in every checkout."""
        name = str(file).removeprefix(f"{self._home}{os.sep}")
        return name.encode(errors="backslashreplace").decode()

    def files(self) -> list[Path]:
        sides = [side for side in (self.inputs, self.expected) if side]
        return [
            file for side in sides for file in ([side] if isinstance(side, Path) else side.values())
        ]


class ModelSettings(Table):
    samples: Annotated[OneOrMore[Sample], BeforeValidator(_sample_list)] = ()
    # Of a text model, where its files are not at hand or mislead.
    task: Task | None = None
    # No value of a request or an answer is shown or saved.
    private: StrictBool = False
    inputs: Mapping[str, InputSettings] = {}
    outputs: Mapping[str, OutputSettings] = {}
    # For each output that has no comparison of its own.
    compare: Comparison | None = None
    # What gives the right answers: a function, or a model file.
    reference: Annotated[str, AfterValidator(_reference)] | None = None
    # Sent with each request.
    parameters: Mapping[str, Scalar] = {}
    depends_on: OneOrMore[str] = ()
    random: Outputs = ()
    mixes_rows: Outputs = ()
    max_batch: Annotated[int, Field(ge=1)] | None = None
    load_timeout: Seconds | None = None
    request_timeout: Seconds | None = None
    # None takes the target's.
    time_budget: Seconds | None = None
    # Laid over the target's.
    stress: StressSettings = StressSettings()
    # The reason, by rule.
    waive: Annotated[Mapping[str, str], BeforeValidator(_waivers)] = {}

    def narrowed_to(self, origins: tuple[str, ...]) -> ModelSettings:
        samples = tuple(each.narrowed_to(origins) for each in self.samples)
        return self.model_copy(update={"samples": samples})

    def input(self, name: str) -> InputSettings:
        return self.inputs.get(name) or _ANY_INPUT

    def output(self, name: str) -> OutputSettings:
        return self.outputs.get(name) or _ANY_OUTPUT

    def comparison(self, output: str) -> Comparison | None:
        return self.output(output).compare or self.compare

    def waiver(self, rule: str) -> str | None:
        """A model that need not load or answer is excused from all that builds on that."""
        covering = [rule, EVERY]
        if rule != "model.files":
            covering += (
                ["model.loads"] if rule == "model.loads" else ["model.loads", "model.answers"]
            )
        return next((self.waive[each] for each in covering if each in self.waive), None)
