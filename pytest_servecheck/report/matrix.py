"""A Markdown page on where the targets of a report differ."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pytest_servecheck.core.outcome import Outcome
from pytest_servecheck.core.text import counted, printable
from pytest_servecheck.report.differences import compare_rules
from pytest_servecheck.report.markdown import code, prose, table
from pytest_servecheck.report.overview import count_outcomes, overview_of
from pytest_servecheck.report.ownership import MATRIX_MARK
from pytest_servecheck.report.records import Report, Result, TargetRecord

_TARGET_OPTION = "--servecheck-target="
_SHOWN_OF_STACK = {"python": "Python", "numpy": "NumPy", "gpu": "GPU"}


def matrix_markdown(report: Report) -> str:
    overview = overview_of(report)
    blocks = [
        "# Matrix of releases",
        MATRIX_MARK,
        prose(f"{overview.headline}. {overview.tally}"),
        *(f"- {prose(text)}" for text in overview.lines("Problems")),
        prose(f"Measured on {report.created[:10]} by servecheck {report.servecheck}, as with:"),
        "\n".join(f"    {line}" for line in _commands(report)),
        "## Checks by outcome",
        _counts(report),
        *_differences(report),
        *_defects(report),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _commands(report: Report) -> Iterator[str]:
    """Targets that ran with the same options share a command."""
    by_options: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for target in report.targets:
        options = tuple(word for word in target.command if not word.startswith(_TARGET_OPTION))
        by_options[options] += [word for word in target.command if word not in options]
    chosen = [f"--servecheck-only={area}" for area in report.selected.only]
    chosen += [f"--servecheck-rule={rule}" for rule in report.selected.rules]
    for options, targets in by_options.items():
        if options:
            words = [shlex.join(options), *map(shlex.quote, [*chosen, *targets])]
            yield from printable(" \\\n  ".join(words)).splitlines()


def _counts(report: Report) -> str:
    counts = count_outcomes(report)
    keys = [key for key in _SHOWN_OF_STACK if any(key in each.stack for each in report.targets)]
    facts = ["Target", "Version", "Device", *(_SHOWN_OF_STACK[key] for key in keys)]
    hosted = Counter(each.target for each in report.results if each.exercised and each.hosted)
    rows = [
        [
            code(target.spec),
            prose(target.version or "did not start"),
            prose(target.device or ""),
            *(prose(target.stack.get(key, "")) for key in keys),
            *(f"{counts[target.spec][outcome]:,}" for outcome in Outcome),
            f"{hosted[target.spec]:,}",
        ]
        for target in report.targets
    ]
    head = [*facts, *(outcome.value for outcome in Outcome), "on hosted backends"]
    return table(head, rows, len(facts))


def _differences(report: Report) -> Iterator[str]:
    rules = compare_rules(report)
    differing = [row for row in rules if row.differs]
    everywhere = sum(len(row.ran_on) == len(report.targets) for row in rules if not row.differs)
    nowhere = sum(not row.ran_on for row in rules)
    yield "## Rules on which the targets differ"
    yield (
        f"Of {counted(len(rules), 'rule')}, {len(differing)} ended differently where they ran. "
        f"{everywhere} ended alike on every target, "
        f"{len(rules) - len(differing) - everywhere - nowhere} ran only on some and ended alike "
        f"there, and {nowhere} ran on none."
    )
    results = defaultdict(list)
    for result in report.results:
        results[result.rule, result.target].append(result)
    names = _short_names(report.targets)
    rows = [
        [code(row.rule), *(_cell(results[row.rule, spec]) for spec in names)] for row in differing
    ]
    if rows:
        yield "A cell counts the rule's cases, with the symptoms of those that did not pass."
        yield table(["Rule", *map(code, names.values())], rows)


def _cell(results: Sequence[Result]) -> str:
    parts = []
    for outcome in Outcome:
        if own := [each for each in results if each.outcome is outcome]:
            count = f"{len(own)} {outcome.value}"
            symptoms = prose(", ".join(dict.fromkeys(filter(None, (r.symptom for r in own)))))
            parts.append(f"**{count}**: {symptoms}" if symptoms else count)
    return "<br>".join(parts) or "absent"


def _defects(report: Report) -> Iterator[str]:
    names = _short_names(report.targets)
    seen_on = defaultdict(set)
    for result in report.results:
        if result.defect and result.symptom:
            seen_on[result.defect].add(result.target)
    rows = [
        [
            prose(defect),
            "all" if len(on) == len(names) else ", ".join(code(names[s]) for s in names if s in on),
        ]
        for defect, on in seen_on.items()
    ]
    if rows:
        yield from ("## Known defects", table(["Defect", "Seen on"], rows))


def _short_names(targets: Sequence[TargetRecord]) -> dict[str, str]:
    """By spec. Releases of one server, run in one way, need only their numbers."""
    specs = [target.spec for target in targets]
    is_one_kind = len({spec.partition(":")[0] for spec in specs}) == 1
    return {spec: (is_one_kind and spec.partition(":")[2]) or spec for spec in specs}
