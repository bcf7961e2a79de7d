"""What the string constants of a model's Python show: words that it knows, and its refusals."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.python_source import parse_source
from pytest_servecheck.core.masking import mask

_MOST_FILES, _MOST_WORDS = 40, 12
_WORD = re.compile(r"[^\W\d_][\w -]{0,23}")
_ERROR = re.compile(r"Error$|Exception$|Invalid")
# Less than this could stand in any message.
_LEAST_MESSAGE = 6


def known_words(folders: Iterable[Path], but: Collection[str]) -> tuple[str, ...]:
    """Those that the code compares with or keeps in a table, such as the names of categories."""
    found = (
        each.value
        for tree in _trees(folders)
        for node in ast.walk(tree)
        for each in _choices(node)
        if isinstance(each, ast.Constant) and isinstance(each.value, str | bytes)
    )
    texts = (each if isinstance(each, str) else each.decode(errors="replace") for each in found)
    words = (each for each in texts if _WORD.fullmatch(each) and each == mask(each))
    return tuple(dict.fromkeys(each for each in words if each not in but))[:_MOST_WORDS]


def is_own_message(said: str, folders: Iterable[Path]) -> bool:
    """Whether the error has words with which the code turns a request down on purpose."""
    return _has_words_of(said, (node for tree in _trees(folders) for node in _refusals(tree)))


def is_own_test(said: str, folders: Iterable[Path]) -> bool:
    """As that, where the code tests more than its own state before it turns the request down."""
    tests = (node for tree in _trees(folders) for node in ast.walk(tree) if _tests_a_value(node))
    return _has_words_of(said, (each for node in tests for each in _refusals(node)))


def _tests_a_value(node: ast.AST) -> bool:
    if not isinstance(node, ast.If | ast.Assert):
        return isinstance(node, ast.ExceptHandler)
    names = {each.id for each in ast.walk(node.test) if isinstance(each, ast.Name)}
    return bool(names - {"self", "os", "hasattr", "getattr", "len", "requests"})


def _has_words_of(said: str, refusals: Iterable[ast.AST]) -> bool:
    return any(
        isinstance(each, ast.Constant)
        and isinstance(each.value, str)
        and len(text := each.value.partition("{")[0].partition("%")[0].strip()) >= _LEAST_MESSAGE
        and text in said
        for node in refusals
        for each in ast.walk(node)
    )


def _trees(folders: Iterable[Path]) -> Iterator[ast.Module]:
    for folder in folders:
        files = [*sorted(folder.glob("*.py")), *sorted(folder.glob("*/*.py"))]
        for file in islice(files, _MOST_FILES):
            with suppress(ReadError, OSError):
                yield parse_source(file)


def _choices(node: ast.AST) -> list[ast.expr | None]:
    if isinstance(node, ast.Dict):
        return node.keys
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [*node.elts]
    if isinstance(node, ast.MatchValue):
        return [node.value]
    return [node.left, *node.comparators] if isinstance(node, ast.Compare) else []


def _refusals(node: ast.AST) -> Iterator[ast.AST]:
    """Not within a handler of every exception, which passes on what it did not expect."""
    if isinstance(node, ast.ExceptHandler) and (
        node.type is None or ast.unparse(node.type) in ("Exception", "BaseException")
    ):
        return
    if isinstance(node, ast.Assert):
        yield from filter(None, [node.msg])
    elif isinstance(node, ast.Raise) or (
        isinstance(node, ast.Call) and _ERROR.search(ast.unparse(node.func))
    ):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _refusals(child)
