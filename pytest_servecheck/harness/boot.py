"""Start one server, and wait until it answers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.launch import (
    Endpoint,
    GpuWish,
    LaunchSpec,
    Progress,
    StartOptions,
    StartOtherwise,
)
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.progress import working_on
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.text import last_lines, last_words
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.diagnosis.explanation import cause_and_fix
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.environments.cache import writable_folder
from pytest_servecheck.harness.plan import PlannedTarget
from pytest_servecheck.harness.server import Server
from pytest_servecheck.harness.started_server import StartedServer
from pytest_servecheck.launchers.base import ExitReason, Launcher
from pytest_servecheck.launchers.process import ProcessLauncher
from pytest_servecheck.launchers.run_folder import RunFolder
from pytest_servecheck.launchers.url import UrlLauncher
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.servers.base import ServerKind

_PORT_ATTEMPTS = 4
# By convention on a disk, where /tmp may be in memory.
_LARGE_TEMPORARY_FILES = Path("/var/tmp")
# ONNX Runtime would report to its maker, and keep a device id in the user's home.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}
_IGNORED_PRELOAD = re.compile(r"object '(.*)' from LD_PRELOAD cannot be preloaded.*")


@dataclass(frozen=True)
class RunContext:
    run: RunFolder
    # The number of this xdist worker, which picks its GPUs.
    worker: int
    progress: Progress


class ExitedAtStart(SetupError):
    def __init__(self, reason: ExitReason, log: str, target: Target) -> None:
        if not reason.fix:
            cause, fix = cause_and_fix(log, setup_of(target))
            reason = replace(reason, cause=f"{reason.cause}\n{cause}".strip(), fix=fix)
        fix = reason.fix or "Check the target's arguments and environment against its log."
        super().__init__(
            f"The server ended before it answered. {reason.cause}", fix, last_words(log)
        )
        self.reason = reason


def boot(target: PlannedTarget, options: StartOptions, around: RunContext, *, gpu: bool) -> Server:
    for _ in range(_PORT_ATTEMPTS - 1):
        try:
            return _boot_once(target, options, around, gpu)
        except StartOtherwise:
            continue
        except ExitedAtStart as error:
            if not error.reason.port_taken:
                raise
    return _boot_once(target, options, around, gpu)


def _boot_once(
    target: PlannedTarget, options: StartOptions, around: RunContext, gpu: bool
) -> Server:
    kind = target.kind
    model = None if options.load_at_start else kind.model_at_start
    launcher = _launcher(target, around, options.gpus if gpu else None)
    try:
        if target.how == "url":
            return Server(kind, launcher, LaunchSpec(()), _reach(kind, launcher), gpu=False)
        if model:
            staged = {**options.staged, model.name: kind.layout(model, gpu=gpu)}
            options = replace(options, staged=staged, load_at_start=(model.name,))
        spec = kind.launch_spec(target, launcher.site(kind.ports), options, around.progress)
        spec = replace(spec, env={**_NO_TELEMETRY, **spec.env})
        launcher.start(spec, {**spec.staged, **options.staged})
        with working_on("starting the server"):
            endpoints = _wait_until_live(kind, launcher, options.load_timeout_s)
        _refuse_ignored_preload(launcher.log())
        server = StartedServer(kind, launcher, spec, endpoints, gpu=gpu)
        server.has_users_models, server.started_with = options.release_defaults, model
        return server
    except BaseException as error:
        launcher.stop()
        if isinstance(error, CheckFailed):
            cause = f"The server does not say what it is. {error.observed}"
            raise SetupError(cause, evidence=error.evidence) from None
        raise


def places_for_models() -> list[Path]:
    """Where copies of model files may go, if the run's own folder does not suit them."""
    return [each for each in (_LARGE_TEMPORARY_FILES, writable_folder("models")) if each]


def _launcher(target: PlannedTarget, around: RunContext, gpus: GpuWish | None) -> Launcher:
    workspace = around.run.workspace(target.spec)
    if target.how == "url":
        return UrlLauncher(target, workspace)
    repository = target.settings.model_repository
    folder = repository if isinstance(repository, Path) else None
    models = around.run.model_folder(workspace, folder, places_for_models())
    if target.in_container:
        # Imported only now: a run of local processes has no use for a Docker client.
        from pytest_servecheck.launchers.container.launcher import ContainerLauncher

        image = target.kind.image(target)
        return ContainerLauncher(
            target, workspace, models, image, around.progress, wish=gpus, worker=around.worker
        )
    return ProcessLauncher(target, workspace, models, wish=gpus, worker=around.worker)


def _wait_until_live(
    kind: ServerKind, launcher: Launcher, load_timeout_s: float
) -> Mapping[str, Endpoint]:
    settings = launcher.target.settings
    own_s = None if "start_timeout" in settings.model_fields_set else kind.start_timeout_s
    timeout_s = (own_s or settings.start_timeout) + load_timeout_s

    def look() -> Mapping[str, Endpoint] | None:
        if reason := launcher.exit_reason():
            raise ExitedAtStart(reason, launcher.log(), launcher.target)
        if endpoints := launcher.endpoints():
            with (
                closing(kind.client(endpoints["http"], "http-json", 2)) as client,
                suppress(NoReply),
            ):
                return endpoints if client.live() else None
        return None

    if endpoints := wait_until(look, timeout_s):
        return endpoints
    raise SetupError(
        f"The server did not answer within {timeout_s:g} s.",
        "If it is only slow, raise the 'start-timeout' setting.",
        last_lines(launcher.log()),
    )


def _reach(kind: ServerKind, launcher: Launcher) -> Mapping[str, Endpoint]:
    """A running server is asked once: there is no start to wait for."""
    endpoints, settings = launcher.endpoints(), launcher.target.settings
    assert endpoints
    with closing(kind.client(endpoints["http"], "http-json", settings.request_timeout)) as client:
        try:
            status = client.server_metadata().status
        except NoReply as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in error.evidence
            fix = "Name its authority in the 'ca-file' setting." if untrusted else "Check the URL."
            cause = "The server's certificate is not trusted." if untrusted else error.observed
            raise SetupError(cause, fix, error.evidence) from None
    if status.code in ("HTTP 401", "HTTP 403"):
        fix = "Give its credentials in the 'headers' setting."
        raise SetupError("The server turned the request away.", fix, str(status))
    return endpoints


def _refuse_ignored_preload(log: str) -> None:
    """The loader only warns, and the server would start without the library's ops."""
    if ignored := _IGNORED_PRELOAD.search(log):
        raise SetupError(
            f"The loader ignored the preloaded library {ignored[1]}.",
            "Give the path of a library for this machine, as the server sees it.",
            ignored[0],
        )
