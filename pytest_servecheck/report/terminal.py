"""The closing summary. It ends with a line for each model, and with what to do next."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.rule import area_of, in_order
from pytest_servecheck.core.text import counted, printable, some_of
from pytest_servecheck.report.accounts import ModelAccount, State
from pytest_servecheck.report.differences import difference_lines
from pytest_servecheck.report.failure import brief_of
from pytest_servecheck.report.gate_records import Verdict
from pytest_servecheck.report.overview import (
    Overview,
    figures_of,
    overview_of,
    own_tests_of,
    section_of,
)
from pytest_servecheck.report.records import (
    IDLE,
    SILENT,
    Report,
    Result,
    TargetRecord,
    is_about_one_model,
)
from pytest_servecheck.report.verdict_text import BACKGROUND, verdict_sections

_SHOWN_OF_STACK = ("python", "numpy", "gpu", "driver")
_FEW, _WIDEST_NAME = 3, 40
Colour = Literal["", "red", "yellow", "green"]


@dataclass(frozen=True)
class Line:
    raw: str
    colour: Colour = ""

    def __str__(self) -> str:
        return printable(" ".join(self.raw.splitlines()))


@dataclass(frozen=True)
class Closing:
    report: Report
    verbose: bool = False
    # By target and selector: the failures that have been printed whole, and so are only named.
    printed: Collection[tuple[str, str]] = ()

    def of_checks(self) -> Iterator[Line]:
        """The servers, and the counts of their checks."""
        return map(Line, (*self._targets(), *self._defects_and_gaps(), *self._differences()))

    def of_outcome(self) -> Iterator[Line]:
        overview = overview_of(self.report)
        is_lone_gate = [each.headline for each in overview.verdicts] == [overview.headline]
        yield Line(overview.headline, "green" if overview.passed else "red")
        has_reason = not self.verbose and any(
            m.faults and not m.has_answered for m in overview.models
        )
        for problem in overview.lines("Problems"):
            if not (has_reason and problem.startswith((IDLE, SILENT))):
                yield Line(f"FAILED: {problem}", "red")
        plain = {"Failed": self._failed(), "Warnings": overview.lines("Warnings")}
        for heading, lines in plain.items():
            yield from map(Line, self._section(heading, lines))
        for verdict in overview.verdicts:
            if not is_lone_gate:
                colour: Colour = "green" if verdict.safe else "" if verdict.shard else "red"
                yield Line(verdict.headline, colour)
            for heading, section in verdict_sections(
                self._briefly(verdict, overview.models)
            ).items():
                yield from map(Line, self._section(heading, section.lines, heading in BACKGROUND))
        yield from self._models(overview)
        if overview.next_step:
            yield Line(f"Next: {overview.next_step}")

    def _targets(self) -> Iterator[str]:
        told: set[str] = set()
        for target in self.report.targets:
            results = [result for result in self.report.results if result.target == target.spec]
            yield _target_line(target, results, own_tests_of(self.report, target.spec))
            news = [text for text in target.notices if text not in told or self.verbose]
            yield from (f"  {text}" for text in news)
            told.update(news)
            if self.verbose or not target.is_baseline:
                yield from _counts_by_area(results)

    def _defects_and_gaps(self) -> Iterator[str]:
        candidates = [each.spec for each in self.report.targets if not each.is_baseline]
        results = [each for each in self.report.results if each.target in candidates]
        with_defect = [each for each in results if each.defect]
        sections = {
            "Known defects": [each for each in with_defect if each.outcome is Outcome.KNOWN],
            "Listed defects that are fixed here": [
                each for each in with_defect if each.outcome is Outcome.PASSED
            ],
            "Not run": self._not_run(results),
        }
        for heading, own in sections.items():
            yield from self._section(heading, list(_grouped(own, len(candidates))), is_cut=True)

    def _not_run(self, results: Sequence[Result]) -> list[Result]:
        """Less those for which a model's own line gives the reason."""
        models = () if self.verbose else overview_of(self.report).models
        told = {(each.target, selector) for each in models for selector in each.explained}
        skipped = (each for each in results if each.outcome is Outcome.NOT_RUN)
        return [each for each in skipped if (each.target, each.selector) not in told]

    def _differences(self) -> list[str]:
        """A gate's verdict says where its two sides differ."""
        is_said = len(self.report.verdicts) == 1 and not self.verbose
        return [] if is_said else difference_lines(self.report)

    def _failed(self) -> list[str]:
        if self.report.verdicts:
            return []
        failed = [each for each in self.report.results if each.outcome is Outcome.FAILED]
        news = [each for each in failed if (each.target, each.selector) not in self.printed]
        return section_of(news, len(self.report.targets) > 1).lines

    def _briefly(self, verdict: Verdict, models: Sequence[ModelAccount]) -> Verdict:
        """A model's line stands for its printed failures, and a few words for any other."""
        results = {r.selector: r for r in self.report.results if r.target == verdict.target}
        own = [each for each in models if each.target == verdict.target]
        effects = {d.selector for each in own for d in each.blocking if d not in each.faults}
        blocking = []
        for each in (each for each in verdict.blocking if each.selector not in effects):
            if (verdict.target, each.selector) not in self.printed:
                blocking.append(each)
            elif not is_about_one_model(each):
                told = brief_of(results[each.selector], names_cause=False)
                blocking.append(each.model_copy(update={"text": told}))
        return verdict.model_copy(update={"blocking": blocking})

    def _models(self, overview: Overview) -> Iterator[Line]:
        if self.verbose:
            for heading, section in figures_of(overview.models).items():
                yield from map(Line, self._section(heading, section.lines))
        if not overview.models:
            return
        width = min(max(len(each.label) for each in overview.models), _WIDEST_NAME)
        state_width = max(len(each.state.value) for each in overview.models)
        yield Line("Models:" if self.verbose else "Models (-v has all figures):")
        # The most urgent last, where a long list leaves them in sight.
        for each in sorted(overview.models, key=lambda each: -list(State).index(each.state)):
            state = each.state.value.upper() if each.state.is_bad else each.state.value
            yield Line(
                f"  {each.label:<{width}}  {state:<{state_width}}  {each.gist}", _colour(each)
            )

    def _section(self, heading: str, lines: Sequence[str], is_cut: bool = False) -> Iterator[str]:
        shown = _FEW if is_cut and not self.verbose and len(lines) > _FEW + 1 else len(lines)
        if lines:
            yield f"{heading}:"
        yield from (f"  {line}" for line in lines[:shown])
        if lines[shown:]:
            yield f"  And {len(lines) - shown:,} more, which -v lists."


def overview_lines(report: Report) -> list[str]:
    """For a command that ran no check itself: the outcome, and each reason in full."""
    headline, *rest = Closing(report, verbose=True).of_outcome()
    return list(map(str, (headline, Line(overview_of(report).tally), *rest)))


def _colour(model: ModelAccount) -> Colour:
    return "red" if model.state.is_bad else "" if model.state.is_good else "yellow"


def _target_line(target: TargetRecord, results: Sequence[Result], own_tests: str) -> str:
    if target.version is None:
        return f"{target.spec}: no server was reached"
    stack = [f"{name} {target.stack[name]}" for name in _SHOWN_OF_STACK if name in target.stack]
    facts = ", ".join([f"version {target.version}", f"device {target.device}", *stack])
    exercised = sum(result.exercised for result in results)
    hosted = sum(result.exercised and result.hosted for result in results)
    on_hosted = f", {hosted} of them on hosted backends" if hosted else ""
    checks = f"{counted(exercised, 'check')} exercised{on_hosted}" * bool(results or not own_tests)
    return f"{target.spec}: {'; '.join(filter(None, [checks, own_tests]))} ({facts})"


def _counts_by_area(results: Sequence[Result]) -> Iterator[str]:
    counts = Counter((area_of(result.rule), result.outcome) for result in results)
    if counts:
        yield f"  {'':<10}" + "".join(f"{outcome.value:>13}" for outcome in Outcome)
    for area in in_order(area for area, _ in counts):
        yield f"  {area:<10}" + "".join(f"{counts[area, outcome]:>13}" for outcome in Outcome)


def _grouped(results: Sequence[Result], target_count: int) -> Iterator[str]:
    """The reasons that most checks share come first."""
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.defect or result.message].append(result)
    for text, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        rules = some_of([result.rule for result in group])
        targets = list(dict.fromkeys(result.target for result in group))
        where = f" on {', '.join(targets)}" if len(targets) < target_count else ""
        checks = counted(len(group), "check")
        yield f"{text} [{checks}{where}: {rules}]"
