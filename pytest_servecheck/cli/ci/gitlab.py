"""Jobs for GitLab CI, in a file that the user's pipeline includes."""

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

PIPELINE, JOBS = ".gitlab-ci.yml", ".gitlab/servecheck.yml"
_ON_A_GPU = (
    f"That one runs once the variable {GPU_RUNNER} names the tag of a shell runner",
    "that has a GPU, Docker and Python 3.10 or later.",
)
_PUBLISHED = "servecheck-report"
# Only a pipeline for merged results has the first.
_BASE = "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"


def files(project: Project, jobs: Sequence[Job]) -> dict[str, str]:
    content = {f"servecheck-{job.name}": _job(project, job) for job in jobs}
    comments = [WRITTEN_BY.format("gitlab"), *ON_A_CPU, *_ON_A_GPU]
    return {
        JOBS: document(comments, content),
        PIPELINE: document((), {"include": [{"local": JOBS}]}),
    }


def _job(project: Project, job: Job) -> dict[str, object]:
    condition = '$CI_PIPELINE_SOURCE == "merge_request_event"'
    rule: dict[str, object] = {"if": f"{condition} && ${GPU_RUNNER}" if job.on_gpu else condition}
    if paths := project.filters([job], JOBS, "**/*"):
        rule["changes"] = paths
    variables = {"GIT_DEPTH": "0", "RUN": "$CI_JOB_ID"} if job.recipe else {"GIT_DEPTH": "0"}
    variables |= {"GIT_SUBMODULE_STRATEGY": "recursive"} if project.has_submodules else {}
    variables["PIP_CACHE_DIR"] = "$CI_PROJECT_DIR/.servecheck/pip"
    variables["SERVECHECK_CACHE_DIR"] = "$CI_PROJECT_DIR/.servecheck/cache"
    variables["REPORT"] = f"$CI_PROJECT_DIR/{_PUBLISHED}"
    after = [f"cat {_PUBLISHED}/summary.md"]
    if job.models == project.top:
        # No report may be written among the models, and GitLab publishes only from there.
        variables["REPORT"] = f"$CI_PROJECT_DIR/../{_PUBLISHED}-$CI_JOB_ID"
        after.insert(0, f'mv "$REPORT" {_PUBLISHED}')
    needs_lfs = project.has_lfs and not job.on_gpu
    return {
        **({"tags": [f"${GPU_RUNNER}"]} if job.on_gpu else {"image": f"python:{PYTHON}"}),
        "rules": [rule],
        "interruptible": True,
        "timeout": "90 minutes",
        "variables": variables,
        "cache": {
            "key": {"prefix": f"servecheck-{job.name}", "files": [REQUIREMENTS]},
            "paths": [".servecheck/pip", ".servecheck/cache/entries"],
        },
        "before_script": [
            # A runner may keep its workspace, and no job must publish an earlier one's verdict.
            f"rm -rf {_PUBLISHED}",
            *["apt-get update && apt-get install -y git-lfs"] * needs_lfs,
            "python3 -m venv .servecheck/venv",
            ". .servecheck/venv/bin/activate",
            f"pip install -r {REQUIREMENTS}",
        ],
        "script": [f'BASE="{_BASE}"', *project.gate(job)],
        "after_script": after,
        "artifacts": {
            "when": "always",
            "expose_as": f"servecheck {job.name}",
            "paths": [f"{_PUBLISHED}/"],
            "reports": {"junit": f"{_PUBLISHED}/junit.xml"},
        },
    }
