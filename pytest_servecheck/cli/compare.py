"""`servecheck compare`."""

from __future__ import annotations

import argparse
from pathlib import Path


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "gate one stored report against another"
    parser = commands.add_parser("compare", help=summary, description=f"{summary.capitalize()}.")
    for name, role in (("old", "baseline"), ("new", "candidate")):
        text = f"the {role}'s report: its folder or its report.json, with #TARGET to pick one"
        parser.add_argument(name, metavar=name.upper(), help=text)
    parser.add_argument("--strict", action="store_true", help="any failure blocks, a known one too")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write the gate's report there")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.core.errors import SetupError
    from pytest_servecheck.core.settings import find_settings
    from pytest_servecheck.core.text import printable
    from pytest_servecheck.diagnosis.inspector import inspector_named
    from pytest_servecheck.gate.comparing import compare_reports
    from pytest_servecheck.report.folder import prepare_folder, refuse_to_overwrite, write_report
    from pytest_servecheck.report.reading import read_report, report_file, split_reference
    from pytest_servecheck.report.terminal import overview_lines

    given = [split_reference(each, Path()) for each in (options.old, options.new)]
    if options.out:
        refuse_to_overwrite([report_file(path) for path, _ in given], options.out)
        prepare_folder(options.out)
    settings, _ = find_settings(Path.cwd())
    settings = settings.model_copy(update={"strict": settings.strict or options.strict})
    old, new = ((read_report(path), chosen) for path, chosen in given)
    report = compare_reports(old, new, settings)
    lines = []
    for target in report.targets:
        notices = inspector_named(target.server).age_notices(target.version or "")
        lines += [printable(f"{target.spec}: {notice}") for notice in notices]
    print(*lines, *overview_lines(report), sep="\n")
    if options.out:
        try:
            write_report(report, options.out, [old[0].recordings, new[0].recordings])
        except OSError as error:
            raise SetupError(f"Writing to {options.out} failed: {error.strerror}.") from None
    return 2 if any(verdict.errors for verdict in report.verdicts) else int(not report.passed)
