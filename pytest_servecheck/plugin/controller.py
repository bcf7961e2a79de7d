"""The controller's side of a run under xdist: what it knows of its workers, and sends them."""

from __future__ import annotations

import socket
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.text import printable
from pytest_servecheck.plugin.identity import identity_of
from pytest_servecheck.plugin.link import LINK_INPUT, Link
from pytest_servecheck.plugin.manifest import Entry, read_manifest
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.report.merging import join_targets, target_conflict
from pytest_servecheck.report.records import Report, TargetRecord
from pytest_servecheck.report.shard_records import Identity, differing_parts
from pytest_servecheck.report.tensor_store import FILE_FIELDS


@dataclass
class _Worker:
    link: Link
    machine: str = ""
    folder: str = ""
    # It may serve the user's models.
    is_host: bool = False
    # None where it reads the very files that the controller does.
    identity: Identity | None = None
    refusal: str = ""

    def greeted(self, machine: str, folder: str, is_host: bool, identity: Identity | None) -> None:
        self.machine, self.folder, self.is_host, self.identity = machine, folder, is_host, identity

    def refused(self, machine: str, reason: str) -> None:
        self.machine, self.refusal = machine, reason


class Controller:
    def __init__(self, run: Run, config: pytest.Config) -> None:
        self._run, self._project = run, config.invocation_params.dir
        self._workers: dict[Any, _Worker] = {}
        self._entries: dict[str, Entry] = {}
        self._is_stopping = False
        # By spec, what each worker found that target to be.
        self._targets: defaultdict[str, dict[str, TargetRecord]] = defaultdict(dict)
        self._lost: list[str] = []

    def is_host(self, node: Any) -> bool:
        return self._workers[node].is_host

    def prepare(self, node: Any, tests: list[str]) -> None:
        """Tell a worker of the group that it is about to get."""
        worker = self._workers[node]
        if self._run.plan.stored_baseline and worker.folder != str(self._run.folder.path):
            self._send_baseline(worker, (self._collected()[nodeid] for nodeid in tests))
        worker.link.send("group", tests)

    def join_findings(self, report: Report) -> list[str]:
        """Give each target what all workers know of it. Returns why the run can give no verdict."""
        doubts = list(self._lost)
        for number, target in enumerate(report.targets):
            if len(found := self._targets[target.spec]) < 2:
                continue
            if conflict := target_conflict(list(found.items())):
                first, second, about = conflict
                doubts.append(f"The workers {first} and {second} have different servers: {about}.")
            report.targets[number] = join_targets([target, *found.values()])
        return doubts

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        run, channel = self._run, node.gateway.newchannel()
        worker = self._workers[node] = _Worker(Link(channel))
        folders = {
            "run": run.folder.path,
            "logs": run.folder.path / "logs",
            "recordings": run.recorder.folder,
            "inputs": run.folder.path / "inputs",
            "reported inputs": (run.plan.settings.report or run.folder.path) / "inputs",
        }
        worker.link.listen(folders, hello=worker.greeted, refusal=worker.refused)
        node.workerinput[LINK_INPUT] = {
            "channel": channel,
            "machine": socket.gethostname(),
            "project": str(self._project),
            "folders": {name: str(path) for name, path in folders.items()},
            "pinned": run.checkout.pinned if run.checkout else "",
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        """With an old copy of a model, a machine would call a change SAFE that it never saw."""
        self._require_sound(node)
        identity = self._workers[node].identity
        if identity and (parts := differing_parts(identity_of(self._run, self._project), identity)):
            raise pytest.UsageError(
                f"servecheck: The worker {self._name(node)} differs from this machine in its "
                f"{parts}. Give every machine the same files."
            )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._require_sound(node)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        if crashitem in self._collected():
            self._lost.append(f"The worker {self._name(report.node)} was lost in {crashitem}.")

    # Outside the reporting, which reads what a worker has sent, and may decide to stop.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if node := getattr(report, "node", None):
            self._require_sound(node)
            found = getattr(report, "servecheck", {}).get("target")
            if found and (name := self._name(node)) not in self._targets[found["spec"]]:
                self._targets[found["spec"]][name] = TargetRecord.model_validate(found)
        yield
        if self._session.shouldfail:
            self._stop_workers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._stop_workers()

    def _stop_workers(self) -> None:
        """Each was handed all of its checks at once, so xdist's own order would come too late."""
        for worker in () if self._is_stopping else self._workers.values():
            worker.link.send("stop")
        self._is_stopping = True

    def _send_baseline(self, worker: _Worker, entries: Iterable[Entry]) -> None:
        recorder = self._run.recorder
        cases = {(e.target, case) for e in entries if e.model for case in (e.case, e.model)}
        for spec, case in cases:
            if recording := recorder.handed_to(spec, case):
                for name in filter(None, map(partial(getattr, recording), FILE_FIELDS)):
                    worker.link.send_file(recorder.folder / name, "recordings")
                worker.link.send("hand_on", case, recording.model_dump_json(), spec)

    def _require_sound(self, node: Any) -> None:
        worker = self._workers[node]
        if worker.refusal:
            raise pytest.UsageError(f"servecheck: The worker {self._name(node)}: {worker.refusal}")
        try:
            worker.link.require_whole()
        except SetupError as error:
            raise pytest.UsageError(f"servecheck: {printable(str(error))}") from None

    def _name(self, node: Any) -> str:
        return printable(f"{node.gateway.id} on {self._workers[node].machine}")

    def _collected(self) -> dict[str, Entry]:
        self._entries = self._entries or read_manifest(self._run.folder)
        return self._entries
