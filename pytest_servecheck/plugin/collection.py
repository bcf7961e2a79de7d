"""Add the suite to whatever pytest collects: one test for each target, rule and case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from types import ModuleType

import pytest

from pytest_servecheck.core.room import no_room
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.suite import CheckFile, check_files
from pytest_servecheck.plugin import suite_fixtures
from pytest_servecheck.plugin.internals import without_autouse_fixtures
from pytest_servecheck.plugin.manifest import entries_of, write_manifest, write_selected
from pytest_servecheck.plugin.selection import Selection
from pytest_servecheck.plugin.sharding import keep_share
from pytest_servecheck.plugin.state import CHECK, Run, parameters_of, target_of
from pytest_servecheck.report.records import OUTPUTS, Selected
from pytest_servecheck.servers.base import Applicability
from pytest_servecheck.user_models.catalog import UserModel, has_models


class SuiteModule(pytest.Module):
    """A file of checks, for one target.

    Its path is made up. So node ids do not depend on where we are installed, and neither the
    user's import mode and naming patterns nor their conftest hooks apply to it.
    """

    file: CheckFile
    target: PlannedTarget
    selection: Selection
    was_collected = False

    def _getobj(self) -> ModuleType:
        # pytest reads the fixtures of one module object only once, so each target gets a copy.
        copy = ModuleType(self.file.module.__name__)
        vars(copy).update(vars(self.file.module))
        vars(copy).update({name: getattr(suite_fixtures, name) for name in suite_fixtures.__all__})
        return copy

    def istestfunction(self, obj: object, name: str) -> bool:
        rule = self.file.rules.get(name)
        if rule and self.target.kind.applicability(rule) is Applicability.FOREIGN:
            self.selection.pass_over(rule)
            return False
        return rule is not None

    def istestclass(self, obj: object, name: str) -> bool:
        return False

    def collect(self) -> Iterable[pytest.Item]:
        items, self.was_collected = [], True
        with without_autouse_fixtures():
            collected = list(super().collect())
        for item in collected:
            assert isinstance(item, pytest.Function)
            kind, rule = self.target.kind, self.file.rules[item.originalname]
            if kind.applicability(rule, parameters_of(item).get("client")) is Applicability.FOREIGN:
                continue
            if kind.applicability(rule) is Applicability.APPLIES:
                rule = replace(rule, source=kind.source_of(rule))
            check = Check(self.target, rule, item.callspec.id if hasattr(item, "callspec") else "")
            if rule.area == "model" and not _describe_model(item, check):
                continue
            if self.selection.keeps(check):
                item.stash[CHECK] = check
                items.append(item)
        return items


def _checks_of(items: Iterable[pytest.Item]) -> dict[tuple[PlannedTarget, str], pytest.Item]:
    """By target and selector."""
    checks = ((item.stash[CHECK], item) for item in items if CHECK in item.stash)
    return {(check.target, check.selector): item for check, item in checks}


def _draws_inputs(item: pytest.Item) -> bool:
    return CHECK in item.stash and "search" in getattr(item, "fixturenames", ())


def _describe_model(item: pytest.Function, check: Check) -> bool:
    """False for what pytest makes of an empty list of models."""
    given = parameters_of(item)
    if isinstance(model := given.get("model"), UserModel):
        # pytest's own id would escape a name with accents.
        check.model, check.case = model.name, model.label(given.get("version", ""))
        is_due = check.is_allowed and not model.settings.waiver(check.rule.id)
        check.must_answer = is_due and "version" in given
    return not given or bool(check.model)


def _note_checked_alone(items: Iterable[pytest.Item]) -> None:
    # One set for each target, which is whole once the loop has ended.
    checked: defaultdict[PlannedTarget, set[tuple[str, str]]] = defaultdict(set)
    for item in items:
        check = item.stash[CHECK]
        if check.must_answer:
            checked[check.target].add((check.model, parameters_of(item)["version"]))
        elif check.rule.area == "model" and not check.model:
            check.checked_alone = checked[check.target]


class Collection:
    def __init__(self, run: Run) -> None:
        """Raises BadInput for faulty checks that a server brings."""
        self._run = run
        self._files = {target: check_files(target.kind) for target in run.plan.targets}
        self._selection = Selection(run.plan.settings.only, run.plan.settings.rule)
        # The checks that were there before pytest's own options chose among them.
        self._offered: dict[tuple[PlannedTarget, str], pytest.Item] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result = [*report.result, *self._modules(collector)]
        elif isinstance(collector, SuiteModule) and report.passed and not collector.was_collected:
            # --lf passes over a file that it cannot find, whatever failed in it.
            report.result = list(collector.collect())
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "servecheck_target" in metafunc.fixturenames:
            targets = [target for target in self._run.plan.targets if not target.is_baseline]
            ids = [target.spec for target in targets]
            metafunc.parametrize(
                "servecheck_target", targets, ids=ids, indirect=True, scope="session"
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        self._offered = _checks_of(items)
        if complaint := self._selection.complaint():
            raise pytest.UsageError(f"servecheck: {complaint}")
        if self._run.replay is not None and not any(map(_draws_inputs, items)):
            raise pytest.UsageError(
                "servecheck: The selected rule draws no inputs, so it can replay none. "
                "Use the failure's Repeat line as it is."
            )
        yield
        if self._run.plan.is_gate and config.getoption("lf", False):
            self._complete_last_failed(config, items)
        self._refuse_one_sided(items)
        # Last, so that a plugin that shuffles tests cannot make us restart servers in between.
        order = {target: index for index, target in enumerate(self._run.plan.targets)}
        items.sort(key=lambda item: order[target] if (target := target_of(item)) else -1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        kept = _checks_of(session.items)
        _note_checked_alone(kept.values())
        dropped = self._offered.keys() - kept.keys()
        everywhere = {name for _, name in dropped} - {name for _, name in kept}
        # What a candidate was never offered is not deselected there, but gone from it.
        by_target: dict[str, set[str]] = {}
        for target, name in dropped:
            if name not in everywhere:
                by_target.setdefault(target.spec, set()).add(name)
        checks = (item.stash[CHECK] for item in kept.values())
        compared = {check.case for check in checks if check.rule.id == OUTPUTS}
        left_out = self._selection.cases_of(OUTPUTS) - compared
        selected = Selected(deselected=everywhere, deselected_on=by_target, left_out=left_out)
        try:
            write_selected(selected, self._run.folder)
            if self._run.shard:
                keep_share(session, entries_of(session.items), self._run)
            write_manifest(entries_of(session.items), self._run.folder)
        except OSError as error:
            lack = no_room(error, self._run.folder.path.parent)
            raise pytest.UsageError(f"servecheck: {lack}") from None

    def _complete_last_failed(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        """Take back what failed on another side, and what can block without failing a test."""
        if not items:
            return
        kept, targets = _checks_of(items), self._run.plan.targets
        due = {name for _, name in kept} | {
            name
            for (target, name), item in self._offered.items()
            if item.stash[CHECK].rule.id == OUTPUTS
            or (target.is_baseline and any((each, name) not in self._offered for each in targets))
        }
        back = [item for key, item in self._offered.items() if key[1] in due and key not in kept]
        items += back
        if terminal := config.pluginmanager.get_plugin("terminalreporter"):
            counted, taken = terminal.stats.get("deselected", []), set(back)
            counted[:] = [item for item in counted if item not in taken]

    def _refuse_one_sided(self, items: list[pytest.Item]) -> None:
        """Without the baseline's result, a regression would count as a new check."""
        kept = _checks_of(items)
        dropped = {name for target, name in self._offered.keys() - kept if target.is_baseline}
        if lone := sorted(dropped & {name for _, name in kept}):
            raise pytest.UsageError(
                f"servecheck: {lone[0]} is deselected on the baseline alone, and a gate needs "
                "both sides. Select by what both have, as --servecheck-rule does."
            )

    def _modules(self, session: pytest.Session) -> Iterator[SuiteModule]:
        for target, files in self._files.items():
            for file in files:
                if file.area == "model" and not has_models(target):
                    continue
                nodeid = f"servecheck/{target.spec.replace('::', ':')}/{file.name}"
                path = session.config.rootpath / nodeid
                module = SuiteModule.from_parent(session, path=path, nodeid=nodeid)
                module.file, module.target, module.selection = file, target, self._selection
                module.extra_keyword_matches.add(target.spec)
                module.add_marker("servecheck")
                module.add_marker(pytest.mark.filterwarnings("ignore"))
                yield module
