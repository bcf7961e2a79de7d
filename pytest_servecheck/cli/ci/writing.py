"""Write a CI service's files beside the user's own, and say what is left to do."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from pytest_servecheck.cli.ci import github, gitlab
from pytest_servecheck.cli.ci.jobs import plan_jobs
from pytest_servecheck.cli.ci.scripts import GPU_RUNNER, REQUIREMENTS, Project
from pytest_servecheck.cli.discovery.deployments import Source
from pytest_servecheck.cli.discovery.files import read_text
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.secret_values import VARIABLE
from pytest_servecheck.core.settings import find_settings
from pytest_servecheck.harness.commits.git import Git

_PACKAGE = "pytest-servecheck"


def write_ci(service: str, sources: Sequence[Source]) -> Iterator[str]:
    """For the settings in this folder. Yields what to tell the user."""
    settings, file = find_settings(Path.cwd())
    assert file
    git = Git.around(Path.cwd())
    project = Project(git.top if git else Path.cwd(), file)
    if not (jobs := plan_jobs(settings, sources)):
        raise BadInput(
            "No target has a folder of models that a job could hold against the base commit's.",
            "Give a release or an image the setting 'model-repository'.",
        )
    files = (github if service == "github" else gitlab).files(project, jobs)
    requirement, advice = _own_requirement()
    for name, text in {**files, REQUIREMENTS: f"{requirement}\n"}.items():
        if _create(project.top / name, text):
            yield f"Wrote {name}.{advice if name == REQUIREMENTS else ''}"
        elif name != gitlab.PIPELINE:
            yield f"{name} exists, and is left as it is. Remove it to have it written anew."
        elif gitlab.JOBS not in read_text(project.top / name):
            yield f"{name} is left as it is. Add to it: include: [local: {gitlab.JOBS}]"
    if any(job.on_gpu for job in jobs):
        yield f"To gate on a GPU too, set the CI variable {GPU_RUNNER} to your runner's label."
    if service == "gitlab" and any(job.target.in_container and not job.on_gpu for job in jobs):
        yield "One job runs an image, so give it a runner with Docker."
    texts = (text for job in jobs for text in job.target.settings.env.values())
    if needed := sorted({name for text in texts for name in VARIABLE.findall(text)}):
        yield f"Give the jobs these variables, which your settings use: {', '.join(needed)}."


def _own_requirement() -> tuple[str, str]:
    """From where this copy came. A name alone would install whatever an index has under it."""
    installed = distribution(_PACKAGE)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if not origin and installed.read_text("INSTALLER"):
        return f"{_PACKAGE}=={installed.version}", ""
    if url.scheme not in ("", "file") and (vcs := origin.get("vcs_info")):
        # Over SSH the name before the host is no secret, and is needed.
        host = url.netloc if url.scheme == "ssh" and not url.password else url.netloc.split("@")[-1]
        inner = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        place = f"{vcs['vcs']}+{url.scheme}://{host}{url.path}@{vcs['commit_id']}{inner}"
        return f"{_PACKAGE} @ {place}", ""
    wheel = f"vendor/pytest_servecheck-{installed.version}-py3-none-any.whl"
    return f"./{wheel}", f" Commit servecheck's wheel as {wheel}, or name another source there."


def _create(file: Path, text: str) -> bool:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if is_new := not (file.exists() or file.is_symlink()):
            with file.open("x", encoding="utf-8", newline="\n") as stream:
                stream.write(text)
    except OSError as error:
        raise BadInput(f"{file} cannot be written: {error.strerror}.") from None
    return is_new
