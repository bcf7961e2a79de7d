"""Add the suite to whatever pytest collects: one test for each target, rule and case."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import pytest

from pytest_servecheck.core.target import Target
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.suite import check_modules, rule_of
from pytest_servecheck.plugin import suite_fixtures
from pytest_servecheck.plugin.imports import plain_imports
from pytest_servecheck.plugin.manifest import write_deselected, write_manifest
from pytest_servecheck.plugin.selection import Selection
from pytest_servecheck.plugin.state import CHECK, Run, target_of
from pytest_servecheck.servers.base import server_kind
from pytest_servecheck.user_models.catalog import UserModel, has_models


class SuiteModule(pytest.Module):
    """A file of checks, for one target.

    Its path is made up. So node ids do not depend on where we are installed, and neither the
    user's import mode and naming patterns nor their conftest hooks apply to it.
    """

    checks: ModuleType
    target: Target
    selection: Selection

    def _getobj(self) -> ModuleType:
        # pytest reads the fixtures of one module object only once, so each target gets a copy.
        copy = ModuleType(self.checks.__name__)
        vars(copy).update(vars(self.checks))
        vars(copy).update({name: getattr(suite_fixtures, name) for name in suite_fixtures.__all__})
        return copy

    def istestfunction(self, obj: object, name: str) -> bool:
        rule = rule_of(obj)
        if rule and server_kind(self.target.server).own_form_of(rule) is None:
            self.selection.pass_over(rule)
            return False
        return rule is not None

    def istestclass(self, obj: object, name: str) -> bool:
        return False

    def collect(self) -> Iterable[pytest.Item]:
        items = []
        with _without_autouse_fixtures(self.session):
            collected = list(super().collect())
        for item in collected:
            assert isinstance(item, pytest.Function)
            declared = rule_of(item.function)
            rule = declared and server_kind(self.target.server).own_form_of(declared)
            assert rule
            if not self._has_transport_of(item):
                continue
            check = Check(self.target, rule, item.callspec.id if hasattr(item, "callspec") else "")
            if rule.area == "model" and not _describe_model(item, check):
                continue
            if self.selection.keeps(check):
                item.stash[CHECK] = check
                items.append(item)
        return items

    def _has_transport_of(self, item: pytest.Function) -> bool:
        transport = item.callspec.params.get("client") if hasattr(item, "callspec") else None
        return transport is None or transport in server_kind(self.target.server).transports


def _sides_and_selectors(items: Iterable[pytest.Item]) -> set[tuple[bool, str]]:
    checks = (item.stash[CHECK] for item in items if CHECK in item.stash)
    return {(check.target.is_baseline, check.selector) for check in checks}


def _draws_inputs(item: pytest.Item) -> bool:
    return CHECK in item.stash and "search" in getattr(item, "fixturenames", ())


@contextmanager
def _without_autouse_fixtures(session: pytest.Session) -> Iterator[None]:
    """The user's are for their own tests: one may need a database, block sockets or add cases.

    pytest has no public way to opt out of them.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session._fixturemanager, "_getautousenames", lambda node: (), raising=False)
        yield


def _describe_model(item: pytest.Function, check: Check) -> bool:
    """False for what pytest makes of an empty list of models."""
    given: dict[str, Any] = item.callspec.params if hasattr(item, "callspec") else {}
    if isinstance(model := given.get("model"), UserModel):
        # pytest's own id would escape a name with accents.
        check.model, check.case = model.name, model.label(given.get("version", ""))
        is_due = check.is_allowed and not model.settings.waiver(check.rule.id)
        check.must_answer = is_due and "version" in given
    return not given or bool(check.model)


class Collection:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._selection = Selection(run.plan.settings.only, run.plan.settings.rule)
        # The checks that were there before pytest's own options chose among them.
        self._offered: set[tuple[bool, str]] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result = [*report.result, *self._modules(collector)]
        return report

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "servecheck_target" in metafunc.fixturenames:
            targets = [target for target in self._run.plan.targets if not target.is_baseline]
            ids = [target.spec for target in targets]
            metafunc.parametrize(
                "servecheck_target", targets, ids=ids, indirect=True, scope="session"
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        self._offered = _sides_and_selectors(items)
        if complaint := self._selection.complaint():
            raise pytest.UsageError(f"servecheck: {complaint}")
        if self._run.replay is not None and not any(map(_draws_inputs, items)):
            raise pytest.UsageError(
                "servecheck: The selected rule draws no inputs, so it can replay none. "
                "Use the failure's Repeat line as it is."
            )
        yield
        self._refuse_one_sided(_sides_and_selectors(items))
        # Last, so that a plugin that shuffles tests cannot make us restart servers in between.
        order = {target: index for index, target in enumerate(self._run.plan.targets)}
        items.sort(key=lambda item: order[target] if (target := target_of(item)) else -1)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        kept = _sides_and_selectors(session.items)
        # What only the baseline was ever offered is not deselected, but gone from the candidate.
        dropped = {name for _, name in self._offered - kept if (False, name) not in kept}
        write_deselected(dropped, self._run.folder)
        write_manifest(session.items, self._run.folder)

    def _refuse_one_sided(self, kept: set[tuple[bool, str]]) -> None:
        """Without the baseline's result, a regression would count as a new check."""
        dropped = (name for is_baseline, name in self._offered - kept if is_baseline)
        if lone := sorted(name for name in dropped if (False, name) in kept):
            raise pytest.UsageError(
                f"servecheck: {lone[0]} is deselected on the baseline alone, and a gate needs "
                "both sides. Select by what both have, as --servecheck-rule does."
            )

    def _modules(self, session: pytest.Session) -> Iterator[SuiteModule]:
        with plain_imports(session.config):
            modules = list(check_modules())
        for target in self._run.plan.targets:
            for name, checks in modules:
                is_users = name.partition("_")[0] == "model"
                if is_users and not has_models(target):
                    continue
                # Those run model by model, and pytest starts a line for each change of file.
                file = "model" if is_users else name
                nodeid = f"servecheck/{target.spec.replace('::', ':')}/{file}"
                path = session.config.rootpath / nodeid
                module = SuiteModule.from_parent(session, path=path, nodeid=nodeid)
                module.checks, module.target, module.selection = checks, target, self._selection
                module.extra_keyword_matches.add(target.spec)
                module.add_marker("servecheck")
                module.add_marker(pytest.mark.filterwarnings("ignore"))
                yield module
