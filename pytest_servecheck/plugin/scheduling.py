"""Share the targets out among xdist's workers. Its default would start every target on each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from pytest_servecheck.core.rule import area_of
from pytest_servecheck.plugin.manifest import Entry, read_manifest
from pytest_servecheck.plugin.state import RUN, Run

RUN_FOLDER_INPUT = "servecheck_run_folder"


class Scheduling:
    def __init__(self, run: Run) -> None:
        self._run = run

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[RUN_FOLDER_INPUT] = str(self._run.folder.path)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if config.getoption("dist") == "each":
            raise pytest.UsageError("servecheck: --dist=each would repeat every check. Use -n N.")
        return TargetScheduler(config, log, self._run)


class TargetScheduler(LoadScopeScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, run: Run) -> None:
        super().__init__(config, log)
        self._run = run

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

    def _split_scope(self, nodeid: str) -> str:
        return self._groups.get(nodeid) or _scope_of_other_test(
            nodeid, self.config.getoption("dist")
        )

    @cached_property
    def _groups(self) -> dict[str, str]:
        return _worker_groups(self._run, self.numnodes)


def own_items(item: pytest.Item) -> list[pytest.Item]:
    """`item`, which is running, and those that this process is sure to run after it, in order."""
    items: list[pytest.Item] = item.session.items
    if worker := getattr(item.config, "workerinput", None):
        groups = _worker_groups(item.config.stash[RUN], worker["workercount"])
        items = [each for each in items if groups.get(each.nodeid) == groups[item.nodeid]]
    return items[items.index(item) :]


def _worker_groups(run: Run, workers: int) -> dict[str, str]:
    """By node id. The controller and each worker come to the same groups."""
    tests = read_manifest(run.folder)
    if run.plan.targets[0].is_baseline:
        # The sides run one after the other: the candidates get the baseline's inputs and GPU.
        return dict.fromkeys(tests, "servecheck gate")
    whole = {target.spec for target in run.plan.targets if target.how == "url"}
    return group_tests(tests, workers, whole)


def group_tests(tests: Mapping[str, Entry], workers: int, whole: set[str]) -> dict[str, str]:
    """A group runs on one worker, with one server.

    A target is one group. Only when workers would idle is it split, by area; a target in `whole`
    is a single running server, and never is.
    """
    areas: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for nodeid, entry in tests.items():
        areas[entry.target][area_of(entry.rule)].append(nodeid)
    groups = {}
    for target, by_area in areas.items():
        count = 1 if target in whole else max(1, workers // len(areas))
        shards: list[list[str]] = [[] for _ in range(count)]
        for nodeids in by_area.values():
            min(shards, key=len).extend(nodeids)
        for number, shard in enumerate(shards):
            groups.update(dict.fromkeys(shard, f"servecheck {target} {number}"))
    return groups


def _scope_of_other_test(nodeid: str, mode: str) -> str:
    """The user's other tests keep the grouping that their --dist asks for."""
    if mode == "loadfile":
        return nodeid.partition("::")[0]
    if mode == "loadscope":
        return nodeid.rpartition("::")[0]
    if mode == "loadgroup" and nodeid.rfind("@") > nodeid.rfind("]"):
        return nodeid.rpartition("@")[2]
    return nodeid
