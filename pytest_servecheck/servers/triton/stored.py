"""The user's models: what their folders show, and which of them a hosted backend cannot take."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_servecheck.artifacts.files import is_present
from pytest_servecheck.artifacts.load_imports import ModelCode
from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.target import Target
from pytest_servecheck.servers.base import StoredModel
from pytest_servecheck.servers.triton.arguments import values_of
from pytest_servecheck.servers.triton.frameworks import packages_needed, runtime_of
from pytest_servecheck.servers.triton.model_folder import (
    MODEL_CLASS,
    OWN_STUB,
    SUPPLIED_MODULES,
    config_of,
    dependencies,
    model_file,
    refuse_broken_links,
    served_versions,
)

HOSTING_LIMIT = re.compile(r"A hosted backend [^\n]*? Use Triton's image\.")
DROPPED_ROWS = re.compile(r"Hosted model (?P<model>.+?) drops rows: (?P<how>[^\n]*\.)")
# Triton starts a hosted backend through a shell, with the name of the model's file unquoted.
_MEANT_FOR_A_SHELL = re.compile(r"""[\s'"`$&;|<>()\\]""")
_AGENTS = "/opt/tritonserver/repoagents"


def read_model(folder: Path) -> StoredModel:
    versions = tuple(each.name for each in served_versions(folder))
    runtime, called = runtime_of(folder) or "", tuple(dependencies(folder))
    if any(is_present(folder / each / f"libtriton_{runtime}.so") for each in (".", *versions)):
        # It brings its own backend, so the server need not have one.
        runtime = ""
    packages = packages_needed(folder)
    return StoredModel(
        folder, {".": folder}, versions, runtime, depends_on=called, packages=packages
    )


def code_at_load(target: Target, name: str, folder: Path) -> list[ModelCode]:
    """None of a model that brings its own environment, stub or backend."""
    config, stored = config_of(folder), read_model(folder)
    if stored.runtime != "python" or values_of(target.settings.arguments, "--backend-directory"):
        return []
    if is_present(folder / OWN_STUB) or (config and "EXECUTION_ENV_PATH" in config.parameters):
        return []
    return [
        ModelCode(
            file, (version, folder), MODEL_CLASS, ("__init__", "initialize"), SUPPLIED_MODULES
        )
        for version in served_versions(folder, config)
        if (file := model_file(version, config)) and file.parent == version
    ]


def vet_model(folder: Path, spec: LaunchSpec) -> None:
    config = config_of(folder) if runtime_of(folder) in spec.hosted else None
    if config and _MEANT_FOR_A_SHELL.search(name := config.default_model_filename):
        raise NotRun(
            f"{folder.name} cannot run here. A hosted backend cannot load a file named {name!r}. "
            "Rename it, or use Triton's image."
        )
    refuse_broken_links(folder)
    _require_agents(folder, spec)


def _require_agents(folder: Path, spec: LaunchSpec) -> None:
    """A wheel has none. Any other server, or one given a folder of them, answers for itself."""
    if not spec.build or values_of(spec.command, "--repoagent-directory"):
        return
    config = config_of(folder)
    for name in (each.name for each in config.model_repository_agents.agents) if config else ():
        if not is_present(Path(_AGENTS, name, f"libtritonrepoagent_{name}.so")):
            # Source: `build.py` of triton-inference-server/server, which builds this one alone.
            image = "Use Triton's image, with --servecheck-target=triton:YY.MM, or name"
            raise NotRun(
                f"{folder.name} needs the repository agent {name}, and a local server has none. "
                f"{image if name == 'checksum' else 'Name'} the folder that has it: "
                'arguments = ["--repoagent-directory=DIR"].'
            )
