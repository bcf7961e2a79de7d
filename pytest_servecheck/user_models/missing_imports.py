"""Find the modules that a model's load will miss, before a server is started for it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_servecheck.artifacts.imports import GPU_MODULES, package_with
from pytest_servecheck.artifacts.load_imports import Import, certain_imports
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.misplaced import module_near, shown
from pytest_servecheck.environments.modules import absent_modules
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.user_models.catalog import UserModel

_SEARCH_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PATH")


def missing_imports(
    target: PlannedTarget, model: UserModel, find_python: Callable[[], Path | None]
) -> list[Finding]:
    """Only where we install the server's packages. Whatever is in doubt is left to the load."""
    if not model.folder or target.how != "local" or target.binary:
        return []
    if not target.settings.env.keys().isdisjoint(_SEARCH_VARIABLES):
        return []
    codes = target.kind.code_at_load(target, model.name, model.folder)
    imports = [each for code in codes for each in certain_imports(code)]
    needed = [each for each in imports if not each.is_optional]
    if not needed or (python := find_python()) is None:
        return []
    own = {name for each in imports for name in each.through}
    absent = absent_modules(python, [(each.module, each.is_optional) for each in imports], own)
    missing: dict[str, Import] = {}
    for each in needed:
        if each.top in absent and absent.issuperset(each.through):
            missing.setdefault(each.top, each)
    # The load says more of these: that a GPU is needed, or where the user's own file belongs.
    if any(name in GPU_MODULES or module_near(name, model.folder) for name in missing):
        return []
    return [_finding(model.name, model.folder, list(missing.values()))] if missing else []


def _finding(name: str, folder: Path, missing: Sequence[Import]) -> Finding:
    modules = [each.top for each in missing]
    known = list(filter(None, map(package_with, modules)))
    unknown = [each for each in modules if not package_with(each)]
    wanted = [*map(json.dumps, known), *(f"the package that provides {each}" for each in unknown)]
    places = (
        (shown(each.file, folder) if each.file.is_relative_to(folder.parent) else each.file, each)
        for each in missing
    )
    return Finding(
        "model.missing-import",
        "error",
        name,
        f"The model imports {', '.join(modules)}, which the server's Python does not have.",
        "\n".join(f"{file}:{each.line} imports {each.top}" for file, each in places),
        f"Add {' and '.join(wanted)} to the 'requirements' setting, or to a file that it names.",
    )
