"""The account of each of the user's models, which the terminal, the summary and the page show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted, shorten
from pytest_servecheck.report.basis import NO_VALUES, Basis
from pytest_servecheck.report.failure import brief_of, follows_from
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.records import OUTPUTS, Report, Result, is_about_one_model
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.report.stress_records import milliseconds, rounded

_FILES, _EXPECTED = "model.files", "model.expected"
# They send no request.
_SILENT = (_FILES, "model.loads")
_LONGEST_REASON = 160


class State(str, Enum):
    """The most urgent first."""

    BLOCKED = "blocked"
    FAILED = "failed"
    NO_VERDICT = "no verdict"
    NOT_RUN = "not run"
    ACCEPTED = "accepted"
    SAFE = "safe"
    PASSED = "passed"

    @property
    def is_bad(self) -> bool:
        return self in (State.BLOCKED, State.FAILED)

    @property
    def is_good(self) -> bool:
        return self in (State.SAFE, State.PASSED)


@dataclass(frozen=True)
class Step:
    model: str
    # None if that model has no account of its own.
    state: State | None
    is_faulty: bool


@dataclass(frozen=True)
class ModelAccount:
    """Of one model, in all of its versions, on one target."""

    name: str
    target: str
    # With the target, where a report has several.
    label: str
    # By selector. `before` has the baseline's.
    results: Mapping[str, Result]
    before: Mapping[str, Result]
    verdict: Verdict | None
    is_finished: bool
    steps: Sequence[Step] = ()

    def own(self, differences: Sequence[Difference]) -> list[Difference]:
        return [
            each for each in differences if each.model == self.name and is_about_one_model(each)
        ]

    def ended(self, outcome: Outcome) -> list[Result]:
        return [each for each in self.results.values() if each.outcome is outcome]

    @cached_property
    def blocking(self) -> list[Difference]:
        return self.own(self.verdict.blocking) if self.verdict else []

    @cached_property
    def faults(self) -> list[Difference]:
        """Why it is blocked, or has failed, less what merely follows from an earlier reason."""
        faults: list[Difference] = []
        for each in self.blocking:
            result, earlier = self.results.get(each.selector), self._results_of(faults)
            if not (result and any(follows_from(result, other) for other in earlier)):
                faults.append(each)
        if faults or (self.verdict and not self.verdict.errors):
            return faults
        failed = self.ended(Outcome.FAILED)
        return [Difference(rule=r.rule, case=r.case, model=self.name, text="") for r in failed]

    @cached_property
    def accepted(self) -> list[Difference]:
        return self.own(self.verdict.accepted) if self.verdict else []

    @cached_property
    def still_failing(self) -> list[Difference]:
        return self.own(self.verdict.still_failing) if self.verdict else []

    @cached_property
    def state(self) -> State:
        if self.faults:
            return State.BLOCKED if self.blocking else State.FAILED
        if self.verdict and (self.verdict.errors or self.verdict.shard):
            return State.NO_VERDICT
        if self.accepted:
            return State.ACCEPTED
        if self.ended(Outcome.NOT_RUN) and not (self.has_answered and self.is_finished):
            return State.NOT_RUN
        if not self.verdict:
            return State.PASSED if self.ended(Outcome.PASSED) else State.NOT_RUN
        is_compared = any(each.rule == OUTPUTS for each in self.ended(Outcome.PASSED))
        return State.SAFE if is_compared else State.NO_VERDICT

    @property
    def has_answered(self) -> bool:
        return any(each.rule not in _SILENT for each in self.ended(Outcome.PASSED))

    @cached_property
    def basis(self) -> Basis:
        return Basis(list(self.results.values()))

    @cached_property
    def warnings(self) -> list[str]:
        if not self.verdict:
            return [f"{r.selector}: {text}" for r in self.results.values() for text in r.warnings]
        openings = tuple(
            f"{name}: " for r in self.results.values() for name in (r.selector, r.case)
        )
        return [text for text in self.verdict.warnings if text.startswith(openings)]

    @property
    def changed_requests(self) -> list[tuple[Result, ByRequest]]:
        """The checks that found some, each with what it found."""
        found = ((each, each.by_request) for each in self.results.values())
        return [(each, own) for each, own in found if own and own.changed]

    @property
    def explained(self) -> list[str]:
        """The selectors of the checks that did not run for a reason that its line gives."""
        passed_over = self.ended(Outcome.NOT_RUN)
        if self.faults and not self.has_answered:
            return [each.selector for each in passed_over]
        told = self.gist if self.state is State.NOT_RUN else None
        lacks = (r for r in passed_over if r.message == told or _lacks_only_values(r))
        return [each.selector for each in lacks]

    @cached_property
    def gist(self) -> str:
        """What stands beside its state, on one line."""
        passed_over = self.ended(Outcome.NOT_RUN)
        if self.faults:
            return self._first_of(self.faults)
        if self.state is State.NO_VERDICT and not (self.verdict and self.verdict.shard):
            return "the gate could not compare it"
        if self.state is State.NOT_RUN:
            ends = passed_over or list(self.results.values())
            return shorten(ends[0 if self.is_finished else -1].message, 2 * _LONGEST_REASON)
        skipped = sum(not _lacks_only_values(each) for each in passed_over)
        parts = [
            self._first_of(self.accepted) if self.accepted else self.basis.gist(),
            f"{counted(len(self.still_failing), 'check')} failing on both sides"
            * bool(self.still_failing),
            *self._load(),
            f"{counted(skipped, 'check')} not run" * bool(skipped),
            counted(len(self.warnings), "warning") * bool(self.warnings),
        ]
        return "; ".join(filter(None, parts))

    def _results_of(self, differences: Sequence[Difference]) -> Iterator[Result]:
        return filter(None, (self.results.get(each.selector) for each in differences))

    def _first_of(self, differences: Sequence[Difference]) -> str:
        first, others = differences[0], len(differences) - 1
        result = self.results.get(first.selector)
        told = shorten(brief_of(result) if result else first.text.rstrip("."), _LONGEST_REASON)
        name = first.rule if first.case == self.name else first.selector
        steps = () if first.rule == _FILES else self.steps
        faulty = [f"first in the step {each.model}" for each in steps if each.is_faulty]
        more = [f"and {counted(others, 'more check')}"] * bool(others)
        return ", ".join([f"{name}: {told}", *faulty, *more])

    def _load(self) -> Iterator[str]:
        if figures := next((each.stress for each in self.results.values() if each.stress), None):
            rate = f"{'at least ' * bool(figures.bottleneck)}{rounded(figures.throughput)}"
            yield f"{rate} answers/s, p95 {milliseconds(figures.p95)}"


def _lacks_only_values(result: Result) -> bool:
    """Its line says in any case what a model was held against."""
    return result.rule == _EXPECTED and result.message.startswith(NO_VALUES)


def accounts_of(report: Report) -> list[ModelAccount]:
    """Of each target that is no baseline. The most urgent come first."""
    by_model: defaultdict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for result in filter(is_about_one_model, report.results):
        by_model[result.target, str(result.model)][result.selector] = result
    candidates = {each.spec for each in report.targets if not each.is_baseline}
    verdicts = {each.target: each for each in report.verdicts}
    accounts = {}
    for (spec, name), results in by_model.items():
        if spec in candidates:
            verdict = verdicts.get(spec)
            before = by_model.get((verdict.baseline, name), {}) if verdict else {}
            label = f"{name} on {spec}" if len(candidates) > 1 else name
            account = ModelAccount(name, spec, label, results, before, verdict, report.finished)
            accounts[spec, name] = account
    whole = (replace(each, steps=_steps(each, accounts)) for each in accounts.values())
    return sorted(whole, key=lambda each: list(State).index(each.state))


def _steps(account: ModelAccount, all_: Mapping[tuple[str, str], ModelAccount]) -> list[Step]:
    """In the order in which they ran, where that was recorded."""
    results = account.results.values()
    traced = next((r.recording.steps for r in results if r.recording and r.recording.steps), ())
    names = [each.model for each in traced] or next((r.calls for r in results if r.calls), [])
    own = {name: all_[account.target, name] for name in names if (account.target, name) in all_}
    blamed = [each.faulty_step for each in results if each.faulty_step]
    if not account.has_answered:
        blamed += [n for n, each in own.items() if each.faults and not each.has_answered]
    faulty = names.index(blamed[0]) if blamed and blamed[0] in names else None
    return [
        Step(name, own[name].state if name in own else None, place == faulty)
        for place, name in enumerate(names)
    ]
