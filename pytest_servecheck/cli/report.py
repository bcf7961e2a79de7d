"""`servecheck report`."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_servecheck.core.errors import BadInput, SetupError


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "merge the reports of separate jobs or shards into one"
    parser = commands.add_parser("report", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "reports", metavar="FILE", nargs="+", type=Path, help="a job's report.json, or its folder"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="write the merged report there")
    parser.add_argument(
        "--matrix", metavar="FILE", type=Path, help="write where the targets differ, as Markdown"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.core.files import write_atomically
    from pytest_servecheck.report import folder, ownership
    from pytest_servecheck.report.matrix import matrix_markdown
    from pytest_servecheck.report.merging import merge_reports
    from pytest_servecheck.report.reading import read_report
    from pytest_servecheck.report.terminal import overview_lines

    files = _files_to_read(options)
    if options.out:
        folder.refuse_to_overwrite(files, options.out)
        folder.prepare_folder(options.out)
    jobs = [read_report(file) for file in files]
    runs = jobs
    if any(job.report.shard for job in jobs):
        # Only now, since it imports all that a gate needs.
        from pytest_servecheck.gate.shard_merging import whole_runs

        runs = whole_runs(jobs)
    report = runs[0].report if len(runs) == 1 and jobs[0].report.shard else merge_reports(runs)
    print(*overview_lines(report), sep="\n")
    try:
        if written := options.out:
            for number, job in enumerate(jobs, 1):
                logs = ownership.copied_logs(job.file.parent)
                folder.copy_logs(logs, written, prefix=f"job{number}-")
            folder.write_report(report, written, [job.recordings for job in jobs])
        if written := options.matrix:
            written.parent.mkdir(parents=True, exist_ok=True)
            ownership.require_free(written, ownership.is_matrix)
            write_atomically(written, matrix_markdown(report))
    except OSError as error:
        raise SetupError(f"Writing to {written} failed: {error.strerror}.") from None
    return int(not report.passed)


def _files_to_read(options: argparse.Namespace) -> list[Path]:
    if not (options.out or options.matrix):
        raise BadInput("There is nothing to write.", "Add --out=DIR, --matrix=FILE or both.")
    files = [path / "report.json" if path.is_dir() else path for path in options.reports]
    by_place = {file.resolve(): file for file in files}
    if options.matrix and (options.matrix.is_dir() or options.matrix.resolve() in by_place):
        raise BadInput(f"The matrix would replace {options.matrix}.", "Name a Markdown file.")
    return list(by_place.values())
