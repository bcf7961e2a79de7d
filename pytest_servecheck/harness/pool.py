"""The servers of one thread: a shared one for the current target, and checks' own."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_servecheck.core.errors import ServecheckError, SetupError
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Skipped, Unsupported
from pytest_servecheck.core.rule import Rule
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.core.text import last_lines
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.boot import RunContext, boot
from pytest_servecheck.harness.description import packages_in, server_settings
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.server import Server
from pytest_servecheck.launchers.base import LOG_FLOOD_BYTES, GpuRefused
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.report.records import TargetRecord
from pytest_servecheck.servers.base import Applicability

# How long a dying server may take to be gone: it prints a stack trace first.
_DEATH_THROES_S = 10
# A thread that is compiling or downloading is not waited for: it ends with the process.
_LONGEST_INTERRUPT_S = 15
NOT_STARTED = "could not be started; its one failed check says why."


class ServerDied(CheckFailed):
    pass


class Pool:
    def __init__(self, settings: Settings, around: RunContext) -> None:
        self._settings = settings
        self._around = around
        self.quiet = around.run.quiet
        self.progress = around.progress
        self._shared: Server | None = None
        # Who had the shared server started with options of their own, if anyone.
        self._keeper: Hashable = None
        self._unstartable: set[PlannedTarget] = set()
        # Those of them for which a check of this process was failed.
        self._blamed: set[PlannedTarget] = set()
        # What a target's first server claimed holds for its later ones, after it has stopped too.
        self._first: dict[PlannedTarget, Server] = {}
        self.records: dict[PlannedTarget, TargetRecord] = {}
        # The servers that the current check has, each with the size of its log at that time.
        self.in_use: dict[Server, int] = {}

    def sibling(self) -> Pool:
        """For another thread. It has its own servers, and knows what this one knows of targets."""
        other = Pool(self._settings, self._around)
        other._unstartable, other._first = self._unstartable, self._first
        other.records, other._blamed = self.records, self._blamed
        return other

    def rule_out(self, target: PlannedTarget, rule: Rule, models: Iterable[Model]) -> None:
        """End a check that cannot apply to the target, before any server is started for it."""
        if target.kind.applicability(rule) is not Applicability.APPLIES:
            raise Unsupported(f"The rule's source does not bind this server: {rule.source}")
        if first := self._first.get(target):
            first.require(*rule.needs)
            for model in models:
                first.require_layout(model)

    def shared(self, target: PlannedTarget) -> Server:
        return self.kept(target, None, StartOptions())

    def kept(self, target: PlannedTarget, keeper: Hashable, options: StartOptions) -> Server:
        """One server for a series of checks that name the same `keeper`. It is the shared one."""
        server = self._shared
        if server and (
            (server.target, self._keeper) != (target, keeper) or server.launcher.exit_reason()
        ):
            self.release()
        if self._shared is None and (keeper is None or target not in self.records):
            self._shared, self._keeper = self._start_shared(target), None
        if self._shared is None or self._keeper != keeper:
            self.release()
            self._shared, self._keeper = self._boot_again(target, options), keeper
        if self._shared not in self.in_use:
            self._lend(self._shared, self._shared.launcher.log_size())
        return self._shared

    def take_over(self, other: Pool, keeper: Hashable) -> None:
        """Make the other's kept server this one's, in place of its own."""
        self.release()
        self._shared, other._shared, self._keeper = other._shared, None, keeper
        if self._shared:
            other.in_use.pop(self._shared, None)

    def start_own(self, target: PlannedTarget, options: StartOptions) -> Server:
        if target.how == "url":
            raise NotRun("This check needs a server of its own, which a +url target cannot give.")
        if target not in self.records:
            self.release()
            self._shared, self._keeper = self._start_shared(target), None
        server = self._boot_again(target, options)
        self._lend(server, 0)
        if not target.kind.loads_at_start:
            for name in options.load_at_start:
                server.repository.load(name, options.load_timeout_s)
        return server

    @contextmanager
    def blaming_deaths(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except Exception as error:
            if death := self._find_death(error):
                raise death from error
            raise
        if death := self._find_death(None):
            raise death

    def _find_death(self, failure: BaseException | None) -> ServerDied | None:
        """A server that died during the check is the failure, whatever else the check saw."""
        lost = isinstance(failure, NoReply) and failure.symptom == "connection lost"
        # A dead server's repository is removed just before its death is known.
        lost |= isinstance(failure, FileNotFoundError)
        ours = [server for server in self.in_use if server.target.how != "url"]
        ending = wait_until(
            lambda: next(filter(None, (server.launcher.exit_reason() for server in ours)), None),
            _DEATH_THROES_S if lost and ours else 0,
        )
        if ending is None:
            return None
        return ServerDied(
            "out of memory" if ending.out_of_memory else "server died",
            "The server died during this check.",
            cause=ending.cause,
            evidence=getattr(failure, "evidence", ""),
            fix=ending.fix,
        )

    def finish_check(self, failure: BaseException | None) -> None:
        """Stop the check's own servers, and the shared one if the check may have spoiled it."""
        servers, self.in_use = list(self.in_use), {}
        if isinstance(failure, NotRun | Unsupported):
            failure = None
        for server in servers:
            if server is not self._shared:
                server.stop()
            elif server.target.how != "url" and not _is_sound(server, failure):
                self.release()

    def allow_new_start(self, target: PlannedTarget) -> None:
        """For a rerun of the check that the target's failure to start has failed."""
        if target in self._blamed:
            self._unstartable.discard(target)

    def release(self) -> None:
        server, self._shared = self._shared, None
        if server:
            self.in_use.pop(server, None)
            server.stop()

    def release_if_used(self) -> None:
        if self._shared and self._shared.repository.has_models:
            self.release()

    def interrupt(self) -> None:
        """From another thread: end the current check's servers, so that its calls fail."""
        for server in list(self.in_use):
            server.launcher.stop()

    def close(self) -> None:
        for server in self.in_use:
            server.stop()
        self.release()

    def _lend(self, server: Server, log_size: int) -> None:
        server.repository.touched.clear()
        server.take_used_transports()
        self.in_use[server] = log_size

    def _start_shared(self, target: PlannedTarget) -> Server:
        """A target that cannot start fails one check. The rest say that they did not run."""
        if target not in self._unstartable:
            try:
                if target in self.records:
                    return self._boot_again(target, StartOptions())
                return self._boot_first(target)
            except ServecheckError:
                self._unstartable.add(target)
                deed = f"fail to start {target.spec}"
                if target in self._blamed or self._around.run.is_first_to(deed):
                    self._blamed.add(target)
                    raise
        raise NotRun(f"{target.spec} {NOT_STARTED}")

    def local_python(self, target: PlannedTarget, options: StartOptions) -> Path | None:
        """That of such a server. If it cannot be installed, the server's start says why."""
        with suppress(ServecheckError):
            if target not in self._unstartable:
                return target.kind.local_python(target, self._complete(options), self.progress)
        return None

    def learn_for_gate(self, target: PlannedTarget) -> None:
        """A gate gives no verdict on a side whose server it has never seen."""
        if self._settings.names_baseline and target not in self.records:
            self.shared(target)

    def _complete(self, options: StartOptions) -> StartOptions:
        return replace(options, frameworks=options.frameworks or self._settings.frameworks)

    def _boot(self, target: PlannedTarget, options: StartOptions, gpu: bool) -> Server:
        server = boot(target, self._complete(options), self._around, gpu=gpu)
        server.measuring = self.quiet.measuring
        return server

    def _boot_again(self, target: PlannedTarget, options: StartOptions) -> Server:
        record = self.records[target]
        server = self._boot(target, options, gpu=record.device == "gpu")
        server.stack = record.stack
        return server

    def _boot_first(self, target: PlannedTarget) -> Server:
        mode, notices = self._settings.gpu, []
        server = None
        if mode == "require" or (mode == "auto" and target.how != "url"):
            try:
                server = self._boot_and_survey(target, gpu=True)
            except GpuRefused as refusal:
                if mode == "require":
                    raise
                notices.append(f"Ran on the CPU. {refusal.cause}")
        server = server or self._boot_and_survey(target, gpu=False)
        self._first[target] = server
        aged = inspector_named(target.server).age_notices(server.version)
        self.records[target] = TargetRecord(
            spec=target.spec,
            runs=target.runs,
            version=server.version,
            device=server.device,
            stack=dict(server.stack),
            packages=packages_in(server.log()) if target.how != "url" else {},
            settings=server_settings(target.settings) if target.how != "url" else None,
            added_flags=list(server.spec.added_flags),
            notices=[*notices, *aged, *server.launcher.notices()],
        )
        return server

    def _boot_and_survey(self, target: PlannedTarget, *, gpu: bool) -> Server:
        if gpu and target.how == "url":
            raise GpuRefused(
                "A running server's device cannot be proved.", "Use --servecheck-gpu=auto."
            )
        server = self._boot(target, StartOptions(), gpu)
        try:
            if target.how != "url":
                _survey(server)
        except BaseException:
            server.stop()
            raise
        return server


def interrupt(work: Sequence[Future[Any]], pools: Sequence[Pool]) -> None:
    """Work that is still running in other threads loses its servers, which ends it."""
    deadline = time.monotonic() + _LONGEST_INTERRUPT_S
    while wait(work, 0.1).not_done and time.monotonic() < deadline:
        for pool in pools:
            pool.interrupt()


def _survey(server: Server) -> None:
    """Learn the stack, and count a run as a GPU run only on the server's own word."""
    try:
        survey = server.kind.survey(server.try_load, server.log)
    except CheckFailed as failure:
        ending = wait_until(server.launcher.exit_reason, 2)
        why = ending.cause if ending else failure.observed
        cause = f"The server failed to load its first model. {why}"
        raise SetupError(cause, ending.fix if ending else "", last_lines(server.log())) from None
    if server.device == "gpu" and not survey.on_gpu:
        why, fix = server.kind.why_no_gpu(server.target)
        raise GpuRefused(
            f"The server was given a GPU, and placed no model on it. {why}".strip(),
            fix or "Check that the driver is new enough for this release's CUDA.",
            last_lines(server.log()),
        )
    build = {"build": server.spec.build} if server.spec.build else {}
    server.stack = {**build, **server.launcher.stack(), **survey.stack}


def _is_sound(server: Server, failure: BaseException | None) -> bool:
    if server.repository.had_refusal or isinstance(failure, NoReply | ServerDied):
        return False
    # So that the limit on a log falls on the check that floods it, and not on a later one.
    if server.launcher.log_size() > LOG_FLOOD_BYTES / 2:
        return False
    if failure is None:
        return True
    # A failure may have killed a model's worker, which the server does not report.
    try:
        for model in server.repository.touched.values():
            if model is None or not model.sample or model.decoupled:
                return False
            held_s = model.batching.delay_s if model.batching else 0
            server.infer(model, model.sample, timeout_s=5 + held_s)
    # The usual transport may have no way to carry the sample, and the check has its result by now.
    except (CheckFailed, Skipped):
        return False
    return True
