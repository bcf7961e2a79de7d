"""Run a server as a local process, under a watchdog."""

from __future__ import annotations

import errno
import ipaddress
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, GpuWish, LaunchSpec, Site
from pytest_servecheck.core.plain_paths import plain_path
from pytest_servecheck.core.target import Target
from pytest_servecheck.launchers.base import (
    LOG_FLOOD_BYTES,
    LOG_FLOOD_EXIT,
    LOOPBACK,
    MACHINE_FULL_EXIT,
    ExitReason,
    GpuRefused,
    Launcher,
    Process,
    Workspace,
    explain_exit,
)
from pytest_servecheck.launchers.descendants import DescendantTracker
from pytest_servecheck.launchers.gpu_memory import gpu_memory_held
from pytest_servecheck.launchers.gpus import (
    describe_gpus,
    gpus_for_worker,
    host_gpus,
    named_host_gpus,
    usable_host_gpus,
)
from pytest_servecheck.launchers.leaked_folders import remove_leaked_folders
from pytest_servecheck.launchers.leftovers import (
    OWNER_VARIABLE,
    SHARED_MEMORY,
    memory_held,
    remove_leftovers,
    remove_shared_memory,
)
from pytest_servecheck.launchers.memory import Machine, default_cap
from pytest_servecheck.launchers.model_folder import ModelFolder
from pytest_servecheck.launchers.working_folder import make_working_folder

# Leaves room for the sockets that a server, or Python's multiprocessing, makes below TMPDIR.
_LONGEST_SCRATCH = 70


class ProcessLauncher(Launcher):
    def __init__(
        self,
        target: Target,
        workspace: Workspace,
        models: ModelFolder,
        *,
        wish: GpuWish | None,
        worker: int,
    ) -> None:
        super().__init__(target, workspace)
        if wish and target.settings.gpus:
            self.gpus = named_host_gpus(target.settings.gpus)
        elif wish:
            self.gpus = gpus_for_worker(usable_host_gpus(), wish, worker)
        if wish and not self.gpus:
            raise GpuRefused(
                "This machine has no usable GPU: nvidia-smi lists none, or "
                "CUDA_VISIBLE_DEVICES hides them.",
                "Run on a host with an NVIDIA GPU and its driver.",
            )
        self._cap = int(target.settings.memory or default_cap(Machine().total()))
        self._models = models
        self._scratch = workspace.scratch
        self._ports: Mapping[str, int] = {}
        # The port of each Unix socket that the watchdog relays to.
        self._relays: dict[str, int] = {}
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._descendants = DescendantTracker()
        self._exit_reason: ExitReason | None = None
        # Another thread stops the server when a run is cut short.
        self._collecting = threading.Lock()

    def site(self, ports: Mapping[str, int]) -> Site:
        self._models.path.mkdir(parents=True)
        self._ports = dict(zip(ports, free_ports(len(ports)), strict=True))
        self._scratch = self._plain(self.workspace.scratch)
        repository = str(self._plain(self._models.path.parent) / self._models.path.name)
        name = self.workspace.name
        return Site(
            repository, LOOPBACK, self._ports, name, self._scratch, os.environ, has_relay=True
        )

    def start(self, spec: LaunchSpec, staged: Mapping[str, Files]) -> None:
        for name, files in staged.items():
            self.place(name, files)
        ours = {
            OWNER_VARIABLE: self.workspace.name,
            "CUDA_VISIBLE_DEVICES": ",".join(self.gpus),
            "TMPDIR": str(self._scratch),
        }
        env = {**os.environ, **ours, **spec.env}
        if self.gpus:
            # The 'env' setting may name others.
            self.gpus = env["CUDA_VISIBLE_DEVICES"].split(",")
        origin = self.target.origin.resolve()
        cwd = make_working_folder(self._scratch / "cwd", origin, spec.command, env)
        self._relays = {str(path): self._ports[name] for name, path in spec.hidden_at.items()}
        job = {
            "command": spec.command,
            "env": {**env, "PWD": str(cwd)},
            "cwd": str(cwd),
            "name": self.workspace.name,
            "scratch": str(self.workspace.scratch),
            "model_folders": [str(self._models.path), str(self._models.copies)],
            "memory": self._cap,
            "log_bytes": LOG_FLOOD_BYTES,
            "owner": os.getpid(),
            "leaked_folders": spec.leaked_folders,
            "relays": self._relays,
        }
        with self.workspace.log_file.open("ab") as log:
            self._watchdog = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.watchdog"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Python imports from its working folder, so that must not be the user's.
                cwd=self.workspace.scratch,
                start_new_session=True,
            )
        assert self._watchdog.stdin
        self._watchdog.stdin.write(json.dumps(job).encode() + b"\n")
        self._watchdog.stdin.flush()

    def endpoints(self) -> Mapping[str, Endpoint] | None:
        assert self._watchdog
        listening = _listening_addresses(self._descendants.below(self._watchdog.pid))
        for host, port in listening:
            if not ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback:
                raise SetupError(
                    f"The server listens on {host}, port {port}, which other machines may reach. "
                    "Whoever reaches a server can run code in it.",
                    "Remove the argument that opens that port, or run the server in a container.",
                )
        # The watchdog has its ports before it starts the server.
        relayed = {port for path, port in self._relays.items() if Path(path).is_socket()}
        if not relayed.union(port for _, port in listening).issuperset(self._ports.values()):
            return None
        return {protocol: Endpoint(LOOPBACK, port) for protocol, port in self._ports.items()}

    def place(self, name: str, files: Files) -> None:
        self._models.place(name, files)

    def exit_reason(self) -> ExitReason | None:
        with self._collecting:
            if self._exit_reason is None and self._watchdog and self._watchdog.poll() is not None:
                self._exit_reason = self._collect(self._watchdog)
        return self._exit_reason

    def stack(self) -> Mapping[str, str]:
        return describe_gpus(host_gpus(), self.gpus) if self.gpus else {}

    def memory(self) -> int | None:
        assert self._watchdog
        return memory_held(self._descendants.below(self._watchdog.pid), self.workspace.name) or None

    def gpu_memory(self) -> int | None:
        assert self._watchdog
        root = self._watchdog.pid
        return gpu_memory_held(self.gpus, lambda: {p.pid for p in self._descendants.below(root)})

    def processes(self) -> list[Process]:
        assert self._watchdog
        found = []
        for each in self._descendants.below(self._watchdog.pid):
            with suppress(psutil.Error):
                parent, is_dead = psutil.Process(each.ppid()), each.status() == psutil.STATUS_ZOMBIE
                found.append((each.create_time(), Process(each.name(), parent.name(), is_dead)))
        return [process for _, process in sorted(found, key=lambda pair: pair[0])]

    def stop(self) -> None:
        with self._collecting:
            if self._exit_reason is None and self._watchdog:
                self._exit_reason = self._collect(self._watchdog)
            self._models.remove()
        remove_shared_memory(self.workspace.name)
        shutil.rmtree(self.workspace.scratch, ignore_errors=True)
        self._trim_log()

    def _plain(self, folder: Path) -> Path:
        """A link with the server's name is removed with its shared memory, however it ends."""
        if not os.access(SHARED_MEMORY, os.W_OK):
            return folder
        link = SHARED_MEMORY / f"{self.workspace.name}{secrets.token_hex(4)}"
        return plain_path(folder, link, _LONGEST_SCRATCH)

    def _collect(self, watchdog: subprocess.Popen[bytes]) -> ExitReason:
        try:
            said = watchdog.communicate(b"stop\n", timeout=30)[0]
        except subprocess.TimeoutExpired:
            watchdog.kill()
            said = watchdog.communicate()[0]
        if not said:
            remove_leftovers(self.workspace.name)
            remove_leaked_folders(self.workspace.scratch)
            return ExitReason("The server was lost with the process that supervised it.")
        report = json.loads(said)
        if "out_of_memory" in report:
            return self._out_of_memory(self._cap)
        if "machine_full" in report:
            return MACHINE_FULL_EXIT
        if "flooded" in report:
            return LOG_FLOOD_EXIT
        if "error" in report:
            cause = f"The server's program cannot be run: {report['error']}."
            return ExitReason(cause, port_taken=report["error"] == os.strerror(errno.EADDRINUSE))
        if "code" in report:
            return replace(explain_exit(report["code"]), port_taken="already in use" in self.log())
        return ExitReason("The server was stopped.")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        listeners = [held.enter_context(socket.socket()) for _ in range(count)]
        for listener in listeners:
            listener.bind((LOOPBACK, 0))
        return [listener.getsockname()[1] for listener in listeners]


def _listening_addresses(processes: list[psutil.Process]) -> set[tuple[str, int]]:
    addresses = set()
    for process in processes:
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            listeners = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
            addresses |= {(each.ip, each.port) for each in listeners if each}
    return addresses
