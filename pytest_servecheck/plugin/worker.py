"""An xdist worker's side of a run. On another machine it sends what the controller lacks."""

from __future__ import annotations

import os
import socket
from collections.abc import Collection, Generator
from pathlib import Path

import pytest

from pytest_servecheck.core.launch import GpuWish
from pytest_servecheck.core.text import file_name
from pytest_servecheck.harness.plan import Plan, PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.gpus import usable_host_gpus
from pytest_servecheck.launchers.run_folder import RunFolder, reap_dead_runs
from pytest_servecheck.plugin.identity import identity_of
from pytest_servecheck.plugin.link import LINK_INPUT, Link
from pytest_servecheck.plugin.manifest import manifest_files
from pytest_servecheck.plugin.state import CHECK, Run
from pytest_servecheck.report.folder import mask_record
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result, TargetRecord
from pytest_servecheck.report.tensor_store import files_of
from pytest_servecheck.user_models.catalog import has_models, read_catalog

WORKER: pytest.StashKey[Worker] = pytest.StashKey()
_RECORDS: dict[str, type[Result | TargetRecord]] = {"result": Result, "target": TargetRecord}
_REPLAY = "--servecheck-replay="


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        workerinput = vars(config)["workerinput"]
        self._name, self._given = workerinput["workerid"], workerinput[LINK_INPUT]
        self._link = Link(self._given["channel"])
        self._groups: list[set[str]] = []
        self._sent: set[str] = set()
        self._must_stop = self._is_remote = False
        # Its number among the workers of its machine, which picks its GPUs.
        self.seat = 0

    @property
    def is_remote(self) -> bool:
        return self._is_remote

    @property
    def pinned_models(self) -> str:
        """The baseline's models as `git:COMMIT`, since a branch may differ between machines."""
        return str(self._given["pinned"])

    def join(self) -> RunFolder:
        """The run's folder on this machine."""
        theirs = Path(self._given["folders"]["run"])
        folder, self.seat = RunFolder.join(theirs, self._given["machine"])
        self._config.add_cleanup(folder.leave)
        self._is_remote = folder.path != theirs
        if self._is_remote:
            reap_dead_runs()
        return folder

    def begin(self, run: Run, pool: Pool) -> None:
        self._run, self._pool, here = run, pool, self._config.invocation_params.dir
        if run.plan.is_gate:
            # Only the controller knows which failures block, so it alone counts them.
            self._config.option.maxfail = 0
        self._link.listen(
            {"recordings": run.recorder.folder},
            group=lambda tests: self._groups.append(set(tests)),
            hand_on=self._hand_on,
            stop=lambda: setattr(self, "_must_stop", True),
        )
        has_own_files = self._is_remote or str(here) != self._given["project"]
        identity = identity_of(run, here) if has_own_files else None
        is_host = all(has_room(target, run.plan, self.seat) for target in run.plan.targets)
        self._link.send("hello", socket.gethostname(), str(run.folder.path), is_host, identity)

    def refuse(self, reason: str) -> None:
        """xdist would only start one worker after another, to the same end."""
        self._link.send("refusal", socket.gethostname(), reason)

    def group_of(self, nodeid: str) -> Collection[str]:
        return next((group for group in self._groups if nodeid in group), {nodeid})

    # After ours that writes them, and before xdist's.
    def pytest_collection_finish(self) -> None:
        for file in manifest_files(self._run.folder) if self._is_remote else ():
            self._link.send_file(file, "run")

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if CHECK in item.stash:
            self._link.require_whole()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            if self._is_remote and (check := item.stash.get(CHECK, None)):
                check.repeat_options = list(map(self._for_controller, check.repeat_options))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = getattr(report, "servecheck", {}) if self._is_remote else {}
        if "result" in notes and self._run.plan.keeps_recordings:
            for name in files_of([Result.model_validate(notes["result"])]) - self._sent:
                self._link.send_file(self._run.recorder.folder / name, "recordings")
                self._sent.add(name)
        # This machine may have secrets that the controller does not know.
        for key in notes.keys() & _RECORDS.keys():
            mask_record(record := _RECORDS[key].model_validate(notes[key]))
            notes[key] = record.model_dump(mode="json")

    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        if self._must_stop and not item.session.shouldfail:
            item.session.shouldfail = "stopping after a failure"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self._is_remote:
            # A log is masked when its server stops.
            self._pool.close()
            for log in self._run.folder.logs(of_this_process=True):
                self._link.send_file(log, "logs", f"{log.stem}-{file_name(self._name)}.log")

    def _hand_on(self, case: str, recording: str, candidate: str) -> None:
        self._run.recorder.hand_on(case, Recording.model_validate_json(recording), candidate)

    def _for_controller(self, option: str) -> str:
        """A failure is repeated where the run was started, so its saved input has to be there."""
        if not option.startswith(_REPLAY):
            return option
        file = Path(option.removeprefix(_REPLAY))
        # That of a private model is kept out of the report.
        folder = "inputs" if file.is_relative_to(self._run.folder.path) else "reported inputs"
        self._link.send_file(file, folder)
        return f"{_REPLAY}{Path(self._given['folders'][folder], file.name)}"


def has_room(target: PlannedTarget, plan: Plan, seat: int) -> bool:
    """Whether the worker in this seat can serve the target's models with no GPU of another's."""
    if not seat or plan.settings.gpu == "off" or target.how == "url":
        return True
    daemon = os.environ.get("DOCKER_HOST", "") if target.in_container else ""
    if daemon.startswith(("tcp:", "ssh:")):
        # Its GPUs cannot be counted before a server starts.
        return False
    if not (gpus := usable_host_gpus()):
        return True
    models = read_catalog(target).known.values() if has_models(target) else ()
    wish = GpuWish.of_all(target.kind.gpus_wanted(each.folder) for each in models if each.folder)
    # Every server gets all of the setting's GPUs, as one does whose models cannot be read.
    takes_all = target.settings.gpus or isinstance(target.settings.model_repository, str)
    return seat < len(gpus) and wish == GpuWish() and not takes_all
