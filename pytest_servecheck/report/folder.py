"""The report folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.text import redact
from pytest_servecheck.report.page.document import report_page
from pytest_servecheck.report.reading import RECORDINGS
from pytest_servecheck.report.records import Report
from pytest_servecheck.report.summary import summary_markdown
from pytest_servecheck.report.tensor_store import copy_files, files_of

_VIEWS = {"report.html": report_page, "summary.md": summary_markdown}
# Names the logs that we copied. The folder may hold the user's own logs too, and those stay.
# Not a hidden file, which an upload of the folder in CI would leave out.
_COPIED = "servecheck-logs.txt"


def prepare_folder(folder: Path) -> None:
    """Fail now, not after the run. An earlier report steps aside: it is not this run's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
        if (earlier := folder / "report.json").exists():
            earlier.replace(folder / "report.previous.json")
        _remove_views(folder)
        _remove_logs(folder)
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
    """All of it or none. `recordings` are the folders with the tensors that the results name."""
    file, kept = folder / "report.json", folder / RECORDINGS
    try:
        for name in files_of(report.results):
            source = next((each for each in recordings if (each / name).exists()), kept)
            copy_files([name], source, kept)
        for name, view in _VIEWS.items():
            write_atomically(folder / name, view(report))
        # Last, so that whenever there is a report.json, all the rest is there too.
        write_atomically(file, report.model_dump_json(by_alias=True, indent=1) + "\n")
    except BaseException:
        _remove_views(folder)
        raise
    finally:
        with suppress(OSError):
            _remove_unnamed_recordings(folder)
    return file


def copy_logs(logs: Iterable[Path], folder: Path, secrets: Iterable[str], prefix: str = "") -> None:
    """If one cannot be copied, none stays: the report needs the room more."""
    (folder / "logs").mkdir(exist_ok=True)
    try:
        for log in logs:
            with (folder / _COPIED).open("ab") as names:
                names.write(os.fsencode(f"{prefix}{log.name}\n"))
            with (
                log.open(encoding="utf-8", errors="replace") as source,
                (folder / "logs" / f"{prefix}{log.name}").open("w", encoding="utf-8") as copy,
            ):
                copy.writelines(redact(line, secrets) for line in source)
    except OSError:
        _remove_logs(folder)
        raise


def copied_logs(folder: Path) -> list[Path]:
    listing = folder / _COPIED
    names = os.fsdecode(listing.read_bytes()).splitlines() if listing.is_file() else []
    return sorted(each for each in folder.glob("logs/*.log") if each.name in names)


def _remove_views(folder: Path) -> None:
    for name in _VIEWS:
        (folder / name).unlink(missing_ok=True)


def _remove_logs(folder: Path) -> None:
    for file in (*copied_logs(folder), folder / _COPIED):
        file.unlink(missing_ok=True)


def _remove_unnamed_recordings(folder: Path) -> None:
    named = b"".join(each.read_bytes() for each in folder.glob("*.json") if each.is_file())
    for each in (folder / RECORDINGS).glob(f"{'[0-9a-f]' * 32}.json.gz"):
        if each.name.encode() not in named:
            each.unlink()
