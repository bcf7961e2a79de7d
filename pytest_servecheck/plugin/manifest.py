"""What was collected. Under xdist only the workers know, and the controller has to."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import pytest

from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.launchers.run_folder import RunFolder
from pytest_servecheck.plugin.state import CHECK, parameters_of, target_of
from pytest_servecheck.report.records import Selected

_FILE = "collected.json"
# In a shard, the tests of all shards.
WHOLE_RUN = "whole-run.json"
_DESELECTED = "deselected.json"


@dataclass(frozen=True)
class Entry:
    target: str
    # Empty for a user's own test.
    rule: str = ""
    case: str = ""
    # The user's model that the check is about, and whether that has to answer a request.
    model: str = ""
    must_answer: bool = False
    # The models that this one calls.
    calls: Sequence[str] = ()

    @property
    def selector(self) -> str:
        return ":".join(filter(None, [self.rule, self.case]))


def entries_of(items: Iterable[pytest.Item]) -> dict[str, Entry]:
    """By node id, for those that use a server."""
    entries = {}
    for item in items:
        if check := item.stash.get(CHECK, None):
            calls = parameters_of(item)["model"].depends_on if check.model else ()
            entries[item.nodeid] = Entry(
                check.target.spec, check.rule.id, check.case, check.model, check.must_answer, calls
            )
        elif target := target_of(item):
            entries[item.nodeid] = Entry(target.spec)
    return entries


def write_manifest(entries: Mapping[str, Entry], run: RunFolder, name: str = _FILE) -> None:
    rows = {nodeid: astuple(entry) for nodeid, entry in entries.items()}
    write_atomically(run.path / name, json.dumps(rows))


def read_manifest(run: RunFolder, name: str = _FILE) -> dict[str, Entry]:
    """By node id, in the order of collection. Empty if collection did not finish."""
    file = run.path / name
    entries = json.loads(file.read_bytes()) if file.exists() else {}
    return {nodeid: Entry(*fields) for nodeid, fields in entries.items()}


def write_selected(selected: Selected, run: RunFolder) -> None:
    write_atomically(run.path / _DESELECTED, selected.model_dump_json())


def read_selected(run: RunFolder, settings: Settings) -> Selected:
    file = run.path / _DESELECTED
    selected = Selected.model_validate_json(file.read_bytes()) if file.exists() else Selected()
    return selected.model_copy(update={"only": list(settings.only), "rules": list(settings.rule)})


def manifest_files(run: RunFolder) -> list[Path]:
    return [file for name in (_DESELECTED, WHOLE_RUN, _FILE) if (file := run.path / name).exists()]
