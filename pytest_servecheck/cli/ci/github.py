"""Workflows for GitHub Actions: one for a hosted runner, and one for a runner with a GPU."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_servecheck.cli.ci.jobs import Job
from pytest_servecheck.cli.ci.scripts import (
    GPU_RUNNER,
    ON_A_CPU,
    PYTHON,
    REQUIREMENTS,
    WRITTEN_BY,
    Project,
    document,
)

_ON_A_GPU = (
    f"It runs once the repository's variable {GPU_RUNNER} names the label of a runner",
    "that has a GPU and Docker. It does not run for a pull request from a fork.",
)
_IS_TRUSTED = "github.event.pull_request.head.repo.full_name == github.repository"
_UNLESS_CANCELLED = "${{ !cancelled() }}"
# A runner empties that folder for each job, so no earlier verdict can be published.
_REPORT = "${{ runner.temp }}/servecheck-report"
_CACHE = "${{ runner.temp }}/servecheck-cache"


def files(project: Project, jobs: Sequence[Job]) -> dict[str, str]:
    found = {}
    for name, on_gpu, about in (
        ("servecheck", False, ON_A_CPU),
        ("servecheck-gpu", True, _ON_A_GPU),
    ):
        if own := [job for job in jobs if job.on_gpu == on_gpu]:
            file = f".github/workflows/{name}.yml"
            paths = project.filters(own, file, "**")
            workflow = {
                "name": name,
                "on": {"pull_request": {"paths": paths} if paths else {}},
                "permissions": {"contents": "read"},
                "concurrency": {"group": name + "-${{ github.ref }}", "cancel-in-progress": True},
                "jobs": {job.name: _job(project, job) for job in own},
            }
            found[file] = document([WRITTEN_BY.format("github"), *about], workflow)
    return found


def _job(project: Project, job: Job) -> dict[str, object]:
    # The merge commit, and its first parent: the base.
    checkout: dict[str, object] = {"fetch-depth": 2}
    checkout |= {"lfs": True} if project.has_lfs else {}
    checkout |= {"fetch-depth": 0, "submodules": "recursive"} if project.has_submodules else {}
    files = "${{ hashFiles('**/pyproject.toml', '**/*requirements*.txt') }}"
    cache = {"path": f"{_CACHE}/entries", "key": f"servecheck-{job.name}-{files}"}
    env = {"BASE": "HEAD^1", "REPORT": _REPORT}
    env |= {"RUN": "${{ github.run_id }}"} if job.recipe else {}
    env |= {"SERVECHECK_CACHE_DIR": _CACHE} if job.target.how == "local" else {}
    steps = [
        {"uses": "actions/checkout@v4", "with": checkout},
        {
            "uses": "actions/setup-python@v5",
            "with": {
                "python-version": PYTHON,
                "cache": "pip",
                "cache-dependency-path": REQUIREMENTS,
            },
        },
        *[{"uses": "actions/cache@v4", "with": cache}] * (job.target.how == "local"),
        {"run": f"pip install -r {REQUIREMENTS}"},
        {"name": "Gate", "env": env, "run": "\n".join([*project.gate(job), ""])},
        {
            "name": "Show the verdict",
            "if": _UNLESS_CANCELLED,
            "env": {"REPORT": _REPORT},
            "run": 'cat "$REPORT/summary.md" >> "$GITHUB_STEP_SUMMARY"',
        },
        {
            "uses": "actions/upload-artifact@v4",
            "if": _UNLESS_CANCELLED,
            "with": {"name": f"servecheck-{job.name}", "path": _REPORT},
        },
    ]
    runner = {"runs-on": "ubuntu-latest"}
    if job.on_gpu:
        label = f"vars.{GPU_RUNNER}"
        runner = {"if": f"{label} != '' && {_IS_TRUSTED}", "runs-on": f"${{{{ {label} }}}}"}
    return {**runner, "timeout-minutes": 90, "steps": steps}
