"""tensorflow_model_server's command line. Source: model_servers/main.cc of tensorflow/serving."""

from __future__ import annotations

import sys
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.launch import LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.settings import expand_variables
from pytest_servecheck.core.target import Target
from pytest_servecheck.servers.tfserving.config import (
    BATCHING_FILE,
    BATCHING_FOLDER,
    CONFIG_FILE,
    CONFIG_FOLDER,
    config_files,
)
from pytest_servecheck.servers.tfserving.layout import entry_in

PER_MODEL_BATCHING = "--enable_per_model_batching_parameters"

_CONFIG_FLAG = "--model_config_file="
# No call gives the version, so the program is made to say it in the log.
_SAY_VERSION = ("sh", "-c", '"$0" --version && exec "$@"')
# TensorFlow takes all of a GPU's memory at once, and some checks start a second server.
_SHARE_THE_GPU = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_CONFINEMENT = Path(__file__).with_name("confinement.py")


def launch_spec(
    target: Target, site: Site, options: StartOptions, progress: Progress
) -> LaunchSpec:
    if options.remote_repository:
        raise BadInput(
            "TensorFlow Serving cannot list the models of a remote repository.",
            "Copy them to a folder, or check a running server with tfserving+url:URL.",
        )
    program = str(target.binary.absolute()) if target.binary else "tensorflow_model_server"
    ours = [*_serving_flags(site), *_zoo_flags(site, options)]
    # The last use of a flag wins.
    command = [program, *target.settings.arguments, *ours, *options.arguments]
    if preload := (*target.settings.preload, *options.preload):
        command = ["env", f"LD_PRELOAD={':'.join(preload)}", *command]
    command = [*_SAY_VERSION, program, *command]
    hidden_at = {}
    if not target.in_container:
        ports = ",".join(map(str, site.ports.values()))
        confined = [sys.executable, "-I", "-S", str(_CONFINEMENT), str(site.scratch), ports]
        command = [*confined, *command]
        hidden_at = {name: f"{site.scratch}/{port}" for name, port in site.ports.items()}
    at_start = {name: entry_in(options.staged[name]) for name in options.load_at_start}
    given = {**expand_variables(target.settings.env, "env"), **options.env}
    # The user's models have the GPU to themselves, as in production.
    added = {} if options.release_defaults else _SHARE_THE_GPU
    added = {name: value for name, value in added.items() if name not in given}
    return LaunchSpec(
        tuple(command),
        env={**added, **given},
        added_flags=(*ours, *(f"{name}={value}" for name, value in added.items())),
        staged={CONFIG_FOLDER: config_files(site.repository, at_start)},
        # The official one adds its own flags, and hides the server behind a shell.
        replaces_entrypoint=True,
        # gRPC's HandleReloadConfigRequest loads a SavedModel from any path.
        takes_code=True,
        hidden_at=hidden_at,
    )


def repository_of(spec: LaunchSpec) -> str:
    """As the server sees it."""
    flag = next(each for each in spec.added_flags if each.startswith(_CONFIG_FLAG))
    return flag.removeprefix(_CONFIG_FLAG).removesuffix(f"/{CONFIG_FOLDER}/{CONFIG_FILE}")


def _serving_flags(site: Site) -> list[str]:
    return [
        f"--port={site.ports['grpc']}",
        f"--rest_api_port={site.ports['http']}",
        f"{_CONFIG_FLAG}{site.repository}/{CONFIG_FOLDER}/{CONFIG_FILE}",
        "--model_config_file_poll_wait_seconds=1",
        # By default a bad model is tried five more times, a minute apart, and holds up all others.
        "--max_num_load_retries=0",
        # A model and its labels are added in one step.
        "--allow_version_labels_for_unavailable_models=true",
    ]


def _zoo_flags(site: Site, options: StartOptions) -> list[str]:
    if options.release_defaults:
        return []
    flags = [
        "--file_system_poll_wait_seconds=1",
        # Each request that waits for its batch holds a thread.
        "--rest_api_num_threads=16",
        "--enable_batching=true",
    ]
    if BATCHING_FOLDER not in options.staged:
        return [*flags, f"{PER_MODEL_BATCHING}=true"]
    file = f"{site.repository}/{BATCHING_FOLDER}/{BATCHING_FILE}"
    return [*flags, f"{PER_MODEL_BATCHING}=false", f"--batching_parameters_file={file}"]
