"""From how a check ended to its result."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field

from pytest_servecheck.core.defect import Defect
from pytest_servecheck.core.errors import ServecheckError
from pytest_servecheck.core.observations import take_observations
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Outcome, OutOfTime, Skipped, Waived
from pytest_servecheck.core.room import lack_of_room
from pytest_servecheck.core.rule import Rule
from pytest_servecheck.core.text import last_lines, printable
from pytest_servecheck.diagnosis.explanation import cause_and_fix
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.harness.plan import Plan, PlannedTarget
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.server import Server
from pytest_servecheck.protocols.messages import Refused
from pytest_servecheck.report.failure import FailureText
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result
from pytest_servecheck.report.stress_records import MemoryTrace, SpeedComparison, StressFigures


@dataclass
class Check:
    """One rule and case, on one target."""

    target: PlannedTarget
    rule: Rule
    case: str
    # Further options for the command that repeats it.
    repeat_options: list[str] = field(default_factory=list)
    # The user's model that it is about. The run fails unless that answers a request, if it must.
    model: str = ""
    must_answer: bool = False
    answered: list[str] = field(default_factory=list)
    # Of a check about all models: each model and version that has selected checks of its own,
    # which another worker or shard may run.
    checked_alone: set[tuple[str, str]] = field(default_factory=set)
    # What a pass has to say: what was measured or left out, and what the user should look at.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    recording: Recording | None = None
    stress: StressFigures | None = None
    memory: list[MemoryTrace] = field(default_factory=list)
    speed: SpeedComparison | None = None
    extent: dict[str, float] = field(default_factory=dict)
    requests: dict[str, int] = field(default_factory=dict)
    new_answers: int = 0
    # The user's models that ask for a GPU, and that it ran on the CPU.
    moved_to_cpu: list[str] = field(default_factory=list)

    @property
    def selector(self) -> str:
        return f"{self.rule.id}:{self.case}" if self.case else self.rule.id

    @property
    def is_allowed(self) -> bool:
        """A running server is someone's, and gets only what its settings allow."""
        return self.target.how != "url" or self.rule.risk in ("none", *self.target.settings.allow)

    def defects_of(self, server: Server) -> list[Defect]:
        """Those that are listed for this check on that release."""
        listed = server.kind.defects()
        return [each for each in listed if each.covers(server.version, self.rule.id, self.case)]

    def result(self, outcome: Outcome, message: str = "") -> Result:
        spec, rule = self.target.spec, self.rule.id
        return Result(target=spec, rule=rule, case=self.case, outcome=outcome, message=message)


class Judge:
    """Looks at the servers that the check has in use, so it is asked before they are stopped."""

    def __init__(self, check: Check, plan: Plan, pool: Pool) -> None:
        self._check = check
        self._plan = plan
        self._pool = pool

    def result(self, error: BaseException | None) -> Result:
        if isinstance(error, Skipped):
            outcome = Outcome.NOT_RUN if isinstance(error, NotRun) else Outcome.UNSUPPORTED
            result = self._check.result(outcome, str(error))
        elif lack := lack_of_room(error):
            # With its files or its log cut off, neither a pass nor a failure is the server's.
            result = self._broke(lack)
        elif error is None:
            result = self._passed()
        elif isinstance(error, CheckFailed):
            result = self._failed(error)
        else:
            result = self._broke(error)
        result.model = self._check.model or self._model()
        result.warnings = [printable(text) for text in self._check.warnings]
        result.waived, result.recording = isinstance(error, Waived), self._check.recording
        result.cut = isinstance(error, OutOfTime)
        extent = error.extent if isinstance(error, CheckFailed) else self._check.extent
        result.extent = {printable(part): size for part, size in extent.items()}
        result.requests, result.new_answers = self._check.requests, self._check.new_answers
        result.stress, result.speed = self._check.stress, self._check.speed
        result.memory = self._check.memory
        result.hosted = self._is_hosted()
        result.backends = self._backends(error)
        result.moved_to_cpu = self._check.moved_to_cpu if result.exercised else []
        result.message = printable(result.message)
        return result

    def known_defect(self, failure: CheckFailed) -> Defect | None:
        return next((defect for defect in self._defects() if defect.explains(failure)), None)

    @property
    def _server(self) -> Server | None:
        return next(reversed(self._pool.in_use), None)

    def _model(self) -> str | None:
        return next(reversed(self._server.repository.touched), None) if self._server else None

    def _is_hosted(self) -> bool:
        return any(
            model and model.runtime in server.spec.hosted
            for server in self._pool.in_use
            for model in server.repository.touched.values()
        )

    def _backends(self, error: BaseException | None) -> list[str]:
        """Of the zoo's models that the check used, or asked for in vain."""
        used = (each for server in self._pool.in_use for each in server.repository.touched.values())
        runtimes = {model.runtime for model in used if model}
        if isinstance(error, Skipped) and error.runtime:
            runtimes.add(error.runtime)
        return sorted(set(filter(None, map(self._check.target.kind.optional_backend, runtimes))))

    def _defects(self) -> list[Defect]:
        """What a backend of ours does is no evidence about the server."""
        if self._server is None or self._is_hosted():
            return []
        return self._check.defects_of(self._server)

    def _passed(self) -> Result:
        result = self._check.result(Outcome.PASSED, "\n".join(self._check.notes))
        server = self._server
        result.exercised, result.seen = server is not None, take_observations()
        for defect in (each for each in self._defects() if not each.depends_on_machine):
            assert server
            result.defect = defect.summary
            result.message = f"Fixed here: {defect.summary}"
            if _is_as_measured(server) and defect.was_measured_on(server.version, server.device):
                result.outcome = Outcome.FAILED
                result.message = self._text(
                    "FAILED",
                    "The check passed on the very build where it was measured to fail.",
                    cause=f"The list of known defects is stale: {defect.summary}",
                    fix="Narrow or remove that entry.",
                )
                break
        return result

    def _failed(self, failure: CheckFailed) -> Result:
        defect = self.known_defect(failure)
        excused = defect is not None and not self._plan.settings.strict
        result = self._check.result(Outcome.KNOWN if excused else Outcome.FAILED)
        result.exercised, result.symptom = self._server is not None, failure.symptom
        cause, fix = failure.cause, failure.fix
        if defect:
            result.defect = defect.summary
            listed = f"Known defect: {defect.summary} ({defect.link})"
            cause, fix = "\n".join(filter(None, [cause, defect.cause, listed])), defect.fix or fix
        elif failure.symptom == "hang" and self._server:
            cause, fix = self._explain_hang(self._server, failure)
        elif not cause:
            cause, deduced_fix = self._deduce(failure)
            fix = fix or deduced_fix
        verdict = "KNOWN" if excused else "FAILED"
        result.message = self._text(verdict, failure.observed, cause, failure.evidence, fix)
        return result

    def _explain_hang(self, server: Server, failure: CheckFailed) -> tuple[str, str]:
        if not server.answers_health_call():
            return (
                "The server answers no health call either. Likely: its process is stopped, "
                "deadlocked or starved of CPU, or a model blocks its only thread.",
                "See whether it is paused or swapping, and take its threads' stacks, as with gdb "
                "or py-spy. In production, a liveness probe would restart it.",
            )
        model = self._check.model or self._model()
        where = f" Likely: the model {model} is stuck or slow, or its queue is." if model else ""
        return (
            failure.cause or f"The server still answers a health call, so only this hangs.{where}",
            failure.fix
            or "Find in the log where it waits: a liveness probe would not notice. "
            "If it is only slow, raise 'request-timeout' or 'load-timeout'.",
        )

    def _deduce(self, failure: CheckFailed) -> tuple[str, str]:
        """Only where a sound call was refused: of a call made to fail, the error is no cause."""
        server = self._server
        if not server or not (isinstance(failure, Refused) or failure.symptom == "load refused"):
            return "", ""
        text, words = failure.evidence, inspector_named(server.target.server).refers_to_log
        if words and words in text:
            text += f"\n{server.launcher.log(self._pool.in_use[server])}"
        return cause_and_fix(text, setup_of(server.target))

    def _broke(self, error: BaseException) -> Result:
        """The set-up or the check itself broke, which says nothing about the rule."""
        if isinstance(error, ServecheckError):
            text = FailureText(
                f"FAILED {self._check.target.spec}: the set-up broke",
                server="",
                observed="",
                cause=error.cause,
                evidence=error.evidence,
                fix=error.fix,
            )
            return self._check.result(Outcome.FAILED, str(text))
        trace = last_lines("".join(traceback.format_exception(error)), 15)
        observed = f"The check itself broke: {type(error).__name__}: {error}"
        return self._check.result(Outcome.FAILED, self._text("FAILED", observed, evidence=trace))

    def _text(
        self, verdict: str, observed: str, cause: str = "", evidence: str = "", fix: str = ""
    ) -> str:
        check = self._check
        rule = f"--servecheck-rule={check.selector}"
        command = self._plan.command(check.target)
        repeat = [*command[:3], rule, *command[3:], *check.repeat_options]
        heading = f"{verdict} {check.selector}: {check.rule.statement}"
        where, log = self._describe_server(), self._log_excerpt()
        return str(
            FailureText(
                heading, where, observed, cause, evidence, log, fix, check.rule.source, repeat
            )
        )

    def _describe_server(self) -> str:
        if (server := self._server) is None:
            return self._check.target.spec
        parts = [f"{server.target.server} {server.version} ({server.target.spec}, {server.device})"]
        parts += server.take_used_transports()
        if model := self._model():
            parts.append(f"model {model}{' on a hosted backend' if self._is_hosted() else ''}")
        if moved := self._check.moved_to_cpu:
            parts.append(f"with {', '.join(moved)} moved from the GPU to the CPU")
        return ", ".join(parts)

    def _log_excerpt(self) -> str:
        if (server := self._server) is None:
            return ""
        log = server.launcher.log(self._pool.in_use[server])
        noise = server.kind.log_noise
        written = last_lines(noise.sub("", log) if noise else log, 6)
        return f"{written}\n(all of it: {server.launcher.workspace.log_file})" if written else ""


def _is_as_measured(server: Server) -> bool:
    """The maker's own package, with nothing of the user's that could change what it does."""
    own = server.target.settings
    return bool(server.spec.build) and not (
        own.arguments or own.env or own.preload or own.requirements
    )
