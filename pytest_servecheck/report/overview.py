"""What a report comes to, in words that the page and the summary share."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted, printable, shorten
from pytest_servecheck.report.basis import BASIS, basis_lines
from pytest_servecheck.report.gate_records import Difference, Verdict
from pytest_servecheck.report.records import Report, Result
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.report.under_load import UNDER_LOAD, under_load_lines
from pytest_servecheck.report.verdict_text import grouped, verdict_lines

# As `core.text.labelled` lays a field out. Its later lines are indented, so they match no label.
_FIELD = re.compile(r"^(?=[A-Z][a-z]+ )([A-Za-z ]{9}) (.*(?:\n {10}.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Overview:
    passed: bool
    headline: str
    # One sentence of counts.
    tally: str
    # Lines by heading, on what no gate's verdict covers. An empty section is left out.
    sections: dict[str, list[str]]
    # The unsafe ones first.
    verdicts: list[Verdict]


def overview_of(report: Report) -> Overview:
    in_a_gate = {spec for each in report.verdicts for spec in (each.baseline, each.target)}
    plain = [each for each in report.results if each.target not in in_a_gate]
    failed = [each for each in plain if each.outcome is Outcome.FAILED]
    unfinished = [] if report.finished else ["The run ended before all of its checks had."]
    several = len(report.targets) > 1
    sections = {
        "Problems": [*unfinished, *report.problems],
        "Failed": _grouped(failed, several),
        "Known defects": _grouped((r for r in plain if r.outcome is Outcome.KNOWN), several),
        "Not run": _grouped((r for r in plain if r.outcome is Outcome.NOT_RUN), several),
        "Warnings": list(
            dict.fromkeys(f"{r.selector}: {text}" for r in plain for text in r.warnings)
        ),
        UNDER_LOAD: under_load_lines(plain, name_targets=several),
        BASIS: basis_lines(plain, name_targets=several),
    }
    verdicts = sorted(report.verdicts, key=lambda each: each.safe)
    is_sound = not (failed or sections["Problems"])
    passed = report.passed and is_sound and all(each.safe for each in verdicts)
    if report.shard:
        passed = report.job_passed
    return Overview(
        passed,
        _headline(report, passed, len(failed)),
        _tally(report),
        {heading: lines for heading, lines in sections.items() if lines},
        verdicts,
    )


def overview_lines(report: Report) -> list[str]:
    """For a terminal: the outcome, and each reason for a failure."""
    overview = overview_of(report)
    lines = [overview.headline, overview.tally]
    for heading in ("Problems", "Failed"):
        if entries := overview.sections.get(heading):
            lines += [f"{heading}:", *(f"  {entry}" for entry in entries)]
    for verdict in overview.verdicts:
        lines += [line for line in verdict_lines(verdict) if line != overview.headline]
    return [printable(" ".join(line.splitlines())) for line in lines]


def split_message(result: Result) -> tuple[str, dict[str, str]]:
    """The heading of a failure and its fields by label. Any other message has no fields."""
    heading, _, rest = result.message.partition("\n")
    is_laid_out = heading.startswith(("FAILED ", "KNOWN ")) and not _FIELD.sub("", rest).strip()
    if not is_laid_out:
        return result.message, {}
    found = _FIELD.findall(rest)
    return heading, {label.strip(): text.replace(f"\n{' ' * 10}", "\n") for label, text in found}


def changed_requests(report: Report) -> Iterator[tuple[str, ByRequest, str]]:
    """For each check that found some: a title, what it found, and the command that replays it."""
    candidates = {each.spec: each for each in report.targets if not each.is_baseline}
    for result in (each for each in report.results if each.target in candidates):
        if (found := result.by_request) and found.changed:
            where = f" on {result.target}" * (len(candidates) > 1)
            repeat = split_message(result)[1].get("Repeat", "")
            yield f"{result.selector}{where}: {found.headline}", found, repeat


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
    if failures:
        return f"FAILED: {counted(failures, 'check')} failed on {where}"
    return f"FAILED: the run on {where} is not complete"


def _tally(report: Report) -> str:
    baselines = {target.spec for target in report.targets if target.is_baseline}
    results = [each for each in report.results if each.target not in baselines]
    counts = Counter(each.outcome for each in results)
    parts = ", ".join(f"{counts[each]:,} {each.value}" for each in Outcome if counts[each])
    exercised = sum(each.exercised for each in results)
    side = " on the candidate's side" if baselines else ""
    tally = f"{exercised:,} of {counted(len(results), 'check')} exercised{side}"
    chosen = [*report.selected.only, *report.selected.rules]
    only = f" Only these were selected: {shorten(', '.join(chosen), 200)}." if chosen else ""
    dropped = len(report.selected.deselected)
    deselected = f" Deselected: {counted(dropped, 'check')}." if dropped else ""
    return f"{tally}{': ' * bool(parts)}{parts}.{only}{deselected}"


def _grouped(results: Iterable[Result], name_targets: bool) -> list[str]:
    """Checks that ended for the same reason share a line, and so do the targets where they did."""
    targets: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in results:
        targets[each.rule, each.case, _reason(each)].append(each.target)
    return grouped(
        [
            Difference(rule=rule, case=case, text=f"{text} {_on(specs)}" if name_targets else text)
            for (rule, case, text), specs in targets.items()
        ]
    )


def _on(specs: Sequence[str]) -> str:
    more = f" and {len(specs) - 3} more" if len(specs) > 3 else ""
    return f"On {', '.join(specs[:3])}{more}."


def _reason(result: Result) -> str:
    heading, fields = split_message(result)
    told = [fields.get(label, "").partition("\n")[0] for label in ("Observed", "Cause")]
    text = result.defect if result.symptom and result.defect else ""
    text = text or " ".join(each for each in told if each not in ("", "Unknown.")) or heading
    text = shorten(text or result.symptom or result.outcome.value)
    return text if text.endswith((".", "?", "!")) else f"{text}."
