"""The report folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.text import redact
from pytest_servecheck.report.reading import RECORDINGS
from pytest_servecheck.report.records import Report
from pytest_servecheck.report.tensor_store import copy_files, files_of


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


def refuse_to_overwrite(read: Iterable[Path], folder: Path) -> None:
    for file in read:
        if folder.resolve() in (file.resolve().parent, file.parent.resolve()):
            raise BadInput(
                f"The report would replace {file}, which is being read.",
                "Write it to another folder.",
            )


def write_report(report: Report, folder: Path, recordings: Sequence[Path] = ()) -> Path:
    """`recordings` are the folders that hold the saved tensors that the results name."""
    file, kept = folder / "report.json", folder / RECORDINGS
    # These first, so that whenever there is a report.json, all that it names is there too.
    for name in files_of(report.results):
        source = next((each for each in recordings if (each / name).exists()), kept)
        copy_files([name], source, kept)
    write_atomically(file, report.model_dump_json(by_alias=True, indent=1) + "\n")
    named = b"".join(each.read_bytes() for each in folder.glob("*.json") if each.is_file())
    for each in kept.glob(f"{'[0-9a-f]' * 32}.json.gz"):
        if each.name.encode() not in named:
            each.unlink()
    return file


def copy_logs(logs: Iterable[Path], folder: Path, secrets: Iterable[str]) -> None:
    (folder / "logs").mkdir(exist_ok=True)
    for log in logs:
        with (
            log.open(encoding="utf-8", errors="replace") as source,
            (folder / "logs" / log.name).open("w", encoding="utf-8") as copy,
        ):
            copy.writelines(redact(line, secrets) for line in source)
