"""The area `model`: a check for each of the user's models, run model by model."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_servecheck.core.errors import BadInput, ServecheckError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Waived
from pytest_servecheck.core.rule import area_of
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.suite import all_rules, rule_of
from pytest_servecheck.plugin.collection import SuiteModule
from pytest_servecheck.plugin.reruns import is_rerun
from pytest_servecheck.plugin.state import (
    BY_REQUEST,
    CHECK,
    IS_PRIVATE,
    LIVE_BASELINE,
    MODEL_RUNS,
    TEXT_RUN,
    Run,
    parameters_of,
)
from pytest_servecheck.report.records import OUTPUTS
from pytest_servecheck.user_models.catalog import (
    Catalog,
    UserModel,
    has_models,
    read_catalog,
    refuse_stray_settings,
    version_order,
)
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.speed import LiveBaseline

_AREA = "model"


class Models:
    def __init__(self, run: Run, pool: Pool, config: pytest.Config) -> None:
        """Raises BadInput, so that a mistyped folder or table stops the run before it starts."""
        self._run, self._pool = run, pool
        targets = [target for target in run.plan.targets if has_models(target)]
        _refuse_selection_without_models(run, targets)
        self._folders = [folder.resolve() for folder in _folders(run)]
        _keep_writes_out(self._folders, run, config)
        self._catalogs = {target: self._read(target) for target in targets}
        if not any(catalog.fault for catalog in self._catalogs.values()):
            kinds = {target.kind for target in targets}
            rules = [rule.id for rule in all_rules(*kinds) if rule.area == _AREA] if kinds else []
            refuse_stray_settings(self._catalogs.values(), rules)
        self._model_runs: ModelRuns | None = None

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if _is_within(collection_path, self._folders) else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        module, rule = metafunc.definition.getparent(SuiteModule), rule_of(metafunc.function)
        if not (module and rule and rule.area == _AREA and "model" in metafunc.fixturenames):
            return
        models = self._catalogs[module.target].checked
        if "version" in metafunc.fixturenames:
            # What a caller gets by default is compared too, whichever version that is.
            default = ("",) if rule.id == OUTPUTS else ()
            pairs = [
                (model, version)
                for model in models
                for version in dict.fromkeys((*model.versions, *default))
            ]
            ids = [model.label(version) for model, version in pairs]
            metafunc.parametrize(("model", "version"), pairs, ids=ids)
        else:
            metafunc.parametrize("model", models, ids=[model.name for model in models])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        collected = {item: number for number, item in enumerate(items)}
        yield
        places = {
            (target, model.name): number
            for target, catalog in self._catalogs.items()
            for number, model in enumerate(catalog.checked)
        }

        def order(item: pytest.Item) -> tuple[object, ...]:
            check, version = item.stash[CHECK], parameters_of(item).get("version")
            return (
                self._run.plan.targets.index(check.target),
                places.get((check.target, check.model), len(places)),
                # The model as a whole, each version, and the default.
                (version is not None, version == "", version_order(version or "")),
                collected.get(item, 0),
            )

        # They keep the slots that they have among other tests, whatever shuffled those.
        slots = [number for number, item in enumerate(items) if _model_check(item)]
        for slot, item in zip(slots, sorted((items[n] for n in slots), key=order), strict=True):
            items[slot] = item

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not (check := _model_check(item)):
            return
        catalog = self._catalogs[check.target]
        if self._model_runs is None or self._model_runs.catalog is not catalog:
            self._model_runs = ModelRuns(
                catalog, self._pool, self._run.folder.path / "scratch" / "answers"
            )
        item.config.stash[MODEL_RUNS] = self._model_runs
        old = self._catalogs.get(self._run.plan.targets[0])
        if old and old.target.is_baseline and old is not catalog:
            limits = self._run.plan.settings.max_ratio
            item.stash[LIVE_BASELINE] = LiveBaseline(old, self._pool, limits)
        model: UserModel | None = parameters_of(item).get("model")
        about = [model] if model else catalog.checked
        item.stash[IS_PRIVATE] = any(each.settings.private for each in about)
        self._model_runs.begin_check(check.rule.id, model, is_rerun=is_rerun(item))
        if model and (reason := model.settings.waiver(check.rule.id)):
            raise Waived(f"Waived for {model.name}: {reason}")

    # Outside the wrapper that finds a dead server, so that it sees that failure too.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        # `text_models.py` looks after the checks of text models.
        check = None if TEXT_RUN in item.stash else _model_check(item)
        parameters = parameters_of(item)
        try:
            yield
        except CheckFailed as failure:
            if not (check and self._model_runs and "model" in parameters):
                raise
            model, version = parameters["model"], parameters.get("version", "")
            # It is kept even if the failure is put down to an earlier one, which must not hide it.
            check.extent = failure.extent
            raise self._model_runs.settle(check.rule.id, model, version, failure) from None
        finally:
            if check and self._model_runs:
                check.answered = sorted(self._model_runs.answered)
                host, model = self._model_runs.host, parameters.get("model")
                about = [model] if model else self._model_runs.catalog.checked
                check.moved_to_cpu = host.moved_to_cpu(*about)
                item.stash[BY_REQUEST] = found = self._model_runs.by_request
                check.repeat_options = found.repeat_options if found else check.repeat_options
                tally = host.tally
                check.requests, check.new_answers = dict(tally.requests), tally.new_answers

    def _read(self, target: PlannedTarget) -> Catalog:
        if not isinstance(target.settings.model_repository, str):
            return read_catalog(target)
        # Only a server can list it. The first process to ask does so for all.
        listed = self._run.folder.once(
            f"models of {target.spec}", lambda: json.dumps(self._list_remote(target))
        )
        names, fault = json.loads(listed)
        return replace(read_catalog(target, names), fault=fault)

    def _list_remote(self, target: PlannedTarget) -> tuple[list[str], str]:
        remote = str(target.settings.model_repository)
        try:
            options = StartOptions(release_defaults=True, remote_repository=remote)
            names = {entry.name for entry in self._pool.kept(target, remote, options).index()}
        except ServecheckError as error:
            return [], f"{error}\n{last_lines(error.evidence, 6)}"
        except (CheckFailed, NotRun) as error:
            return [], str(error)
        finally:
            self._pool.release()
        return sorted(names), "" if names else "The server finds no model there."


def _model_check(item: pytest.Item) -> Check | None:
    check = item.stash.get(CHECK, None)
    return check if check and check.rule.area == _AREA else None


def _folders(run: Run) -> Iterator[Path]:
    """Those of targets that this run leaves out too: they hold no tests either."""
    settings = run.plan.settings
    for table in (settings, *settings.targets.values(), *(t.settings for t in run.plan.targets)):
        if isinstance(table.model_repository, Path):
            yield table.model_repository


def _is_within(path: Path, folders: list[Path]) -> bool:
    return bool(folders) and any(map(Path(os.path.realpath(path)).is_relative_to, folders))


def _keep_writes_out(folders: list[Path], run: Run, config: pytest.Config) -> None:
    if (report := run.plan.settings.report) and _is_within(report, folders):
        raise BadInput(f"The report folder {report} is among the models.", "Name one outside them.")
    # pytest may take the option's value for a test path, and so for the root that holds its cache.
    cache: Any = getattr(config, "cache", None)
    if cache and _is_within(cache._cachedir, folders):
        cache._cachedir = run.folder.path / "pytest-cache"


def _refuse_selection_without_models(run: Run, targets: list[PlannedTarget]) -> None:
    settings = run.plan.settings
    if targets:
        return
    fix = 'Pass --servecheck-models=DIR, or set model-repository = "DIR" in [tool.servecheck].'
    if _AREA in (*settings.only, *map(area_of, settings.rule)):
        raise BadInput("The area 'model' checks your own models, and none are named.", fix)
