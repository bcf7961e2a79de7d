"""One server in one container. Official and local images take the same path."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from docker.errors import APIError, DockerException, NotFound

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, GpuWish, LaunchSpec, Progress, Site
from pytest_servecheck.core.settings import Mount
from pytest_servecheck.core.target import Target
from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.launchers.base import (
    CONTAINER_MARKER,
    LOG_FLOOD_EXIT,
    ExitReason,
    Launcher,
    Process,
    Workspace,
)
from pytest_servecheck.launchers.container import auth_proxy, devices, ownership, request
from pytest_servecheck.launchers.container.container import Container
from pytest_servecheck.launchers.container.daemon import Daemon, connect, reason_of
from pytest_servecheck.launchers.container.failures import explain_container_exit, refusal
from pytest_servecheck.launchers.container.images import Image, find_image, pull_image
from pytest_servecheck.launchers.container.monitor import Monitor
from pytest_servecheck.launchers.container.mounts import bind_mounts, can_mount, split_mounts
from pytest_servecheck.launchers.container.route import choose_route
from pytest_servecheck.launchers.container.watchdog import Watchdog
from pytest_servecheck.launchers.gpu_memory import gpu_memory_held
from pytest_servecheck.launchers.gpus import Gpu, describe_gpus, gpus_for_worker
from pytest_servecheck.launchers.memory import default_cap
from pytest_servecheck.launchers.model_folder import ModelFolder
from pytest_servecheck.launchers.run_folder import IMAGE_NOTE

# Not /models, where an image or the user's mounts may have something already.
REPOSITORY = "/servecheck/models"
# The auth proxy cannot start in a container that is about to exit.
_DYING_S = 2
# Listing them takes a container, so it is done once for all the servers of a target.
_LISTED_GPUS: dict[tuple[object, ...], list[Gpu]] = {}
# Whether the auth proxy can run in an image, once that was tried.
_HAS_PROXY: dict[str, bool] = {}


class ContainerLauncher(Launcher):
    def __init__(
        self,
        target: Target,
        workspace: Workspace,
        models: ModelFolder,
        image: str,
        progress: Progress,
        *,
        wish: GpuWish | None,
        worker: int,
    ) -> None:
        super().__init__(target, workspace)
        self._daemon = connect()
        _reap_once(self._daemon)
        self._route = choose_route(self._daemon, target.settings)
        self._wish, self._worker = wish, worker
        self._image = self._get_image(image, progress)
        self._name = workspace.name.rstrip(".")
        labels = ownership.owner_labels(self._daemon, workspace.run.name)
        self._identity = {"name": self._name, "labels": labels}
        self._ports: Mapping[str, int] = {}
        self._listed_gpus: Sequence[Gpu] = ()
        self._cap = int(target.settings.memory or default_cap(self._daemon.info["MemTotal"]))
        self._is_capped = True
        self._is_open_to_others = False
        self._models = models
        # Whether the server has that folder. If not, each model is sent through the daemon.
        self._is_mounted = False
        self._placed: set[str] = set()
        self._staged_at_start: dict[str, Files] = {}
        self._watchdog: Watchdog | None = None
        self._container: Container | None = None
        self._monitor: Monitor | None = None
        self._endpoints: Mapping[str, Endpoint] | None = None
        self._exit_reason: ExitReason | None = None

    def site(self, ports: Mapping[str, int]) -> Site:
        self._ports = ports
        space = self.workspace
        # Every interface of the container's own: the route decides who gets there.
        env, has_relay = self._image.env, _HAS_PROXY.get(self._image.id, True)
        return Site(REPOSITORY, "0.0.0.0", ports, space.name, space.scratch, env, has_relay)

    def start(self, spec: LaunchSpec, staged: Mapping[str, Files]) -> None:
        (self.workspace.scratch / CONTAINER_MARKER).touch()
        self._watchdog = Watchdog(self._name, self.workspace.scratch)
        if self._wish:
            self._choose_gpus(self._wish)
        self._is_open_to_others = spec.takes_code and not spec.hidden_at
        if spec.hidden_at:
            self._ports = {"proxy": auth_proxy.PROXY_PORT}
        self._is_mounted = can_mount(self._daemon)
        if self._is_mounted:
            (self.workspace.scratch.parent / IMAGE_NOTE).write_text(self._image.id)
            self._models.place(".", {}, for_any_user=True)
            for name, files in staged.items():
                self._models.place(name, files, for_any_user=True)
        with self._daemon.asking_to("start the server"):
            self._container = self._run(spec, staged)
            if self._container:
                container = self._container.get_container_id()
                self._monitor = Monitor(self._daemon, container, self.workspace.log_file)
                seen = self._daemon.api.inspect_container(self._name)
                self._is_capped = bool(seen["HostConfig"].get("Memory"))
                if seen["State"]["Running"]:
                    reached = self._route.endpoints(seen, self._ports)
                    self._endpoints = self._relay(reached, spec) if spec.hidden_at else reached
        self._placed, self._staged_at_start = set(staged), dict(staged)

    def endpoints(self) -> Mapping[str, Endpoint] | None:
        return self._endpoints

    def place(self, name: str, files: Files) -> None:
        # Only this once: equal paths may hold other content later.
        if self._staged_at_start.pop(name, None) == files:
            return
        if self._is_mounted:
            self._models.place(name, files, for_any_user=True)
            return
        assert self._container
        folder = f"{REPOSITORY}/{name}"
        with self._daemon.asking_to(f"copy the model {name}"):
            if name in self._placed:
                failure = self._container.run_as_root("rm", "-rf", "--", folder)
                if failure is not None:
                    cause = f"{folder} cannot be replaced in the container."
                    raise SetupError(cause, evidence=failure)
            self._placed.add(name)
            self._container.copy_files(folder, files)

    def exit_reason(self) -> ExitReason | None:
        if self._exit_reason is None and self._monitor:
            if self._monitor.saw_out_of_memory:
                self._exit_reason = self._out_of_memory(self._cap)
            elif self._monitor.saw_flood:
                self._exit_reason = LOG_FLOOD_EXIT
            elif self._monitor.has_ended:
                self._exit_reason = self._look_up_exit(self._monitor)
        return self._exit_reason

    def stack(self) -> Mapping[str, str]:
        image = {"image": self._image.name, "digest": self._image.digest}
        return {**image, **describe_gpus(self._listed_gpus, self.gpus)}

    def memory(self) -> int | None:
        with suppress(OSError, DockerException):
            stats = self._daemon.api.stats(self._name, stream=False, one_shot=True)
            counts = stats["memory_stats"].get("stats", {})
            # Less the page cache, under the names of cgroups 1 and 2.
            return sum(counts.get(kind, 0) for kind in ("rss", "anon", "shmem")) or None
        return None

    def gpu_memory(self) -> int | None:
        # By UUID, which no GPU of ours has if the daemon is on another machine.
        uuids = [gpu.uuid for gpu in self._listed_gpus if any(map(gpu.is_called, self.gpus))]
        return gpu_memory_held(uuids, self._host_pids)

    def _host_pids(self) -> set[int]:
        with suppress(OSError, DockerException):
            listing = self._daemon.api.top(self._name)
            return {int(row[listing["Titles"].index("PID")]) for row in listing["Processes"]}
        return set()

    def processes(self) -> list[Process]:
        with suppress(OSError, DockerException):
            return self._container.processes() if self._container else []
        return []

    def notices(self) -> list[str]:
        notices = []
        if self._is_open_to_others:
            why = "" if _HAS_PROXY.get(self._image.id, True) else ", as the image runs no python3"
            notices.append(
                "Other users of the daemon's machine could reach the server and make it load a "
                f"model{why}. On a shared machine, use a +local target."
            )
        if not self._is_capped:
            notices.append("The daemon cannot cap memory, so the server had no cap.")
        if not self._daemon.raises_ulimits:
            notices.append(
                "The daemon cannot raise the memlock and stack limits, as NVIDIA advises."
            )
        if self._image.architecture != self._daemon.version["Arch"]:
            notices.append(f"The image is for {self._image.architecture}, and ran emulated.")
        return notices

    def shortage(self, refusal: str) -> SetupError | None:
        if "shared memory" not in refusal or "No space left" not in refusal:
            return None
        size = self.target.settings.shm_size.human_readable()
        return SetupError(
            f"The container's shared memory of {size} is used up.",
            "Raise the 'shm-size' setting, and give production as much (--shm-size).",
            refusal,
        )

    def log(self, start: int = 0) -> str:
        if self._monitor:
            self._monitor.catch_up()
        return super().log(start)

    def stop(self) -> None:
        watchdog, self._watchdog = self._watchdog, None
        self._exit_reason = self._exit_reason or ExitReason("The server was stopped.")
        # If the daemon fails us, the marker stays, and a later sweep removes the container.
        with suppress(OSError):
            if watchdog:
                self._remove()
            self._models.remove()
            (self.workspace.scratch / CONTAINER_MARKER).unlink(missing_ok=True)
            shutil.rmtree(self.workspace.scratch)
        # Not reached after a second Ctrl-C, which leaves the rest to the watchdog.
        if watchdog:
            watchdog.dismiss()
        self._trim_log()

    def _relay(self, at: Mapping[str, Endpoint], spec: LaunchSpec) -> Mapping[str, Endpoint] | None:
        assert self._watchdog
        assert self._container
        try:
            key = auth_proxy.start_auth_proxy(self._container, self._image)
        except auth_proxy.NoAuthProxy as error:
            if wait_until(self.exit_reason, _DYING_S):
                return None
            # Where the proxy has run before, this is a fault, and no reason to go without.
            if _HAS_PROXY.setdefault(self._image.id, False):
                raise SetupError(error.cause, evidence=error.evidence) from None
            raise
        _HAS_PROXY[self._image.id] = True
        return self._watchdog.relay(at["proxy"], key, spec.hidden_at)

    def _get_image(self, name: str, progress: Progress) -> Image:
        if image := find_image(self._daemon, name):
            return image
        if self._wish:
            devices.refuse_without_hardware(self._daemon)
        return pull_image(self._daemon, name, self.workspace.run, progress)

    def _choose_gpus(self, wish: GpuWish) -> None:
        ids = devices.granted_gpus(self._daemon, self.target.settings)
        key = (self._daemon, self._image.id, *ids)
        if key not in _LISTED_GPUS:
            _LISTED_GPUS[key] = devices.list_gpus(self._daemon, self._image, ids, **self._identity)
        self._listed_gpus = _LISTED_GPUS[key]
        # The list is a container's, which numbers its GPUs anew.
        if not ids or (len(ids) == len(self._listed_gpus) and all(map(str.isdigit, ids))):
            ids = [gpu.uuid for gpu in self._listed_gpus]
        self.gpus = ids if self.target.settings.gpus else gpus_for_worker(ids, wish, self._worker)

    def _run(self, spec: LaunchSpec, staged: Mapping[str, Files]) -> Container | None:
        """What a daemon may refuse is given up, a piece at a time."""
        while True:
            container = self._describe(spec, staged)
            try:
                return container.start()
            except APIError as error:
                container.stop()
                said = reason_of(error).lower()
                if self._daemon.raises_ulimits and "rlimit" in said:
                    self._daemon.raises_ulimits = False
                elif self._is_mounted and "mount" in said:
                    self._is_mounted = False
                elif "already in use" in said or "already allocated" in said:
                    self._exit_reason = ExitReason(reason_of(error), port_taken=True)
                    return None
                else:
                    about_gpu = self._wish and devices.gpu_refusal(error)
                    raise about_gpu or refusal(error) from None

    def _describe(self, spec: LaunchSpec, staged: Mapping[str, Files]) -> Container:
        settings = self.target.settings
        mounts, copies = split_mounts(
            self._daemon, settings.mounts, settings.user or self._image.user
        )
        contents = [(source, target) for target, source in copies.items()]
        if self._is_mounted:
            mounts.insert(0, Mount(source=self._models.path, target=REPOSITORY, writable=True))
        else:
            contents.append((b"", f"{REPOSITORY}/.keep"))
            for name, files in staged.items():
                contents += [(files[path], f"{REPOSITORY}/{name}/{path}") for path in files]
        gpus = devices.asking_for(self._daemon, self.gpus) if self._wish else devices.NO_GPUS
        container = Container(
            self._daemon,
            self._image.id,
            self._route.network,
            env={**gpus.env, **spec.env},
            user=settings.user,
            mounts=bind_mounts(mounts),
            transferables=contents,
            device_requests=list(gpus.requests),
            **self._identity,
            **request.program(spec, self._image, settings),
            **request.limits(settings, self._cap, raise_ulimits=self._daemon.raises_ulimits),
        )
        # The methods of testcontainers publish on every interface.
        container.ports = self._route.bindings(self._ports)
        return container

    def _look_up_exit(self, monitor: Monitor) -> ExitReason | None:
        try:
            state = self._daemon.api.inspect_container(self._name)["State"]
        except NotFound:
            return ExitReason("Another program removed the server's container.")
        except OSError:
            return ExitReason("The container daemon stopped answering.", "Check that it runs.")
        if state["Running"]:
            return None
        monitor.finish()
        if state["OOMKilled"] or monitor.saw_out_of_memory:
            return self._out_of_memory(self._cap)
        architecture = self._daemon.version["Arch"]
        return explain_container_exit(state["ExitCode"], self.log(), self._image, architecture)

    def _remove(self) -> None:
        if self._monitor:
            self._monitor.catch_up()
        if self._container:
            self._container.stop()
        else:
            # A start that was cut short may have created it all the same.
            ownership.remove_container(self._daemon, self._name)
        if self._monitor:
            self._monitor.finish()


@cache
def _reap_once(daemon: Daemon) -> None:
    # What cannot be removed now is no reason to fail this run.
    with suppress(SetupError):
        ownership.reap_containers(daemon)
