"""The report folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.text import redact
from pytest_servecheck.report.records import Report


def prepare_folder(folder: Path) -> None:
    """Fail now, not after the run. An earlier report steps aside: it is not this run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
        if (earlier := folder / "report.json").exists():
            earlier.replace(folder / "report.previous.json")
    except OSError as error:
        raise BadInput(
            f"The report cannot be written to {folder}: {error.strerror}.",
            "Name a writable folder.",
        ) from None


def write_report(report: Report, folder: Path) -> Path:
    file = folder / "report.json"
    write_atomically(file, report.model_dump_json(by_alias=True, indent=1) + "\n")
    return file


def copy_logs(logs: Iterable[Path], folder: Path, secrets: Iterable[str]) -> None:
    (folder / "logs").mkdir(exist_ok=True)
    for log in logs:
        with (
            log.open(encoding="utf-8", errors="replace") as source,
            (folder / "logs" / log.name).open("w", encoding="utf-8") as copy,
        ):
            copy.writelines(redact(line, secrets) for line in source)
