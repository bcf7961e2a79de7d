"""The report folder. Whatever else lies in it stays as it is."""

from __future__ import annotations

import errno
import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.masking import mask, mask_within
from pytest_servecheck.report import ownership
from pytest_servecheck.report.page.document import report_page
from pytest_servecheck.report.privacy import withhold_recordings
from pytest_servecheck.report.reading import RECORDINGS
from pytest_servecheck.report.records import Report
from pytest_servecheck.report.summary import summary_markdown
from pytest_servecheck.report.tensor_store import copy_files, files_of, verify

_VIEWS = {ownership.PAGE: report_page, ownership.SUMMARY: summary_markdown}
_LOGS = "logs"
# The fields by which a gate or a merge pairs and compares. Masked, they would match no other run's.
_NAMES = frozenset(
    {"spec", "runs", "server", "version", "device", "stack", "selected", "baseline", "target"}
    | {"rule", "case", "model", "output", "symptom", "change", "recording", "created"}
    | {"packages", "model_files"}
    # Ours, and by chance like a secret at most.
    | {"jpeg"}
)


def prepare_folder(folder: Path) -> None:
    """Fail now, not after the run. An earlier report steps aside: it is not this run's."""
    refusal = f"The report cannot be written to {folder}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
        ownership.clear_earlier_report(folder)
    except OSError as error:
        raise BadInput(f"{refusal}: {error.strerror}.", "Name a writable folder.") from None
    try:
        ownership.require_free_names(folder)
        for inner in (folder / _LOGS, folder / RECORDINGS):
            if os.path.lexists(inner) and not inner.is_dir():
                raise NotADirectoryError(errno.ENOTDIR, f"{inner} is not a folder")
    except OSError as error:
        fix = "Move it away, or name another folder."
        raise BadInput(f"{refusal}: {error.strerror}.", fix) from None


def refuse_to_overwrite(read: Iterable[Path], folder: Path) -> None:
    for file in read:
        if folder.resolve() in (file.resolve().parent, file.parent.resolve()):
            raise BadInput(
                f"The report would replace {file}, which is being read.",
                "Write it to another folder.",
            )


def write_report(report: Report, folder: Path, recordings: Sequence[Path] = ()) -> Path:
    """All of it or none. `recordings` are the folders with the tensors that the results name."""
    file, kept = folder / ownership.REPORT, folder / RECORDINGS
    # Again, since a test or another plugin may have taken a name during the run.
    ownership.require_free_names(folder, [file.name, *_VIEWS])
    withhold_recordings(report.results)
    mask_record(report)
    try:
        for name in files_of(report.results):
            source = next((each for each in recordings if (each / name).exists()), kept)
            copy_files([name], source, kept)
        for name, view in _VIEWS.items():
            write_atomically(folder / name, view(report))
        # Last, so that whenever there is a report.json, all the rest is there too.
        write_atomically(file, report.model_dump_json(by_alias=True, indent=1) + "\n")
    except BaseException:
        ownership.remove_views(folder)
        raise
    finally:
        with suppress(OSError):
            _remove_unnamed_recordings(folder)
    return file


def mask_record(record: BaseModel) -> None:
    mask_within(record, lambda value: isinstance(value, BaseModel), _NAMES)


def copy_logs(logs: Iterable[Path], folder: Path, prefix: str = "") -> None:
    """If one cannot be copied, none stays: the report needs the room more."""
    ownership.require_free_names(folder, [ownership.LOG_LIST])
    (folder / _LOGS).mkdir(exist_ok=True)
    try:
        for log in logs:
            copy = _free_place(folder / _LOGS / f"{prefix}{log.name}")
            with (folder / ownership.LOG_LIST).open("a", encoding="utf-8") as names:
                names.write(f"{copy.name}\n")
            copy.write_bytes(mask(log.read_bytes().decode(errors="replace")).encode())
    except OSError:
        ownership.remove_logs(folder)
        raise


def _free_place(file: Path) -> Path:
    numbered = (file.with_stem(f"{file.stem}.{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([file], numbered) if not os.path.lexists(each))


def _remove_unnamed_recordings(folder: Path) -> None:
    """A report keeps its recordings under any name. Behind a link they may be other folders'."""
    saved = list((folder / RECORDINGS).glob(f"{'[0-9a-f]' * 32}.*"))
    if not saved or (folder / RECORDINGS).is_symlink():
        return
    for file in folder.iterdir():
        if file.is_file() and file.stat().st_size <= ownership.LARGEST_REPORT:
            content = file.read_bytes()
            saved = [each for each in saved if each.name.encode() not in content]
    for each in saved:
        # Only a file of ours holds tensors that match its name.
        with suppress(BadInput):
            verify(each)
            each.unlink()
