"""The imports that a model's load is certain to reach. Whatever is in doubt is left out."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pytest_servecheck.artifacts.imports import package_with
from pytest_servecheck.artifacts.python_source import (
    defines,
    imported_names,
    local_module,
    parse_with_local_modules,
    top_modules,
)

# With any of these, the code may bring a module that is not there yet.
_CHANGES_THE_SEARCH = re.compile(
    r"\bsys\.(path|modules|meta_path)|from (sys|site|subprocess) import|import sys as|\bsite\."
    r"|\b(pip3?|importlib|runpy|imp|__import__|__path__|builtins)\b|subprocess\.|os\.(system|popen)"
    r"|(?<![.\w])(exec|eval)\(|extractall|unpack_archive|symlink|\bshutil\."
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class ModelCode:
    """A file that a server imports when it loads a model."""

    file: Path
    # The model's folders in which that server looks for modules.
    roots: tuple[Path, ...]
    # The class that it then makes, and the methods that it calls.
    runtime: str = ""
    methods: tuple[str, ...] = ()
    # The modules that the server itself supplies.
    supplied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Import:
    module: str
    file: Path
    line: int
    # The model's own modules that lead here. An installed one of that name may be taken instead.
    through: tuple[str, ...]
    # Such a one counts only because, if it is there, it may make later ones available.
    is_optional: bool = False

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]


def certain_imports(code: ModelCode) -> list[Import]:
    """Those of modules that are not the model's own, in the order in which they run."""
    above = takewhile(lambda folder: folder not in code.roots, code.file.parents)
    packages = [file for folder in above if (file := folder / "__init__.py").is_file()]
    trees: dict[Path, ast.Module] = {}
    for entry in (code.file, *packages):
        for path, tree in parse_with_local_modules(entry, roots=code.roots).items():
            if not isinstance(tree, ast.Module) or _may_bring_modules(tree):
                return []
            trees[path] = tree
    body = [*trees[code.file].body, *_run_at_load(trees[code.file], code)]
    steps = _Walk(code, trees).through(body, code.file, ())
    return list(filter(None, takewhile(bool, steps)))


def _may_bring_modules(tree: ast.Module) -> bool:
    try:
        return bool(_CHANGES_THE_SEARCH.search(ast.unparse(tree)))
    except RecursionError:
        return True


def _run_at_load(tree: ast.Module, code: ModelCode) -> Iterator[ast.stmt]:
    """A decorator may catch an error, and a `return` may come before the import."""
    named = [e for e in ast.walk(tree) if isinstance(e, ast.ClassDef) and e.name == code.runtime]
    if len(named) != 1 or named[0] not in tree.body or named[0].decorator_list:
        return
    methods = {
        each.name: each
        for each in named[0].body
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    for method in filter(None, map(methods.get, code.methods)):
        if not method.decorator_list:
            yield from takewhile(lambda each: not _returns(each), method.body)


def _returns(statement: ast.stmt) -> bool:
    return any(isinstance(each, ast.Return | ast.Yield) for each in ast.walk(statement))


class _Walk:
    def __init__(self, code: ModelCode, trees: dict[Path, ast.Module]) -> None:
        self._code, self._trees, self._seen = code, trees, {code.file}
        # The names from packages of which nothing is known. A call of one may change the search.
        self._strangers: set[str] = set()

    def through(
        self, body: Sequence[ast.stmt], file: Path, via: tuple[str, ...]
    ) -> Iterator[Import | None]:
        """None stands where nothing further is certain."""
        for statement in body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                yield from self._imported_by(statement, file, via)
            elif not isinstance(statement, _DEFINITIONS):
                for node in ast.walk(statement):
                    if isinstance(node, ast.Import | ast.ImportFrom):
                        self._note_strangers(node)
                    for name in top_modules(node):
                        yield Import(name, file, statement.lineno, via, is_optional=True)
                calls = (each.func for each in ast.walk(statement) if isinstance(each, ast.Call))
                names = (getattr(node, "id", "") for each in calls for node in ast.walk(each))
                if not self._strangers.isdisjoint(names):
                    yield None

    def _imported_by(
        self, node: ast.Import | ast.ImportFrom, file: Path, via: tuple[str, ...]
    ) -> Iterator[Import | None]:
        self._note_strangers(node)
        level = node.level if isinstance(node, ast.ImportFrom) else 0
        roots = file.parents[level - 1 : level] if level else self._code.roots
        members = [each.name for each in node.names] if isinstance(node, ast.ImportFrom) else []
        for name in imported_names(node):
            top, (parent, _, last) = name.partition(".")[0], name.rpartition(".")
            if top in self._code.supplied:
                continue
            if not (level or local_module(top, roots)):
                yield Import(name, file, node.lineno, via)
            elif (own := local_module(name, roots)) and own.suffix == ".so":
                yield None
            elif own and own in self._trees and own not in self._seen:
                # A package may have a member of that name, and then the file is never read.
                package = local_module(parent or "__init__", roots) if last in members else None
                if not (package and package in self._trees and self._binds(package, last, file)):
                    self._seen.add(own)
                    inner = via if level else (*via, top)
                    yield from self.through(self._trees[own].body, own, inner)

    def _binds(self, package: Path, name: str, importer: Path) -> bool:
        return package != importer and defines(self._trees[package], name)

    def _note_strangers(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            top = (getattr(node, "module", None) or alias.name).partition(".")[0]
            is_known = top in (*sys.stdlib_module_names, *self._code.supplied) or package_with(top)
            if not (is_known or local_module(top, self._code.roots)):
                self._strangers.add(alias.asname or alias.name.partition(".")[0])
