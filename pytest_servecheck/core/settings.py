"""`[tool.servecheck]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.gate_settings import Acceptance, MaxRatio
from pytest_servecheck.core.masking import hide
from pytest_servecheck.core.model_settings import BaselineModels, ModelRepository, ModelSettings
from pytest_servecheck.core.requirements import Locate, package_of, requirement_lines
from pytest_servecheck.core.secret_values import (
    VARIABLE,
    Secret,
    in_arguments,
    in_table,
    in_variables,
)
from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.core.table import (
    LocalPath,
    OneOrMore,
    Seconds,
    Size,
    Table,
    from_settings_file,
)
from pytest_servecheck.core.toml import read_toml

_IN_TOML_TERMS = {
    "tuple_type": 'Input should be a list, as in ["a", "b"]',
    "dict_type": "Input should be a table",
    "model_type": "Input should be a table",
}
# Such a table would be passed over, and the default target checked in place of the user's.
_MISSPELT_TABLE = re.compile(r"(?i)(pytest[-_]?)?serve?r?[-_]?checks?")

_Settings = TypeVar("_Settings", bound="TargetSettings")

GpuMode = Literal["auto", "require", "off"]
Framework = Literal["onnx", "torch", "tensorflow", "paddle"]


def _requirements(texts: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    folder = from_settings_file(Path(), info)
    locate = (info.context or {}).get("locate", Path)
    return tuple(line for text in texts for line in requirement_lines(text.strip(), folder, locate))


def _program(text: str, info: ValidationInfo) -> str:
    return str(from_settings_file(Path(text), info)) if "/" in text else text


class Mount(Table):
    source: LocalPath
    target: str = Field(pattern="^/")
    writable: bool = False


class TargetSettings(Table):
    """How one server is run. At the top level these keys apply to every target."""

    arguments: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    preload: OneOrMore[str] = ()
    # None leaves it to the machine: see `launchers/memory.py`.
    memory: Size | None = None
    start_timeout: Seconds = 120
    load_timeout: Seconds = 120
    request_timeout: Seconds = 30
    time_budget: Seconds = 300
    gpus: OneOrMore[str] = ()
    # The user's models, and a table for each that needs one.
    model_repository: ModelRepository | None = None
    models: Mapping[str, ModelSettings] = {}
    stress: StressSettings = StressSettings()
    # A process.
    python: Annotated[str, AfterValidator(_program)] | None = None
    requirements: Annotated[OneOrMore[str], AfterValidator(_requirements)] = ()
    skip_requirements: OneOrMore[Annotated[str, AfterValidator(package_of)]] = ()
    # A container.
    image: str | None = None
    entrypoint: OneOrMore[str] | None = None
    mounts: tuple[Mount, ...] = ()
    shm_size: Size = ByteSize(2**30)
    user: str | None = None
    network: str | None = None
    publish_address: str | None = None
    # A running server.
    grpc: str | None = None
    headers: Mapping[str, str] = {}
    ca_file: LocalPath | None = None
    client_cert: LocalPath | None = None
    client_key: LocalPath | None = None
    allow: OneOrMore[Literal["load", "malformed", "stress"]] = ()
    pace: Annotated[float, Field(ge=0, le=60)] = 0.05

    @model_validator(mode="before")
    @classmethod
    def _accept_a_folder_as_models(cls, table: Any) -> Any:
        """`models = "DIR"` is short for `model-repository`, where no model has a table."""
        if isinstance(table, dict) and isinstance(table.get("models"), str):
            table = dict(table)
            if table.setdefault("model-repository", table["models"]) != table.pop("models"):
                raise ValueError("both 'models' and 'model-repository' name a folder. Keep one.")
        return table

    def of_model(self, name: str) -> ModelSettings:
        own = self.models.get(name) or ModelSettings()
        return own.model_copy(update={"stress": self.stress.overlaid_with(own.stress)})

    def with_stress(self: _Settings, stress: StressSettings) -> _Settings:
        """With these keys in each table, since the command line wins over them all."""
        laid = ModelSettings(stress=stress)
        models = {name: own.overlaid_with(laid) for name, own in self.models.items()}
        update = {"stress": self.stress.overlaid_with(stress), "models": models}
        return self.model_copy(update=update)

    def secrets(self) -> Iterator[Secret]:
        yield from in_table(self.env)
        yield from in_table(self.headers, is_private=True)
        yield from in_arguments([*self.arguments, *(self.entrypoint or ()), *self.requirements])
        for model in self.models.values():
            yield from in_variables({key: str(value) for key, value in model.parameters.items()})


class NamedTarget(TargetSettings):
    spec: str


class Settings(TargetSettings):
    target: OneOrMore[str] = ()
    targets: Mapping[str, NamedTarget] = {}
    only: OneOrMore[str] = ()
    rule: OneOrMore[str] = ()
    # The only samples to send, each by its origin.
    request: OneOrMore[str] = ()
    frameworks: OneOrMore[Framework] = ("onnx",)
    report: LocalPath | None = None
    gpu: GpuMode = "auto"
    strict: bool = False
    lanes: Annotated[int, Field(ge=0, le=16)] = 3
    # A gate. `baseline` is a target or a stored report; which one, the plan decides.
    baseline: str = ""
    baseline_models: BaselineModels | None = None
    accept: tuple[Acceptance, ...] = ()
    max_ratio: MaxRatio = MaxRatio()

    @model_validator(mode="before")
    @classmethod
    def _accept_a_list_of_targets(cls, table: Any) -> Any:
        """`targets = [...]` is the natural spelling for several specs."""
        if isinstance(table, dict) and isinstance(table.get("targets"), list):
            table = dict(table)
            if table.setdefault("target", table["targets"]) is not table.pop("targets"):
                raise ValueError("both 'target' and 'targets' list specs. Keep one of them.")
        return table

    @property
    def names_baseline(self) -> bool:
        return bool(self.baseline or self.baseline_models)

    def for_target(self, name: str | None) -> TargetSettings:
        """The top-level keys, overlaid with a named target's own."""
        tables = [self, self.targets[name]] if name else [self]
        keys = TargetSettings.model_fields.keys()
        update = {
            key: getattr(table, key) for table in tables for key in table.model_fields_set & keys
        }
        stress, models = self.stress.overlaid_with(tables[-1].stress), dict(self.models)
        for model, own in tables[-1].models.items():
            models[model] = models.get(model, own).overlaid_with(own)
        if self.request:
            models = {model: own.narrowed_to(self.request) for model, own in models.items()}
        if skipped := update.get("skip_requirements"):
            listed = update.get("requirements", ())
            update["requirements"] = tuple(e for e in listed if package_of(e) not in skipped)
        return TargetSettings().model_copy(update={**update, "models": models, "stress": stress})


def find_settings(start: Path) -> tuple[Settings, Path | None]:
    """The nearest settings at or above `start`, and their file. Their secrets are masked from now.

    pytest's rootdir is no guide: an option's value that looks like a path can move it.
    """
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        table = read_table(file) if file.is_file() else None
        if table is not None:
            settings = validate_settings(table, folder, f"{file}, [tool.servecheck]")
            for each in (settings, *settings.targets.values()):
                hide(each.secrets())
            return settings, file
    return Settings(), None


def validate_settings(table: object, folder: Path, origin: str, locate: Locate = Path) -> Settings:
    try:
        return Settings.model_validate(table, context={"folder": folder, "locate": locate})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        reason = _IN_TOML_TERMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise BadInput(": ".join(filter(None, [origin, key, reason]))) from None


def expand_variables(table: Mapping[str, str], key: str) -> dict[str, str]:
    """Replace each `${NAME}` with that environment variable."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise BadInput(f"The setting {key!r} uses {match[0]}, which is not set.", "Export it.")
        return os.environ[match[1]]

    return {name: VARIABLE.sub(value, text) for name, text in table.items()}


def read_table(file: Path) -> object:
    try:
        document = read_toml(file)
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8.", "Save it as UTF-8, which TOML requires.") from None
    except (OSError, ValueError) as error:
        raise BadInput(f"{file} cannot be read: {error}.", _models_clash(file, error)) from None
    tools = document["tool"] if isinstance(document.get("tool"), dict) else {}
    for name in (*document, *(f"tool.{name}" for name in tools if name != "servecheck")):
        if _MISSPELT_TABLE.fullmatch(name.removeprefix("tool.")):
            raise BadInput(f"{file}: [{name}] is not read.", "Write [tool.servecheck].")
    return tools.get("servecheck")


def _models_clash(file: Path, error: Exception) -> str:
    """TOML lets `models` be a string or a table, and never both."""
    if "Cannot overwrite" in str(error) and re.search(rb"(?m)^models\s*=", file.read_bytes()):
        return 'Beside [tool.servecheck.models.NAME], name the folder as model-repository = "DIR".'
    return ""
