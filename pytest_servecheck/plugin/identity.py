"""Tell whether two machines run the same thing, wherever each keeps its checkout."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files, is_clutter, sha256_of, walk
from pytest_servecheck.core.masking import mask
from pytest_servecheck.core.model_settings import ModelSettings, without_function
from pytest_servecheck.core.settings import TargetSettings
from pytest_servecheck.harness.plan import Plan
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.report.reading import report_file
from pytest_servecheck.report.shard_records import Identity
from pytest_servecheck.user_models.catalog import has_models, read_catalog, with_dependencies
from pytest_servecheck.user_models.samples.sources import matches_of

# Settings that fit a run to its machine, or that another part of the identity stands for.
_LEFT_OUT = {"report", "lanes", "gpus", "baseline", "baseline_models", "target"}


def identity_of(run: Run, here: Path) -> Identity:
    """It reads every model and sample, so one process does that for its machine."""
    home = run.plan.settings_file.parent if run.plan.settings_file else here
    text = run.folder.once(f"identity {here}", lambda: json.dumps(_identity(run, home)))
    return dict(json.loads(text))


def stored_baseline_of(plan: Plan) -> Identity:
    """Only the controller has it."""
    if not plan.stored_baseline:
        return {}
    path, chosen = plan.stored_baseline
    return {"baseline": digest_of([sha256_of(report_file(path)), chosen])}


def digest_of(value: object) -> str:
    return sha256_of(json.dumps(value, sort_keys=True).encode())[:16]


def _identity(run: Run, home: Path) -> Identity:
    plan, hashes = run.plan, _Hashes()
    # Not the commit itself: a branch may move on between two shards, and change nothing of ours.
    committed = run.checkout.files.values() if run.checkout else ()
    models, samples = {}, {}
    for number, target in enumerate(filter(has_models, plan.targets)):
        catalog = read_catalog(target)
        for model in with_dependencies((each.name for each in catalog.checked), catalog.known):
            models[f"{number} {model.name}"] = hashes.of(model.files) if model.folder else {}
        for name, settings in target.settings.models.items():
            samples[f"{number} {name}"] = [hashes.of({".": f}) for f in _files_of(settings)]
    parts = {
        "version of servecheck": version("pytest-servecheck"),
        "targets": [_portable(target.runs, home) for target in plan.targets],
        "settings": _portable(plan.settings, home),
        "baseline's settings": [hashes.of({".": Path(file)}) for file in committed],
        "models": models,
        "samples": samples,
    }
    return {part: digest_of(value) for part, value in parts.items()}


class _Hashes:
    """Both sides of a gate often have the same files, which are then read once."""

    def __init__(self) -> None:
        self._known: dict[Path | bytes, str] = {}

    def of(self, files: Files) -> dict[str, str]:
        found = {}
        try:
            for name, content in walk(files):
                if content is not None and not any(map(is_clutter, Path(name).parts)):
                    if content not in self._known:
                        self._known[content] = sha256_of(content)
                    found[name] = self._known[content]
        except (BadInput, OSError):
            # A check of the model says why its files cannot be read.
            return {}
        return found


def _files_of(settings: ModelSettings) -> Iterator[Path]:
    """Its samples, and the code or model that judges its answers."""
    for sample in settings.samples:
        yield from (match for file in sample.files() for match in matches_of(file))
    comparisons = [settings.compare, *(each.compare for each in settings.outputs.values())]
    for named in (settings.reference, *(each.function for each in comparisons if each)):
        if named:
            yield Path(without_function(named))


def _portable(value: object, home: Path) -> object:
    """Plain data, with no secret and no path that names the checkout."""
    if isinstance(value, TargetSettings):
        # A folder of models counts by its files.
        has_folder = isinstance(value.model_repository, Path)
        left_out = {*_LEFT_OUT, *["model_repository"] * has_folder}
        return {key: _portable(each, home) for key, each in value if key not in left_out}
    if isinstance(value, BaseModel):
        return _portable(dict(value), home)
    if isinstance(value, Mapping):
        return {key: _portable(each, home) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_portable(each, home) for each in value]
    return mask(str(value).replace(f"{home}{os.sep}", ""))
