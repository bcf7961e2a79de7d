"""The gates that a repository's CI runs, whichever service runs them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.cli.discovery.deployments import Source, sources_for
from pytest_servecheck.cli.discovery.images import Recipe
from pytest_servecheck.core.model_settings import without_function
from pytest_servecheck.core.settings import Settings, read_table, validate_settings
from pytest_servecheck.core.target import Target, parse_target
from pytest_servecheck.harness.plan import DEFAULT_TARGET
from pytest_servecheck.servers.base import server_kind


@dataclass(frozen=True)
class Job:
    name: str
    # What `--servecheck-target` takes for it, and the target that this is.
    typed: str
    target: Target
    on_gpu: bool
    # Each side's image is built, where the repository says how.
    recipe: Recipe | None = None

    @property
    def models(self) -> Path:
        assert isinstance(self.target.settings.model_repository, Path)
        return self.target.settings.model_repository


def plan_jobs(settings: Settings, sources: Sequence[Source]) -> list[Job]:
    """For each deployed target that has models, a gate on the CPU and one on a GPU."""
    named = [name for name in settings.targets if name != settings.baseline]
    deployed = list(_gateable(settings.target or named or [DEFAULT_TARGET], settings))
    stand_ins = [each for each in _gateable(named, settings) if each.how == "local"]
    on_cpu = {each.spec: each for target in deployed if (each := _for_a_cpu(target, stand_ins))}
    jobs = [Job("cpu", typed, each, on_gpu=False) for typed, each in on_cpu.items()]
    for target in deployed:
        kind = server_kind(target.server)
        if kind.is_built_for_gpu(target) and not kind.why_no_gpu(target)[0]:
            jobs.append(Job("gpu", target.spec, target, True, _recipe(target, deployed, sources)))
    return [_named(job, jobs) for job in jobs]


def watched_paths(jobs: Sequence[Job], file: Path) -> list[Path]:
    """The files and folders in which a change can change these jobs' verdicts."""
    found = [file]

    def note(path: Path) -> Path:
        found.append(path)
        return path

    if any(job.target.how == "local" for job in jobs):
        validate_settings(read_table(file), file.parent, str(file), locate=note)
    for job in jobs:
        settings = job.target.settings
        found += [job.models, *(mount.source for mount in settings.mounts)]
        found += [each.resolve() for each in job.models.rglob("*") if each.is_symlink()]
        words = (re.split("[=,:]", text) for text in (*settings.arguments, *settings.env.values()))
        paths = (file.parent / word for each in (*words, settings.preload) for word in each if word)
        found += filter(os.path.exists, paths)
        for model in settings.models.values():
            found += [path for sample in model.samples for path in sample.files()]
            found += [Path(without_function(model.reference or str(file)))]
        if job.recipe:
            found += [file.parent / each for each in job.recipe.reads]
    return [Path(os.path.normpath(each)) for each in found]


def _gateable(names: Sequence[str], settings: Settings) -> Iterator[Target]:
    for typed in names:
        name = typed if typed in settings.targets else None
        target = parse_target(settings.targets[name].spec if name else typed)
        target = replace(target, name=name, settings=settings.for_target(name))
        is_one = target.how != "url" and not target.binary and ".." not in target.what
        if is_one and isinstance(target.settings.model_repository, Path):
            yield target


def _for_a_cpu(target: Target, stand_ins: Sequence[Target]) -> Target | None:
    """A hosted runner has too little disk for most images."""
    if target.how == "local":
        return target
    place = (target.server, target.settings.model_repository)
    for each in stand_ins:
        if (each.server, each.settings.model_repository) == place:
            return each
    kind = server_kind(target.server)
    if not (spec := kind.nearest_local(target)):
        return None if kind.image_needs_gpu else target
    return replace(
        parse_target(spec), name=target.name and f"{target.name}={spec}", settings=target.settings
    )


def _recipe(target: Target, deployed: Sequence[Target], sources: Sequence[Source]) -> Recipe | None:
    """The release in a Dockerfile may have moved on since the settings were written."""
    if not target.in_container:
        return None
    folders = {
        each: Path(os.path.relpath(str(each.settings.model_repository)))
        for each in deployed
        if each.server == target.server
    }
    own = sources_for(target.server, folders[target], list(set(folders.values())), sources)
    same = [each for each in own if each.spec == target.runs]
    return next((e.image.build for e in same or own if e.image and e.image.build), None)


def _named(job: Job, jobs: Sequence[Job]) -> Job:
    alike = [each for each in jobs if each.on_gpu == job.on_gpu]
    if len(alike) == 1:
        return job
    words = [re.sub(r"[^a-z0-9]+", "-", each.typed.lower()).strip("-") for each in alike]
    place = alike.index(job)
    word = words[place] if words[place] and words.count(words[place]) == 1 else str(place + 1)
    return replace(job, name=f"{job.name}-{word}")
