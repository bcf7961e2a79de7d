"""A file goes to the reader of its format, and what is wrong with it is told with its name."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tokenize import TokenError
from typing import Any

from pytest_servecheck.core.errors import suggest
from pytest_servecheck.core.model_settings import TensorFiles
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.user_models.samples.arrays import read_npy, read_npz, read_tensor_proto
from pytest_servecheck.user_models.samples.content import read_head, read_whole, refuse_stand_in
from pytest_servecheck.user_models.samples.folders import is_one_request, read_folder
from pytest_servecheck.user_models.samples.json_files import read_json
from pytest_servecheck.user_models.samples.parquet import read_parquet
from pytest_servecheck.user_models.samples.prediction_logs import (
    WARM_UP_FILE,
    read_prediction_logs,
    starts_a_record,
)
from pytest_servecheck.user_models.samples.raw import read_raw
from pytest_servecheck.user_models.samples.sources import files_in
from pytest_servecheck.user_models.samples.tables import read_table
from pytest_servecheck.user_models.samples.wanted import SEND_WHOLE, Part, Unusable, Wanted

# These hold any number of requests, and are streamed.
_STREAMS: dict[str, Callable[[Path, Wanted], Iterator[Part]]] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".csv", ".tsv"), read_table),
    ".parquet": read_parquet,
}
_ARRAYS = {".npy": read_npy, ".npz": read_npz, ".pb": read_tensor_proto}
_PLACE = re.compile(r"\b(?:line|item|row|record) \d+")
# zipfile raises RuntimeError for a password or an unknown method, and NumPy parses its header.
_MALFORMED = (
    ValueError,
    TypeError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class BadSample(CheckFailed):
    def __init__(self, where: str, observed: str, fix: str = "") -> None:
        cause = "The model's settings do not fit the model."
        super().__init__("bad setting", observed, cause=cause, fix=fix)
        places = dict.fromkeys(_PLACE.findall(observed.replace(where, "")))
        self.discreetly = f"{', '.join([where, *islice(places, 1)])} cannot be used."


def read_side(files: TensorFiles, wanted: Wanted) -> list[tuple[Path, Iterator[Part]]]:
    """Each file, folder or glob, with a part for each request that it holds."""
    if isinstance(files, Path):
        return [(files, _read_source(files, wanted))]
    return [
        (source, _read_source(source, replace(wanted, only=name, answers=None)))
        for name, source in files.items()
    ]


@contextmanager
def blaming(where: object, more_advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        reason = fault.strerror or str(fault).strip(".\n")
        observed = f"{fault.filename or where} cannot be read: {reason}."
        raise BadSample(str(where), observed, "" if fault.errno else more_advice) from None
    except RecursionError:
        raise BadSample(str(where), f"{where} nests too deeply.") from None
    except _MALFORMED as fault:
        fix = f"{fault.fix if isinstance(fault, Unusable) else ''} {more_advice}".strip()
        raise BadSample(str(where), f"{where} cannot be used: {fault}.", fix) from None


def _read_source(source: Path, wanted: Wanted) -> Iterator[Part]:
    with blaming(source):
        if wanted.only and wanted.specs:
            _refuse_stray(wanted.only, wanted)
        is_empty = True
        for file in files_in(source, lambda folder: is_one_request(folder, wanted)):
            is_empty = False
            yield from _read_file(file, wanted)
        if is_empty:
            raise Unusable("no file is found there")


def _read_file(file: Path, wanted: Wanted) -> Iterator[Part]:
    suffix = file.suffix.lower()
    with blaming(file):
        if not (file.is_dir() or file.is_file()):
            raise Unusable("it is no file or folder")
        refuse_stand_in(head := b"" if file.is_dir() else read_head(file))
    with blaming(file, SEND_WHOLE if wanted.takes_bytes and suffix != ".bin" else ""):
        parts = _parts_of(file, head, wanted)
        if not (first := list(islice(parts, 2))):
            raise Unusable("it holds no tensor")
        for part in chain(first, parts):
            place = part.place if len(first) > 1 else ""
            recorded = None
            if part.recorded and wanted.answers:
                recorded = _own_side(part.recorded, place, wanted.answers)
            yield Part(_own_side(part.values, place, wanted), place, file, recorded)


def _parts_of(file: Path, head: bytes, wanted: Wanted) -> Iterator[Part]:
    suffix = file.suffix.lower()
    if file.is_dir():
        return iter([read_folder(file, wanted)])
    if file.name == WARM_UP_FILE or (suffix != ".bin" and starts_a_record(head)):
        return read_prediction_logs(file, wanted)
    if stream := _STREAMS.get(".csv" if _is_text_table(suffix, wanted) else suffix):
        return stream(file, wanted)
    content, reader = read_whole(file), _ARRAYS.get(suffix)
    return iter(reader(content, wanted) if reader else read_raw(content, suffix, wanted))


def _is_text_table(suffix: str, wanted: Wanted) -> bool:
    """A .txt is a table where its bytes cannot be meant, as with what numpy.savetxt writes."""
    spec = wanted.specs.get(wanted.lone or "")
    return suffix == ".txt" and not (spec and spec.datatype in ("BYTES", "UINT8"))


def _own_side(held: Mapping[str, Any], place: str, wanted: Wanted) -> dict[str, Any]:
    """One file may hold both the inputs and the expected outputs."""
    it = place or "it"
    own = {
        name: values
        for name, values in held.items()
        if name in wanted.specs or name not in wanted.opposite
    }
    if not own:
        beside = f" but {', '.join(held)}, of the other side" if held else ""
        raise Unusable(f"{it} holds no tensor{beside}", f"Give the model's {wanted.side} here.")
    for name in own:
        if wanted.specs:
            _refuse_stray(name, wanted, it)
        if wanted.only not in (None, name):
            fix = "Give a file that holds several tensors as the whole sample."
            raise Unusable(f"{it} holds {name!r}, and is given for {wanted.only!r}", fix)
    return own


def _refuse_stray(name: str, wanted: Wanted, holder: str = "the sample") -> None:
    if name not in wanted.specs:
        reason = f"{holder} has {name!r}, which is not among the model's {wanted.side}"
        raise Unusable(reason, suggest(name, wanted.specs))
