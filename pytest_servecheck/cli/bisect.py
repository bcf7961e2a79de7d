"""`servecheck bisect`."""

from __future__ import annotations

import argparse
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.text import labelled, printable

if TYPE_CHECKING:
    from pytest_servecheck.gate.bisection import Culprit


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "find the first release where a rule, or one of your models, goes bad"
    parser = commands.add_parser("bisect", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("--good", metavar="SPEC", required=True, help="a release that works")
    parser.add_argument("--bad", metavar="SPEC", required=True, help="a later one that does not")
    parser.add_argument(
        "--rule", metavar="ID[:CASE]", action="append", default=[], help="only this; repeatable"
    )
    parser.add_argument("--models", metavar="DIR", help="check these models, and not the zoo")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.diagnosis.setup import age_notices, read_target
    from pytest_servecheck.gate.bisection import bisect
    from pytest_servecheck.gate.probing import Prober, releases_between

    releases = releases_between(options.good, options.bad)
    for notice in age_notices(read_target(releases[-1], Path.cwd())):
        print(f"{releases[-1]}: {notice}", flush=True)
    models = [f"--servecheck-models={options.models}"] if options.models else []
    selection = [f"--servecheck-rule={rule}" for rule in options.rule]
    selection = selection or ["--servecheck-only=model"] * len(models)
    with tempfile.TemporaryDirectory(prefix="servecheck-bisect-") as scratch:
        probe = Prober(Path(scratch), selection, models)
        culprit = bisect(releases, probe, lambda text: print(printable(text), flush=True))
    if culprit is None:
        print(f"{releases[-1]} is not bad: a gate from {releases[0]} lets it through.")
        return 0
    print(f"\n{_describe(culprit, releases[0], models)}")
    return 1


def _describe(culprit: Culprit, good: str, models: list[str]) -> str:
    from pytest_servecheck.report.verdict_text import grouped

    rules = dict.fromkeys(each.rule for each in culprit.evidence)
    repeat = [
        *("pytest", "--servecheck", f"--servecheck-baseline={good}"),
        *(f"--servecheck-target={culprit.first_bad}", *models),
        *(f"--servecheck-rule={rule}" for rule in rules if not rule.startswith("gate.")),
    ]
    unjudged = f", or one that could not be judged: {', '.join(culprit.skipped)}"
    fields = [
        ("Last good", culprit.last_good),
        ("First bad", culprit.first_bad + (unjudged if culprit.skipped else "")),
        ("Evidence", "\n".join(grouped(culprit.evidence))),
        ("Repeat", shlex.join(repeat)),
    ]
    return labelled(fields)
