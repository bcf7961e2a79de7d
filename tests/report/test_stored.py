"""A report of each format keeps opening. Never rewrite one in `stored/`: add the next beside it.

Each has a real baseline of two models, and a gate against it after `scale` was changed by 1%.
"""

import json
import re
from pathlib import Path

import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.report.reading import read_report
from pytest_servecheck.report.records import SCHEMA

STORED = Path(__file__).with_name("stored")
each_format = pytest.mark.parametrize(
    "folder", [STORED / f"schema-{number}" for number in range(1, SCHEMA + 1)], ids=lambda f: f.name
)


def leaves(value, path=()):
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, each in items for at, leaf in leaves(each, (*path, key)).items()}


@each_format
@pytest.mark.parametrize("run", ["baseline", "gate"])
def test_no_field_is_dropped_or_renamed(folder, run):
    stored = leaves(json.loads((folder / run / "report.json").read_bytes()))

    read = leaves(read_report(folder / run).report.model_dump(mode="json", by_alias=True))

    assert [path for path, value in stored.items() if (path, value) not in read.items()] == []


@each_format
def test_its_recordings_are_compared_afresh(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    old, new = str(folder / "baseline"), str(folder / "gate")

    assert main(["compare", old, new]) == 1
    said = capsys.readouterr().out
    assert "2 of 2 models compared. BLOCKED" in said
    assert re.search(r"y drifted: (\d+) of \1 values differ", said)
    assert main(["compare", old, old]) == 0
