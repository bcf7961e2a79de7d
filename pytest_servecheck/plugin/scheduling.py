"""Hand groups of tests to xdist's workers. Its default would start every target on each."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_servecheck.plugin.controller import Controller
from pytest_servecheck.plugin.manifest import read_manifest
from pytest_servecheck.plugin.splitting import Group, file_of, worker_groups
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.plugin.worker import WORKER


def own_items(item: pytest.Item) -> list[pytest.Item]:
    """`item`, which is running, and those that this process is sure to run after it, in order."""
    items: list[pytest.Item] = item.session.items
    if worker := item.config.stash.get(WORKER, None):
        group = worker.group_of(item.nodeid)
        items = [each for each in items if each.nodeid in group]
    return items[items.index(item) :]


class Scheduling:
    def __init__(self, run: Run, controller: Controller) -> None:
        self._run, self._controller = run, controller

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if config.getoption("dist") == "each":
            raise pytest.UsageError("servecheck: --dist=each would repeat every check. Use -n N.")
        return TargetScheduler(config, log, self._run, self._controller)


class TargetScheduler(LoadScopeScheduling):  # type: ignore[misc]
    assigned_work: dict[Any, dict[str, dict[str, bool]]]

    def __init__(self, config: pytest.Config, log: Any, run: Run, controller: Controller) -> None:
        super().__init__(config, log)
        self._run, self._controller = run, controller

    def schedule(self) -> None:
        """xdist dismisses the last workers if there is too little work, so the hosts come first."""
        ranked = sorted(self.assigned_work, key=lambda node: not self._controller.is_host(node))
        self.assigned_work = {node: self.assigned_work[node] for node in ranked}
        super().schedule()

    def remove_node(self, node: Any) -> str | None:
        """xdist would hand the test that killed a worker to the next one, and kill that too."""
        units = self.assigned_work[node].values()
        pending = [(unit, nodeid) for unit in units for nodeid, done in unit.items() if not done]
        crashed = None
        if pending:
            unit, crashed = pending[0]
            unit[crashed] = True
        for scope, unit in list(self.assigned_work[node].items()):
            # A unit with nothing left to run would stall the worker that gets it.
            if all(unit.values()):
                del self.assigned_work[node][scope]
        super().remove_node(node)
        return crashed

    def _assign_work_unit(self, node: Any) -> None:
        """A host takes the groups that need one before any other, and no other worker does."""
        is_host = self._controller.is_host(node)
        fitting = (scope for scope in self.workqueue if self._needs_host(scope) == is_host)
        scope = next(fitting, next(iter(self.workqueue)) if is_host else None)
        if scope is None:
            node.shutdown()
            return
        self.workqueue.move_to_end(scope, last=False)
        if scope in self._groups:
            self._controller.prepare(node, self._groups[scope].tests)
        super()._assign_work_unit(node)

    def _needs_host(self, scope: str) -> bool:
        group = self._groups.get(scope)
        return group is not None and (group.has_models or self._run.plan.is_gate)

    def _split_scope(self, nodeid: str) -> str:
        return self._scopes.get(nodeid) or _scope_of_other_test(
            nodeid, self.config.getoption("dist")
        )

    @cached_property
    def _groups(self) -> dict[str, Group]:
        hosts = max(1, sum(map(self._controller.is_host, self.nodes)))
        tests = read_manifest(self._run.folder)
        groups = worker_groups(tests, self._run.plan, self.numnodes, hosts)
        return {f"servecheck {number}": group for number, group in enumerate(groups)}

    @cached_property
    def _scopes(self) -> dict[str, str]:
        return {nodeid: scope for scope, group in self._groups.items() for nodeid in group.tests}


def _scope_of_other_test(nodeid: str, mode: str) -> str:
    """The user's other tests keep the grouping that their --dist asks for."""
    if mode == "loadfile":
        return file_of(nodeid)
    if mode == "loadscope":
        return nodeid.rpartition("::")[0]
    if mode == "loadgroup" and nodeid.rfind("@") > nodeid.rfind("]"):
        return nodeid.rpartition("@")[2]
    return nodeid
