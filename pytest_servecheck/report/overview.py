"""What a report comes to, in words that the page and the summary share."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted, shorten, some_of
from pytest_servecheck.report.accounts import ModelAccount, accounts_of
from pytest_servecheck.report.basis import BASIS
from pytest_servecheck.report.failure import split_message
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.next_step import next_step
from pytest_servecheck.report.records import Report, Result, is_about_one_model
from pytest_servecheck.report.under_load import UNDER_LOAD, under_load_lines
from pytest_servecheck.report.verdict_text import Section, grouped


@dataclass(frozen=True)
class Overview:
    passed: bool
    headline: str
    # One sentence of counts.
    tally: str
    # By heading, on what no gate's verdict covers. An empty section is left out.
    sections: dict[str, Section]
    # The unsafe ones first.
    verdicts: list[Verdict]
    models: list[ModelAccount]
    next_step: str

    def lines(self, heading: str) -> list[str]:
        return self.sections[heading].lines if heading in self.sections else []


def overview_of(report: Report, *, models_apart: bool = False) -> Overview:
    """With `models_apart`, the sections and verdicts leave out what one model's account has."""
    in_a_gate = {spec for each in report.verdicts for spec in (each.baseline, each.target)}
    plain = [each for each in report.results if each.target not in in_a_gate]
    failures = sum(each.outcome is Outcome.FAILED for each in plain)
    unfinished = [] if report.finished else ["The run ended before all of its checks had."]
    verdicts, models = sorted(report.verdicts, key=lambda each: each.safe), accounts_of(report)
    is_sound = not (failures or unfinished or report.problems)
    passed = report.passed and is_sound and all(each.safe for each in verdicts)
    if report.shard:
        passed = report.job_passed
    if models_apart:
        plain = [each for each in plain if not is_about_one_model(each)]
        verdicts = [_without(each, models) for each in verdicts]

    def ended(outcome: Outcome) -> Section:
        return section_of([r for r in plain if r.outcome is outcome], len(report.targets) > 1)

    warnings = dict.fromkeys(f"{r.selector}: {text}" for r in plain for text in r.warnings)
    sections = {
        "Problems": Section.of([*unfinished, *report.problems]),
        "Failed": ended(Outcome.FAILED),
        "Known defects": ended(Outcome.KNOWN),
        "Not run": ended(Outcome.NOT_RUN),
        "Warnings": Section.of(list(warnings)),
    }
    headline, advice = _headline(report, passed, failures), next_step(report, models, passed=passed)
    return Overview(passed, headline, _tally(report), _filled(sections), verdicts, models, advice)


def figures_of(models: Sequence[ModelAccount]) -> dict[str, Section]:
    """All of the models' figures, of which their own lines give only the gist."""
    loaded = [
        line
        for each in models
        for line in under_load_lines(each.results.values(), each.label.removeprefix(each.name))
    ]
    basis = [f"{each.label}: {each.basis}" for each in models if each.basis.requests]
    return _filled({UNDER_LOAD: Section.of(loaded), BASIS: Section.of(basis)})


def own_tests_of(report: Report, spec: str | None = None) -> str:
    """Such as "2 tests of your own passed, 1 skipped". Empty if there were none."""
    counts = Counter[str](t.outcome for t in report.own_tests.values() if spec in (None, t.target))
    ends = [end for end in ("passed", "failed", "skipped") if counts[end]]
    first = [f"{counted(counts[end], 'test')} of your own {end}" for end in ends[:1]]
    return ", ".join([*first, *(f"{counts[end]:,} {end}" for end in ends[1:])])


def _filled(sections: Mapping[str, Section]) -> dict[str, Section]:
    return {heading: section for heading, section in sections.items() if section.lines}


def _without(verdict: Verdict, models: Sequence[ModelAccount]) -> Verdict:
    own = [each for each in models if each.target == verdict.target]
    names, warnings = {each.name for each in own}, {text for each in own for text in each.warnings}
    others: dict[str, object] = {
        key: [d for d in getattr(verdict, key) if not (is_about_one_model(d) and d.model in names)]
        for key in ("blocking", "accepted", "fixed", "still_failing")
    }
    others["warnings"] = [text for text in verdict.warnings if text not in warnings]
    return verdict.model_copy(update=others)


def count_outcomes(report: Report) -> dict[str, Counter[Outcome]]:
    """By target."""
    counts: dict[str, Counter[Outcome]] = {target.spec: Counter() for target in report.targets}
    for result in report.results:
        counts[result.target][result.outcome] += 1
    return counts


def _headline(report: Report, passed: bool, failures: int) -> str:
    if report.shard:
        return report.shard.headline(passed)
    verdicts, targets = report.verdicts, report.targets
    where = targets[0].spec if len(targets) == 1 else counted(len(targets), "target")
    if len(verdicts) == 1 and verdicts[0].safe == passed:
        return verdicts[0].headline
    if verdicts:
        compared = sum(each.models_compared for each in verdicts)
        opening = f"{compared} of {sum(each.models for each in verdicts)} models compared."
        upgrades = counted(len(verdicts), "upgrade")
        if unsafe := [each for each in verdicts if not each.safe]:
            answer = "NO VERDICT" if all(each.errors for each in unsafe) else "BLOCKED"
            return f"{opening} {answer}: {len(unsafe)} of {upgrades}"
        if passed:
            return f"{opening} SAFE: {upgrades}"
        return f"{opening} FAILED: no change blocks, but the run has other faults"
    if passed:
        return f"PASSED on {where}"
    if not failures and (own := sum(t.outcome == "failed" for t in report.own_tests.values())):
        return f"FAILED: {counted(own, 'test')} of your own failed on {where}"
    if failures:
        return f"FAILED: {counted(failures, 'check')} failed on {where}"
    return f"FAILED: the run on {where} is not complete"


def _tally(report: Report) -> str:
    baselines = {target.spec for target in report.targets if target.is_baseline}
    results = [each for each in report.results if each.target not in baselines]
    own = f"{own_tests}." if (own_tests := own_tests_of(report)) else ""
    if own and not results:
        return f"{own} No check of the suite was selected."
    counts = Counter(each.outcome for each in results)
    parts = ", ".join(f"{counts[each]:,} {each.value}" for each in Outcome if counts[each])
    exercised = sum(each.exercised for each in results)
    side = " on the candidate's side" if baselines else ""
    tally = f"{exercised:,} of {counted(len(results), 'check')} exercised{side}"
    chosen = [*report.selected.only, *report.selected.rules]
    only = f" Only these were selected: {shorten(', '.join(chosen), 200)}." if chosen else ""
    dropped = len(report.selected.deselected)
    deselected = f" Deselected: {counted(dropped, 'check')}." if dropped else ""
    return f"{tally}{': ' * bool(parts)}{parts}.{only}{deselected} {own}".rstrip()


def section_of(results: Sequence[Result], name_targets: bool = False) -> Section:
    """Checks that ended for the same reason share a line, and so do the targets where they did."""
    targets: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in results:
        targets[each.rule, each.case, _reason(each)].append(each.target)
    differences = [
        Difference(rule=rule, case=case, text=text + f" On {some_of(specs)}." * name_targets)
        for (rule, case, text), specs in targets.items()
    ]
    return Section(grouped(differences), len(results))


def _reason(result: Result) -> str:
    heading, fields = split_message(result)
    told = [fields.get(label, "").partition("\n")[0] for label in ("Observed", "Cause")]
    text = result.defect if result.symptom and result.defect else ""
    text = text or " ".join(each for each in told if each not in ("", "Unknown.")) or heading
    text = shorten(text or result.symptom or result.outcome.value)
    return text if text.endswith((".", "?", "!")) else f"{text}."
