"""What a server adds to the diagnosis. It registers that under `servecheck.inspectors`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from pytest_servecheck.artifacts.files import is_present
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.checks import contents, layout
from pytest_servecheck.diagnosis.subject import UNREAD, Findings, Setup, Subject, version_key

if TYPE_CHECKING:
    from pytest_servecheck.core.target import Target
    from pytest_servecheck.diagnosis.case import Case
    from pytest_servecheck.diagnosis.scan import Sighting

_GROUP = "servecheck.inspectors"

Deduction = Callable[["Sighting", "Case"], Finding]


class Inspector:
    """As it stands, it serves for a server that brings none.

    With no target, `inspect` loads every inspector. So one imports no client, and imports its
    checks only when they are called for.
    """

    # Taken where neither a target, the files nor the log shows another server.
    is_default = False
    # The newest version that its facts and defects cover. A later one inherits them.
    newest = ""
    # What `inspect` suggests where no target is named.
    target_hint = ""
    # A file that makes its folder one of this server's models.
    config_file = ""
    # Where the user limits the size of a model's batches, for a failure's advice.
    batch_setting = ""
    # True where its models are not one to a folder, so that `check_export` gets any path whole.
    finds_its_models = False

    # A folder of TOML files, each entry a `Symptom`.
    symptoms: Path | None = None
    # A sentence that says how to make it log more.
    more_logging = ""
    # Patterns for its log. Each of the first has one group: the name of the model in the line.
    model_lines: tuple[str, ...] = ()
    failed_load_lines: tuple[str, ...] = ()
    # Errors that a sound server logs, and faults that it logs below the level of an error.
    harmless_lines: tuple[str, ...] = ()
    understated_lines: tuple[str, ...] = ()
    # Words of a refusal whose reason is only in the log.
    refers_to_log = ""
    # Patterns for the paths of its own Python code, which a traceback's cause never points at.
    own_code: tuple[str, ...] = ()
    # The folder of its known defects, which a symptom's `defect` refers to.
    defects: Path | None = None

    # Patterns for `init`: the end of its images' names, the program that a container starts, what
    # marks an image of that name as no server, and an official tag, whose group is the release.
    image_name = ""
    command = ""
    other_images = ""
    image_tag = "(.+)"
    # How those of production's flags start that servecheck gives itself, if `init` is to carry the
    # others over; and those that any local release takes.
    managed_flags = ""
    portable_flags = ""
    # The whole names of the variables that servecheck sets itself.
    managed_variables = ""
    # Whether it takes a flag's value after an equals sign, and a model before its flags.
    joins_flags = True
    takes_model_first = False
    serves_text = False
    # Files of the server's own. A model's folder that has one is served alone.
    server_files: tuple[str, ...] = ()
    # Names that `init` knows a model by: in the model's folder, and in a version's.
    model_files: tuple[str, ...] = ()
    version_files: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name = name

    def release_of(self, target: Target) -> str:
        """Where the spec alone shows it, and the checks depend on it. Raises BadInput."""
        return ""

    def release_called(self, version: str) -> str:
        """The same, from what the server or its log calls it."""
        return ""

    def version_in(self, setup: Setup) -> str:
        """The version by which its known defects are listed. Empty where it is not known."""
        return setup.stack.get(self.name, "")

    def age_notices(self, version: str) -> list[str]:
        """For a command to say once, if that version is past the tables."""
        if not self.newest or version_key(version) <= version_key(self.newest):
            return []
        newest = self.release_called(self.newest) or self.newest
        return [
            f"This release is newer than {newest}, the last that servecheck knows, and is taken "
            "to have that one's backends, defaults and known defects."
        ]

    def expected_stack(self, target: Target) -> Mapping[str, str]:
        """The packages that it will have, as far as that shows before it starts."""
        return {}

    def checked_against(self, setup: Setup) -> str:
        """What is known of the target's contents, for the last line of `inspect`."""
        return ""

    def owns_path(self, path: Path) -> bool:
        """With no target: whether all of a path that the user gave is meant for this server."""
        return False

    def owns_model(self, folder: Path) -> bool:
        """With no target: whether this model's folder is."""
        return self.owns_path(folder)

    def text_models_in(self, folder: Path) -> list[Path]:
        """For `init`: the folder itself or the files in it, where it could serve them."""
        return []

    def check_model(self, model: Subject) -> Findings:
        cause = f"Unread: the layout and settings of a model for {self.name}."
        fix = "Only its model files are checked."
        yield model.warning(UNREAD, cause, model.show(model.folder), fix)
        for place in layout.places_with_exports(model.folder):
            yield from model.guarded(self.check_export(model, place))

    def check_export(self, model: Subject, path: Path) -> Findings:
        """A file or folder outside any server's layout."""
        return contents.check_export(model, path, contents.CHECKS)

    def check_together(self, repository: Subject, folders: Sequence[Path]) -> Iterable[Finding]:
        """The faults of all the models together. A rule that one breaks alone is not repeated."""
        return ()

    def check_strays(self, repository: Subject) -> Iterable[Finding]:
        """What lies between the models, and keeps the server from starting."""
        return ()

    def check_stack(self, model: Subject, *, runs_in_python: bool) -> Iterable[Finding]:
        """What the files cannot show: the faults of the packages that a live server has."""
        return ()

    def deductions(self) -> Mapping[str, Deduction]:
        """By symptom, how to find a cause that takes more than the message's own line."""
        return {}

    def check_log(self, case: Case) -> Iterable[Finding]:
        """The faults that no one line of the log shows."""
        return ()


@cache
def inspector_named(server: str) -> Inspector:
    installed = _installed()
    make: type[Inspector] = resolve_name(installed[server]) if server in installed else Inspector
    return make(server)


def inspectors() -> list[Inspector]:
    """All that are installed, the default one first."""
    found = map(inspector_named, sorted(_installed()))
    return sorted(found, key=lambda each: not each.is_default)


def path_owner(path: Path, setup: Setup) -> Inspector:
    return _owner(setup, lambda each: each.owns_path(path))


def model_owner(folder: Path, setup: Setup) -> Inspector:
    return _owner(setup, lambda each: each.owns_model(folder))


def has_config(folder: Path) -> bool:
    """True where a folder has the `config_file` of some server."""
    return any(is_present(folder / each.config_file) for each in inspectors() if each.config_file)


def _owner(setup: Setup, owns: Callable[[Inspector], bool]) -> Inspector:
    if setup.server:
        return inspector_named(setup.server)
    return next(filter(owns, inspectors()), inspectors()[0])


@cache
def _installed() -> Mapping[str, str]:
    """The entry points. Finding them with importlib.metadata would slow `inspect` by a seventh."""
    found: dict[str, str] = {}
    for file in (each for at in sys.path for each in Path(at).glob("*-info/entry_points.txt")):
        with suppress(OSError, ValueError):
            section = file.read_text("utf-8").partition(f"[{_GROUP}]")[2].partition("\n[")[0]
            for name, place in re.findall(r"(?m)^([\w-]+) *= *([\w.:]+)", section):
                found.setdefault(name, place)
    if not found:
        cause = "The installed pytest-servecheck has no entry point under servecheck.inspectors."
        raise SetupError(cause, "Install the package again.")
    return found
