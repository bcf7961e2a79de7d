"""The saved inputs and outputs of a report, in safetensors files named after their content."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import replacing
from pytest_servecheck.core.room import no_room
from pytest_servecheck.core.tensors import (
    Array,
    Tensors,
    datatype_of,
    from_raw,
    raw_view,
    tensors_from_json,
    with_secrets,
    without_secrets,
)
from pytest_servecheck.report.answer_log import RESTORE, name_of, require_whole
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result

# For each request, its inputs, or each of its responses.
Calls = Sequence[Sequence[Tensors]]

LARGEST_CONTENT = 2**30
# The fields of a recording that name a file.
FILE_FIELDS = ("inputs", "outputs", "means", "spreads", "sensitivity", "traffic")
# A text model's files, and the tensors of a report of schema 1.
_GZIPPED = ".gz"
# The library's NumPy side knows neither, so they are kept as their bytes.
_AS_BYTES = ("BYTES", "BF16")


def save_calls(calls: Calls, folder: Path) -> str:
    """Returns the file's name, which is the same just when the tensors and their order are."""
    stored: dict[str, Array] = {}

    def entry(name: str, array: Array) -> list[Any]:
        key, kept = str(len(stored)), without_secrets(array)
        is_raw = datatype_of(array) in _AS_BYTES
        stored[key] = np.asarray(raw_view(kept) if is_raw else kept, order="C")
        return [key, name, datatype_of(array), array.shape]

    layout = [[[entry(*each) for each in part.items()] for part in call] for call in calls]
    if sum(each.nbytes for each in stored.values()) > LARGEST_CONTENT:
        raise BadInput("A model's tensors take over 1 GiB to save.", "Give it a smaller sample.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        file = Path(scratch, "calls.safetensors")
        try:
            save_file(stored, file, {"calls": json.dumps(layout, separators=(",", ":"))})
        except SafetensorError as error:
            raise no_room(OSError(0, str(error)), folder) from None
        return file.replace(folder / name_of(file)).name


def load_calls(file: Path) -> Calls:
    try:
        if file.suffix == _GZIPPED:
            calls = json.loads(_read_verified(file))["calls"]
            return [list(map(tensors_from_json, call)) for call in calls]
        require_whole(file)
        with safe_open(file, "np") as stored:
            return [
                [{name: _read(stored, key, *form) for key, name, *form in part} for part in call]
                for call in json.loads(stored.metadata()["calls"])
            ]
    except (AttributeError, KeyError, RecursionError, SafetensorError, TypeError, ValueError):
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
    if file.suffix == _GZIPPED:
        _read_verified(file)
    else:
        require_whole(file)


def _read(stored: Any, key: str, datatype: str, shape: Sequence[int]) -> Array:
    array = stored.get_tensor(key)
    return with_secrets(
        from_raw(array.tobytes(), datatype, shape) if datatype in _AS_BYTES else array
    )


def _read_verified(file: Path) -> bytes:
    """What the file unpacks to."""
    try:
        with file.open("rb") as source:
            # It packs text, so it is smaller than its content.
            packed = source.read(min(file.stat().st_size, LARGEST_CONTENT))
        with gzip.open(io.BytesIO(packed)) as stream:
            content = stream.read(LARGEST_CONTENT + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise BadInput(f"{file} is cut off, or is a Git LFS pointer.", RESTORE) from None
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}.", RESTORE) from None
    if f"{hashlib.sha256(content).hexdigest()[:32]}.json.gz" != file.name:
        raise BadInput(f"{file} does not hold what was saved under that name.", RESTORE)
    return content
