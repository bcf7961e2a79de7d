"""Take a target's models through their checks, and remember only a little of each."""

from __future__ import annotations

import gc
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.core.text import shorten
from pytest_servecheck.diagnosis.inspection import inspect_model
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.report.tensor_store import load_calls, save_calls
from pytest_servecheck.user_models.calls import Caller, Refusal
from pytest_servecheck.user_models.catalog import Catalog, UserModel
from pytest_servecheck.user_models.causes import (
    diagnose,
    said_by,
    server_fault,
    setup_running,
    stack_faults,
)
from pytest_servecheck.user_models.fault_log import ANSWERS, FILES, LOADS, Fault, FaultLog
from pytest_servecheck.user_models.inputs import size_of
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.overlap import OverlappingHost
from pytest_servecheck.user_models.steps import blame_for_refusal
from pytest_servecheck.user_models.stress_requests import choose_requests
from pytest_servecheck.user_models.tensor_stress import TensorStress
from pytest_servecheck.user_models.traffic import Traffic
from pytest_servecheck.user_models.undeclared import signature_of
from pytest_servecheck.user_models.unguessed import lack_of_input

_LARGE_BYTES = 2**18


@dataclass(frozen=True)
class Record:
    """A model's first request and response on a server of its own, kept on disk."""

    file: Path
    # The outputs that were shown to be repeatable.
    steady: tuple[str, ...] = ()

    def read(self) -> tuple[Tensors, Tensors]:
        [[inputs, response]] = load_calls(self.file)
        return inputs, response


class ModelRuns:
    def __init__(self, catalog: Catalog, pool: Pool, scratch: Path) -> None:
        self.catalog = catalog
        self.host = OverlappingHost(catalog, pool)
        self.fault_log = FaultLog()
        self.records: dict[tuple[str, str], Record] = {}
        # The models that answered during the current check.
        self.answered: set[str] = set()
        self._pool = pool
        self._scratch = scratch
        self._run: ModelRun | None = None
        self._traffic: Traffic | None = None
        self._stress: TensorStress | None = None
        # What the current check found, request by request.
        self.by_request: ByRequest | None = None
        self._file_faults: list[str] = []
        # What the current check failed to get, where it got no further than its prerequisites.
        self._missed: tuple[str, str | None] | None = None
        # What was known before the current check, which is where a rerun of it starts from.
        self._ledger_before = FaultLog()
        self._faulty_before: dict[tuple[UserModel, str], set[str]] = {}
        self._needs_new_run = False

    def inspect(self, model: UserModel) -> list[Finding]:
        target = self.catalog.target
        if model.folder is None:
            raise NotRun("The model's files are not on this machine, so they were not read.")
        setup, findings = setup_of(target), self._missing_imports(model)
        with suppress(NotRun):
            if not (findings or self.fault_log.obstacle(model.name, None)):
                # Only the server knows the release of an image, a program or a URL.
                server = self.host.server(model)
                setup, findings = setup_running(server), stack_faults(server, model)
        findings += inspect_model(model.folder, setup)
        if model.stored:
            # Its folder may hold other models too.
            findings = [each for each in findings if each.model in (None, model.name)]
        self._file_faults = [each.rule for each in findings if each.severity == "error"]
        return findings

    def _missing_imports(self, model: UserModel) -> list[Finding]:
        """With any, no server is started for the model or for those that call it."""
        found = self.host.missing_imports(model)
        for each in self.catalog.checked if found else ():
            if model in self.host.group(each):
                reason = f"{model.name} cannot load; {FILES}:{model.name} says why."
                self.fault_log.block(each.name, None, reason)
        if found:
            self._pool.learn_for_gate(self.catalog.target)
        return found

    def loaded(self, model: UserModel) -> Server:
        __tracebackhide__ = True
        with self._needed(model, None, LOADS):
            return self.host.loaded(model)

    def of(self, model: UserModel, version: str) -> ModelRun:
        """Loaded, and with a first request answered. The first check to miss that fails."""
        __tracebackhide__ = True
        server = self.loaded(model)
        # By default a caller gets the newest version, whose fault has been reported.
        if not version and (reason := self.fault_log.obstacle(model.name, model.newest)):
            raise NotRun(reason)
        earlier = self._run
        if earlier and (earlier.model, earlier.version) != (model, version):
            self._keep_record()
            earlier = None
        # A model's weights may differ from load to load, which is for `model.together` to say.
        if self._run is None or self._run.server is not server or self._needs_new_run:
            with self._needed(model, version, ANSWERS):
                self._run = self._begin(model, version)
            self._needs_new_run = False
            if earlier:
                self._run.faulty, self._run.shown_steady = earlier.faulty, earlier.shown_steady
        self.answered.add(model.name)
        return self._run

    def traffic(self, run: ModelRun) -> Traffic:
        """The current model's samples, which have all been sent."""
        __tracebackhide__ = True
        if self._traffic is None:
            self._traffic = Traffic(run, self._scratch / f"{uuid.uuid4().hex}.sqlite")
        self._traffic.replay(run)
        return self._traffic

    def stress(self, run: ModelRun, *, is_final: bool = False) -> TensorStress:
        """The current model under load. With `is_final`, on a server that has gone will do."""
        __tracebackhide__ = True
        if self._stress is None or not (is_final or self._stress.run is run):
            self._stress = TensorStress(run, self.traffic(run))
        return self._stress

    def stress_inputs(self, run: ModelRun) -> list[Tensors]:
        __tracebackhide__ = True
        stress = self._stress
        requests = stress.requests if stress else choose_requests(run, self.traffic(run), ())
        return [each.alone.inputs for each in requests]

    def begin_check(self, rule: str, model: UserModel | None, *, is_rerun: bool = False) -> None:
        self.answered, self._missed, self.by_request = set(), None, None
        self.host.tally.begin(rule, model.name if model else "")
        if self._run and self._run.model != model:
            self._keep_record()
        run = self._run
        if is_rerun:
            # Else it would be passed over for its own failure, or be judged on the same answers.
            self.fault_log, self._needs_new_run = self._ledger_before, True
            self._discard_traffic()
            if run:
                run.faulty = self._faulty_before.get((run.model, run.version), set())
        self._ledger_before = deepcopy(self.fault_log)
        self._faulty_before = {(run.model, run.version): {*run.faulty}} if run else {}

    def settle(self, rule: str, model: UserModel, version: str, failure: CheckFailed) -> Exception:
        """The failure with its cause, or NotRun if it repeats a fault that has been reported."""
        said = said_by(failure)
        if lack := self.host.lack_of_gpu(model, said):
            return self._left_out(model, lack)
        kinds = self._file_faults if rule == FILES else self.diagnose(model, failure)
        if isinstance(failure, Refusal):
            self._blame_a_step(model, version, failure)
        if lack := lack_of_input(model.label(version), failure, self.host.folders(model)):
            return self._left_out(model, lack)
        self.host.restart()
        missed, self._missed = self._missed, None
        host, blocked = missed or (rule, "")
        fault = Fault(host, model.name, version, said, kinds)
        others = [each.name for each in self.host.group(model) if each != model]
        source = self.fault_log.source_of(fault, others)
        label = model.label(blocked or "")
        phrase = "did not load" if host == LOADS else "answered no request"
        if source is None:
            self.fault_log.report(fault)
            selector = replace(fault, rule=rule).selector
            reason = f"{label} {phrase}; {selector} says why."
        elif missed:
            reason = f"{label} {phrase}, likely for the fault that {source.selector} reports."
        else:
            reason = f"It fails too, likely for the fault that {source.selector} reports."
        if missed:
            self.fault_log.block(model.name, blocked, reason)
        if source is None:
            return failure
        if model.settings.private:
            return NotRun(reason)
        words = shorten(said.strip().partition("\n")[0] or failure.observed.partition("\n")[0], 300)
        return NotRun(f"{reason} ({words})")

    def diagnose(self, model: UserModel, failure: CheckFailed) -> list[str]:
        """Put the cause into the failure. Returns the rules of the findings behind it."""
        if (server := next(reversed(self._pool.in_use), None)) is None:
            return []
        log = server.launcher.log(self._pool.in_use[server])
        return [each.rule for each in diagnose(failure, server, log, self.host.group(model))]

    def run_alone(self, model: UserModel, version: str) -> CheckFailed | None:
        """Make the model's record, unless a check has. Returns a failure that is news."""
        self._keep_record()
        if (model.name, version) in self.records:
            return None
        try:
            with suppress(NotRun, Unsupported):
                self.of(model, version).steady_outputs([])
        except CheckFailed as failure:
            settled = self.settle(ANSWERS, model, version, failure)
            return settled if isinstance(settled, CheckFailed) else None
        finally:
            self._keep_record()
        return None

    @contextmanager
    def _needed(self, model: UserModel, version: str | None, rule: str) -> Iterator[None]:
        __tracebackhide__ = True
        if reason := self.fault_log.obstacle(model.name, version):
            raise NotRun(reason)
        try:
            yield
        except NotRun as obstacle:
            self.fault_log.block(model.name, version, str(obstacle))
            raise
        except CheckFailed:
            self._missed = (rule, version)
            raise

    def _left_out(self, model: UserModel, lack: str) -> NotRun:
        """For what our own set-up lacks."""
        self.host.restart()
        if self._missed:
            self.fault_log.block(model.name, self._missed[1], lack)
        self._missed = None
        return NotRun(lack)

    def _blame_a_step(self, model: UserModel, version: str, refusal: Refusal) -> None:
        if server_fault(refusal.said) or not (server := next(reversed(self._pool.in_use), None)):
            return
        run = self._run if self._run and self._run.model == model else None
        with suppress(CheckFailed, NotRun, Unsupported):
            signature = run.signature if run else signature_of(server, model, version)
            caller = Caller(server, model, version, signature)
            if blame := blame_for_refusal(
                caller, refusal.inputs, run.example.inputs if run else {}
            ):
                is_whole = blame.is_proof
                refusal.cause = (
                    blame.cause if is_whole else f"{blame.cause}\n{refusal.cause}".strip()
                )
                refusal.fix, refusal.step = blame.fix or refusal.fix, blame.step

    def _begin(self, model: UserModel, version: str) -> ModelRun:
        while True:
            try:
                with self.host.tally.budget.sparing(is_counted=True):
                    return ModelRun(self.host, model, version)
            except Refusal as refusal:
                if not self.host.learn_dependency(model, refusal.said):
                    raise

    def _discard_traffic(self) -> None:
        if self._traffic:
            self._traffic.discard()
        self._traffic = self._stress = None

    def _keep_record(self) -> None:
        """Let go of the current model's tensors."""
        run, self._run = self._run, None
        self._discard_traffic()
        if run:
            name = save_calls([[run.example.inputs, run.answer.responses[0]]], self._scratch)
            self.records[run.model.name, run.version] = Record(
                self._scratch / name, run.shown_steady
            )
            if size_of(run.example.inputs) + size_of(run.answer.responses[0]) > _LARGE_BYTES:
                del run
                # Its parts refer to each other, and the collector counts objects, not bytes.
                gc.collect()
