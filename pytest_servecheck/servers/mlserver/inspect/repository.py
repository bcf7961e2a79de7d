"""An MLServer repository: whether each model is found, imported and given its file."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.estimators import pickles_in
from pytest_servecheck.artifacts.files import deployed, is_folder, is_present, read_small
from pytest_servecheck.artifacts.python_source import (
    MAX_SOURCE,
    local_module,
    parse_source,
    parse_with_local_modules,
)
from pytest_servecheck.diagnosis.checks.pickles import check_estimator
from pytest_servecheck.diagnosis.subject import Findings, Subject, listed
from pytest_servecheck.servers.mlserver.entries import (
    MODEL_SETTINGS,
    MODULE,
    SERVER_SETTINGS,
    SKLEARN,
    SKLEARN_FILES,
    Entry,
    find_entries,
)
from pytest_servecheck.servers.mlserver.inspect.settings import (
    INVALID,
    PASSED_OVER,
    check_model_settings,
    check_server_settings,
)
from pytest_servecheck.servers.mlserver.inspect.traps import check_traps

_CODE = "model.python-code"
_IMPLEMENTATION_VARIABLE = "MLSERVER_MODEL_IMPLEMENTATION"


def check_repository(repository: Subject) -> Findings:
    entries = find_entries(repository.folder)
    if is_present(file := repository.folder / SERVER_SETTINGS):
        findings = repository.guarded(
            check_server_settings(repository, file), "model.config-syntax"
        )
        yield from (replace(each, model=None) for each in findings)
    for entry in entries:
        findings = repository.guarded(_check_entry(repository, entry))
        yield from (replace(each, model=entry.name) for each in findings)
    yield from _check_strays(repository, entries)
    yield from _check_names(repository, entries)
    yield from repository.guarded(_check_modules(repository, entries))


def _check_entry(model: Subject, entry: Entry) -> Findings:
    if entry.fault:
        finding = model.fault(entry.fault, "model.config-syntax")
        is_error = finding.severity == "error"
        yield replace(finding, cause=f"{finding.cause} {PASSED_OVER}") if is_error else finding
        return
    yield from check_model_settings(model, entry)
    yield from model.guarded(_check_implementation(model, entry), _CODE)
    artifact = entry.artifact
    # A custom runtime may mean anything by its uri.
    if artifact is None or not entry.package.startswith("mlserver_") or _module(model, entry):
        return
    if not is_present(artifact):
        yield model.error(
            "model.layout",
            f"parameters.uri names {model.show(artifact)}, which does not exist.",
            f"{model.show(entry.folder)} holds {_contents(entry.folder)}.",
            f"Give the path from the folder of {MODEL_SETTINGS}.",
        )
    elif entry.package == SKLEARN and is_folder(artifact):
        others = [each.name for each in pickles_in(artifact)]
        yield model.error(
            "model.layout",
            f"In a folder, the scikit-learn runtime looks only for {listed(SKLEARN_FILES)}.",
            f"{model.show(artifact)} holds {_contents(artifact)}.",
            f"Name {others[0]} in parameters.uri." if others else "Put the model's file there.",
        )
    elif entry.package == SKLEARN:
        yield from check_estimator(model, artifact)


def _check_implementation(model: Subject, entry: Entry) -> Findings:
    shown = model.show(entry.file)
    module, _, name = entry.implementation.rpartition(".")
    if "implementation" not in entry.settings:
        if _IMPLEMENTATION_VARIABLE not in model.setup.variables:
            fix = f'Add one, such as "{SKLEARN}.SKLearnModel", or set {_IMPLEMENTATION_VARIABLE}.'
            yield model.error(
                INVALID, f"{shown} names no implementation. {PASSED_OVER}", shown, fix
            )
    elif not (MODULE.fullmatch(module) and name.isidentifier()):
        cause = f"The implementation {entry.settings['implementation']!r} is no MODULE.CLASS."
        yield model.error(INVALID, cause, shown, 'For models.py, write "models.CLASS".')
    elif (file := _module(model, entry)) and file.suffix == ".py":
        tree = parse_source(file)
        if not {name, "*", "__getattr__"} & _names_in(tree):
            classes = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
            yield model.error(
                _CODE,
                f"{model.show(file)} has no {name}, which is named as the implementation.",
                f"Its classes are {listed(classes)}.",
                f"Correct the name in {MODEL_SETTINGS}.",
            )
        yield from check_traps(model, entry, file)
    elif not file and not entry.package.startswith("mlserver"):
        yield model.warning(
            "model.missing-import",
            f"The module {module} is not among the model's files, so the server must have it.",
            f"{model.show(entry.folder)} holds {_contents(entry.folder)}.",
            "Correct the implementation's name, or install its package in the server.",
        )


def _check_strays(repository: Subject, entries: Sequence[Entry]) -> Findings:
    """A folder that is meant to be a model, and that MLServer does not take for one."""
    root = repository.folder
    for folder in [root, *filter(is_folder, deployed(root))]:
        if any(entry.file.is_relative_to(folder) for entry in entries):
            continue
        names = [each.name for each in deployed(folder)]
        near = [
            name for name in names if name.lower().replace("_", "-").startswith("model-setting")
        ]
        if near or (not entries and folder == root):
            yield replace(repository, folder=folder).error(
                "model.layout",
                f"{folder.name} has no {MODEL_SETTINGS}, so MLServer finds no model in it.",
                f"It holds {listed(names)}.",
                f"Rename {near[0]}." if near else "Add one, with a name and an implementation.",
            )


def _check_names(repository: Subject, entries: Sequence[Entry]) -> Findings:
    files = defaultdict(list)
    for entry in (entry for entry in entries if not entry.fault):
        files[entry.name, entry.version].append(repository.show(entry.file))
    for (name, _), same in files.items():
        if len(same) > 1:
            finding = repository.error(
                "model.version-folder",
                f"{len(same)} files give this name and the same version, so only one is served. "
                "MLServer does not take a version from a folder's name.",
                listed(same),
                "Give each its own name, or its own parameters.version.",
            )
            yield replace(finding, model=name)


def _check_modules(repository: Subject, entries: Sequence[Entry]) -> Findings:
    """All models share one worker, in which a module's name stands for one module."""
    sources: defaultdict[str, dict[bytes, Path]] = defaultdict(dict)
    for entry in entries:
        if (file := _module(repository, entry)) and file.suffix == ".py":
            sources[entry.package].setdefault(read_small(file, MAX_SOURCE), file)
            for helper in parse_with_local_modules(file):
                if helper != file and helper.parent == entry.folder:
                    sources[helper.stem].setdefault(read_small(helper, MAX_SOURCE), helper)
    for package, files in sources.items():
        if len(files) > 1:
            finding = repository.warning(
                _CODE,
                f"Several models have a module called {package}, with different code. They share "
                "one Python, so all of them get the functions and constants of one.",
                listed(map(repository.show, files.values())),
                "Give each module a name of its own.",
            )
            yield replace(finding, model=None)


def _module(model: Subject, entry: Entry) -> Path | None:
    """MLServer looks in the model's folder, and at the top of the repository."""
    module = entry.implementation.rpartition(".")[0]
    if not MODULE.fullmatch(module):
        return None
    # The folder under inspection may be one model of a repository.
    above = [each for each in entry.folder.parents if each.is_relative_to(model.folder.parent)]
    return local_module(module, [entry.folder, *above])


def _names_in(tree: ast.Module) -> set[str]:
    """Every name that the file could define."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _contents(folder: Path) -> str:
    return listed(each.name for each in deployed(folder))
