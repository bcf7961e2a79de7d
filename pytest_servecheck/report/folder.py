"""The report folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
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
        for file in (*copied_logs(folder), *(folder / name for name in (*_VIEWS, _COPIED))):
            file.unlink(missing_ok=True)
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
    for name, view in _VIEWS.items():
        write_atomically(folder / name, view(report))
    named = b"".join(each.read_bytes() for each in folder.glob("*.json") if each.is_file())
    for each in kept.glob(f"{'[0-9a-f]' * 32}.json.gz"):
        if each.name.encode() not in named:
            each.unlink()
    return file


def copy_logs(logs: Iterable[Path], folder: Path, secrets: Iterable[str], prefix: str = "") -> None:
    (folder / "logs").mkdir(exist_ok=True)
    for log in logs:
        with (folder / _COPIED).open("ab") as names:
            names.write(os.fsencode(f"{prefix}{log.name}\n"))
        with (
            log.open(encoding="utf-8", errors="replace") as source,
            (folder / "logs" / f"{prefix}{log.name}").open("w", encoding="utf-8") as copy,
        ):
            copy.writelines(redact(line, secrets) for line in source)


def copied_logs(folder: Path) -> list[Path]:
    listing = folder / _COPIED
    names = os.fsdecode(listing.read_bytes()).splitlines() if listing.is_file() else []
    return sorted(each for each in folder.glob("logs/*.log") if each.name in names)
