"""TorchScript archives: a zip of generated source, pickles and tensors."""

from __future__ import annotations

import ast
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.files import COPY_AGAIN, kind_of, opened, require_content
from pytest_servecheck.artifacts.pickles import imports_of

MAX_SOURCE = 64 * 2**20

_EXPORT = "Save it as TorchScript, scripted or traced. If your torch cannot, export it to ONNX."
_OP = re.compile(r"(?<![\w.])ops\.(\w+)\.(\w+)\(")
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


@dataclass(frozen=True)
class TorchScript:
    # The arguments of `forward` after self, each with its type. None if there is no `forward`.
    arguments: dict[str, str] | None
    # Ops from outside the `aten` namespace, as "namespace::name".
    ops: frozenset[str]
    # The type that `forward` returns, or each type of its tuple. None if the file does not say.
    results: tuple[str, ...] | None = None


def read_torchscript(path: Path) -> TorchScript:
    kind = kind_of(require_content(path))
    if kind != "a zip archive":
        raise Damaged(path, f"is {kind or 'no zip archive'}, so it is not TorchScript", _EXPORT)
    with _open_zip(path) as archive:
        return _read_archive(path, archive)


def require_whole_zip(path: Path) -> None:
    """A zip archive lists its members at its end, so one that is cut off does not open."""
    with _open_zip(path):
        pass


@contextmanager
def _open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with opened(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (*_BROKEN_ZIP, OSError) as error:
            raise Damaged(path, f"is cut off or corrupt: {error}", COPY_AGAIN) from None


def _read_archive(path: Path, archive: zipfile.ZipFile) -> TorchScript:
    members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
    if not {"constants.pkl", "data.pkl"} <= members.keys():
        origin = "comes from torch.save" if "data.pkl" in members else "is some other archive"
        raise Damaged(path, f"{origin}, so it is not TorchScript", _EXPORT)
    names = [name for name in members if name.startswith("code/") and name.endswith(".py")]
    if sum(members[name].file_size for name in names) > MAX_SOURCE:
        raise Unread(path, f"holds more than {MAX_SOURCE:,} bytes of code")
    sources = {name: _start(archive, members[name], MAX_SOURCE).decode() for name in names}
    # The first class that the pickle names is that of the top module.
    start = io.BytesIO(_start(archive, members["data.pkl"], 4096))
    module, name = next(imports_of(start), ("", ""))
    body = _class_source(sources, module, name)
    if not body:
        raise Unread(path, "does not show which class is its top module")
    ops = {"::".join(op) for text in sources.values() for op in _OP.findall(text)}
    try:
        forward = _forward(body)
        if forward is None:
            return TorchScript(None, frozenset(ops))
        return TorchScript(_arguments(forward), frozenset(ops), _results(forward, sources))
    except (SyntaxError, RecursionError, MemoryError):
        raise Unread(path, "has a `forward` whose arguments cannot be parsed") from None


def _start(archive: zipfile.ZipFile, member: zipfile.ZipInfo, length: int) -> bytes:
    with archive.open(member) as stream:
        return stream.read(min(length, member.file_size))


def _class_source(sources: dict[str, str], module: str, name: str) -> str:
    source = sources.get(f"code/{module.replace('.', '/')}.py", "")
    found = re.search(rf"^class {re.escape(name)}\b.*\n(?: .*\n?)*", source, re.MULTILINE)
    return found[0] if found else ""


def _forward(body: str) -> ast.FunctionDef | None:
    start = body.find("\n  def forward(")
    if start < 0:
        return None
    header = body[start:].partition(":\n")[0].strip()
    function = ast.parse(f"{header}: pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    return function


def _arguments(forward: ast.FunctionDef) -> dict[str, str]:
    arguments = [*forward.args.args[1:], *forward.args.kwonlyargs]
    return {each.arg: ast.unparse(each.annotation or ast.Name("Tensor")) for each in arguments}


def _results(forward: ast.FunctionDef, sources: dict[str, str]) -> tuple[str, ...] | None:
    if forward.returns is None:
        return None
    whole = ast.unparse(forward.returns)
    if isinstance(forward.returns, ast.Subscript) and whole.startswith("Tuple["):
        inside = forward.returns.slice
        return tuple(map(ast.unparse, inside.elts if isinstance(inside, ast.Tuple) else [inside]))
    module, _, name = whole.rpartition(".")
    header, *fields = _class_source(sources, module, name).splitlines() or [""]
    if header.endswith("(NamedTuple):"):
        return tuple(each.partition(":")[2].strip() for each in fields)
    return (whole,)
