"""A Python model's code, parsed and never run."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_servecheck.artifacts.errors import Damaged, ReadError, Unread
from pytest_servecheck.artifacts.files import is_folder, is_present, read_small, require_content
from pytest_servecheck.artifacts.python_flow import last_name

MAX_SOURCE = 2**20
MAX_MODULES = 200


def parse_source(path: Path, python: tuple[int, ...] = ()) -> ast.Module:
    """By the grammar of this Python, or of an older one."""
    major, minor = min(python or sys.version_info[:2], sys.version_info[:2])
    source = read_small(path, MAX_SOURCE)
    if source:
        require_content(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source, feature_version=(major, minor))
    except (SyntaxError, ValueError) as error:
        reason = f"is not valid Python {major}.{minor}: {getattr(error, 'msg', error)}"
        raise Damaged(path, reason, "Correct it.", getattr(error, "lineno", None)) from None
    except (RecursionError, MemoryError):
        raise Unread(path, "nests too deeply to parse") from None


def local_module(name: str, roots: Iterable[Path]) -> Path | None:
    """The file or folder that `import name` finds in one of `roots`."""
    for root in roots:
        base = root.joinpath(*name.split("."))
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if is_present(path):
                return path
        if is_folder(base):
            return base
        with suppress(OSError):
            if compiled := next(base.parent.glob(f"{base.name}.*so"), None):
                return compiled
    return None


def parse_with_local_modules(
    entry: Path,
    python: tuple[int, ...] = (),
    *,
    only_required: bool = False,
    roots: Sequence[Path] = (),
) -> dict[Path, ast.Module | ReadError]:
    """The entry file, and the files of the model that it imports, directly or not.

    `only_required` leaves out those that are imported in a function, a `try` or an `if`.
    """
    roots = roots or (entry.parent, entry.parent.parent)
    parsed: dict[Path, ast.Module | ReadError] = {}
    pending = [entry]
    while pending:
        if (path := pending.pop()) in parsed:
            continue
        if len(parsed) == MAX_MODULES:
            parsed[path] = Unread(path, f"is past the limit of {MAX_MODULES} modules a model")
            break
        try:
            parsed[path] = tree = parse_source(path, python)
        except ReadError as error:
            parsed[path] = error
            continue
        for node in tree.body if only_required else ast.walk(tree):
            level = node.level if isinstance(node, ast.ImportFrom) else 0
            where = path.parents[level - 1 : level] if level else roots
            found = (local_module(name, where) for name in imported_names(node))
            pending += [each for each in found if each and each.suffix == ".py"]
    return parsed


def top_modules(node: ast.AST) -> Iterator[str]:
    """Those that the node imports, if it is an absolute import."""
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0]


def required_imports(tree: ast.Module) -> Iterator[tuple[str, int]]:
    """Each top-level package that importing the file always imports, with its line."""
    for node in tree.body:
        yield from ((name, node.lineno) for name in top_modules(node))


def defines(tree: ast.AST, name: str) -> bool:
    """True where the code binds this name anywhere, or imports with a star."""
    for node in ast.walk(tree):
        assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        bound = getattr(node, "id" if assigned else "asname", None)
        if (bound or getattr(node, "name", None)) in (name, "*"):
            return True
    return False


def calls_of(tree: ast.Module, name: str) -> Iterator[ast.Call]:
    """Calls of a function or method with this name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and name == last_name(node.func):
            yield node


def called_models(tree: ast.Module) -> list[str]:
    """Names in `InferenceRequest(model_name=...)`: literals, or names assigned a literal."""
    literals: dict[str, list[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and (text := _literal(node.value)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                literals.setdefault(last_name(target), []).append(text)
    literals.pop("", None)
    names = []
    for call in calls_of(tree, "InferenceRequest"):
        for value in (each.value for each in call.keywords if each.arg == "model_name"):
            names += [text] if (text := _literal(value)) else literals.get(last_name(value), [])
    return names


def _literal(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def imported_names(node: ast.AST) -> list[str]:
    """What a statement may import: for `from a.b import c`, that is a, a.b and a.b.c."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) and node.module else []
    paths = [[*prefix, *(each.name.split(".") if each.name != "*" else ())] for each in node.names]
    return [".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)]
