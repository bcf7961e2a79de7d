"""The saved inputs and outputs of a report: gzipped JSON, in files named after their content."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import shutil
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import replacing, write_atomically
from pytest_servecheck.core.tensors import Tensors, tensors_from_json, tensors_to_json
from pytest_servecheck.report.answer_log import RESTORE, SUFFIX, require_whole
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result

# For each request, its inputs, or each of its responses.
Calls = Sequence[Sequence[Tensors]]

LARGEST_CONTENT = 2**30
# The fields of a recording that name a file.
FILE_FIELDS = ("inputs", "outputs", "means", "spreads", "sensitivity", "traffic")


def save_calls(calls: Calls, folder: Path) -> str:
    """Returns the file's name, which is the same just when the tensors are."""
    document = {"schema": 1, "calls": [list(map(tensors_to_json, call)) for call in calls]}
    content = json.dumps(document, sort_keys=True).encode()
    if len(content) > LARGEST_CONTENT:
        raise BadInput("A model's tensors take over 1 GiB to save.", "Give it a smaller sample.")
    folder.mkdir(parents=True, exist_ok=True)
    name = _name_of(content)
    write_atomically(folder / name, gzip.compress(content, 6, mtime=0))
    return name


def load_calls(file: Path) -> Calls:
    content = _read_verified(file)
    try:
        return [list(map(tensors_from_json, call)) for call in json.loads(content)["calls"]]
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise BadInput(f"{file} holds no saved tensors.", RESTORE) from None


def load_requests(recording: Recording, folder: Path) -> list[Tensors]:
    assert recording.inputs
    calls = load_calls(folder / recording.inputs)
    places = [*recording.samples.values(), *(n for each in recording.batches or () for n in each)]
    if not all(calls) or max(places, default=0) >= len(calls):
        raise BadInput(
            f"{folder / recording.inputs} lacks requests that its report lists.", RESTORE
        )
    return [call[0] for call in calls]


def files_of(results: Iterable[Result]) -> set[str]:
    recordings = (result.recording for result in results if result.recording)
    return {name for each in recordings for key in FILE_FIELDS if (name := getattr(each, key))}


def copy_files(names: Iterable[str], source: Path, folder: Path) -> None:
    """Raises BadInput for a file that is missing or damaged."""
    for name in names:
        verify(source / name)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as partial:
            shutil.copyfile(source / name, partial)


def verify(file: Path) -> None:
    """Raises BadInput unless it holds what its name says."""
    if file.suffix == SUFFIX:
        require_whole(file)
    else:
        _read_verified(file)


def _read_verified(file: Path) -> bytes:
    """What the file unpacks to."""
    try:
        with file.open("rb") as source:
            # It packs Base64, so it is smaller than its content.
            packed = source.read(min(file.stat().st_size, LARGEST_CONTENT))
        with gzip.open(io.BytesIO(packed)) as stream:
            content = stream.read(LARGEST_CONTENT + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise BadInput(f"{file} is cut off, or is a Git LFS pointer.", RESTORE) from None
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}.", RESTORE) from None
    if _name_of(content) != file.name:
        raise BadInput(f"{file} does not hold what was saved under that name.", RESTORE)
    return content


def _name_of(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.json.gz"
