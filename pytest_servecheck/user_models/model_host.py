"""A server for one model at a time, with the release's defaults and the user's arguments."""

from __future__ import annotations

import re
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pytest_servecheck.artifacts.imports import GPU_MODULES
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.finding import Finding
from pytest_servecheck.core.launch import GpuWish, StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.harness.boot import ExitedAtStart
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.repository import LoadRefused
from pytest_servecheck.harness.server import Server
from pytest_servecheck.harness.workers import WorkerDied, unless_worker_dies
from pytest_servecheck.protocols.messages import NoReply, Status
from pytest_servecheck.servers.base import USE_A_GPU
from pytest_servecheck.user_models.catalog import Catalog, UserModel, with_dependencies
from pytest_servecheck.user_models.hints import with_hints
from pytest_servecheck.user_models.missing_imports import missing_imports
from pytest_servecheck.user_models.tally import Tally

_NOT_LOADED = re.compile(
    r"[Mm]odel '([^'\n]+)' is not ready|unknown model:? '([^'\n]+)'|Model (\S+) is not ready"
)
_GPU_MODULES = "|".join(GPU_MODULES)
# What frameworks say where there is no GPU, or an op has no kernel for the CPU.
_WANTS_A_GPU = re.compile(
    r"Torch not compiled with CUDA|Found no NVIDIA driver|No CUDA GPUs are available"
    r"|deserialize object on a CUDA device|arguments from the 'CUDA' backend"
    r"|not implemented for 'Half'|CUDA driver version is insufficient|no CUDA-capable device"
    rf"|libcuda\.so[.\d]*: cannot open|No module named '(?:{_GPU_MODULES})'"
    r"|not registered 'TRTEngineOp'|No OpKernel was registered|only supports (?:the )?NHWC"
)


class ModelHost:
    """Each model gets a new server, so that none holds memory or spoils the next one's checks."""

    def __init__(self, catalog: Catalog, pool: Pool) -> None:
        self._catalog = catalog
        self._kind = catalog.target.kind
        self._pool = pool
        self._known = dict(catalog.known)
        self._starts = 0
        self._options: tuple[object, StartOptions] | None = None
        self._loaded_on: Server | None = None
        # How long each model's first load took.
        self.load_seconds: dict[str, float] = {}
        self.tally = Tally()
        # The models that ask for a GPU, and whose copies were given the CPU.
        self._moved: set[str] = set()
        # For each model, the hosted ones that were loaded with it and whose files we have not read.
        self._hosted_elsewhere: dict[str, dict[str, str]] = {}
        # For each model, the others that our guesses name to it, and those that did not load.
        self._offered: dict[str, set[str]] = {}
        self._unloadable: dict[str, set[str]] = {}
        # The models whose answers follow their sequence's id.
        self.follow_ids: set[str] = set()
        # The models whose first load shared the machine with work on others.
        self.loaded_beside_others: set[str] = set()

    @property
    def is_ours(self) -> bool:
        return self._catalog.target.how != "url"

    @property
    def may_vary(self) -> bool:
        """A running server gets extreme inputs only if its owner allows."""
        return self.is_ours or "malformed" in self._catalog.target.settings.allow

    def group(self, *models: UserModel) -> list[UserModel]:
        """These models and all that they call, as far as that is known by now."""
        return with_dependencies([model.name for model in models], self._known)

    def options(self, models: Sequence[UserModel]) -> StartOptions:
        # A user who lists requirements describes production, where a forgotten one must show.
        is_listed = bool(self._catalog.target.settings.requirements)
        imported = {name for each in models for name in each.packages if not is_listed}
        return StartOptions(
            release_defaults=True,
            packages=tuple(sorted(imported)),
            frameworks=self._kind.frameworks_needed(each.folder for each in models if each.folder),
            remote_repository=self._catalog.remote,
            # What we cannot read may ask for any GPU.
            gpus=GpuWish.of_all(
                self._kind.gpus_wanted(each.folder) if each.folder else GpuWish(takes_all=True)
                for each in models
            ),
        )

    def missing_imports(self, model: UserModel) -> list[Finding]:
        target, options = self._catalog.target, self.options(self.group(model))
        return missing_imports(target, model, lambda: self._pool.local_python(target, options))

    def options_to_load(self, *models: UserModel) -> StartOptions:
        """For a server that loads these models, and all that they call, during its start."""
        group = self.group(*models)
        return replace(
            self.options(group),
            staged={model.name: self._files(model) for model in group if model.folder},
            load_at_start=tuple(model.name for model in group),
            # Loads that run side by side slow each other down.
            load_timeout_s=sum(
                5 * self.load_seconds[model.name]
                if model.name in self.load_seconds
                else self.load_timeout(model)
                for model in group
            ),
        )

    def server(self, model: UserModel) -> Server:
        """The model's server, on which it may not be loaded yet."""
        keeper = (model.name, self._starts)
        if self._options is None or self._options[0] != keeper:
            self._turn_to(model, keeper)
            self._options = (keeper, self.options(self.group(model)))
        server = self._pool.kept(self._catalog.target, *self._options)
        self.mark_in_use(server, model)
        return server

    def loaded(self, model: UserModel) -> Server:
        __tracebackhide__ = True
        if self.is_ours and self._kind.model_at_start:
            return self._started_with(model)
        server = self.server(model)
        if server is not self._loaded_on:
            try:
                for each in self.group(model):
                    self._load(server, each, model)
            except (LoadRefused, NotRun) as obstacle:
                said = obstacle.said if isinstance(obstacle, LoadRefused) else ""
                if self.learn_dependency(model, said) or self._drop_guess(model, each):
                    return self.loaded(model)
                raise
            finally:
                self.mark_in_use(server, model)
            if self.is_ours:
                # A cached response agrees with the first, whatever the model would have said.
                names = [each.name for each in reversed(self.group(model))]
                server.control.turn_caches_off(
                    names, max(map(self.load_timeout, self._known.values()))
                )
            self._loaded_on = server
            if server.spec.hosted and server.claims("model-control"):
                self._hosted_elsewhere[model.name] = self._hosted_without_folder(server)
                self.mark_in_use(server, model)
        return server

    def _turn_to(self, model: UserModel, keeper: Hashable) -> None:
        """Before the pool is asked for another server than the last, under that keeper."""

    def _hosted_without_folder(self, server: Server) -> dict[str, str]:
        """Their runtimes, by name. Such a model is in a remote repository, or in a further one."""
        ready = {each.name for each in server.index() if each.state == "READY"}
        unread = ready - {name for name, each in self._known.items() if each.folder}
        return {
            name: runtime
            for name in sorted(unread)
            for runtime in server.spec.hosted
            if runtime in str(server.client().model_metadata(name).body.get("platform"))
        }

    def mark_in_use(self, server: Server, model: UserModel) -> None:
        """For the result, which says whether a hosted backend ran the model or one it calls."""
        touched = server.repository.touched
        elsewhere = self._hosted_elsewhere.get(model.name, {})
        group = {each.name: each.runtime for each in self.group(model)}
        for name in (*elsewhere, *group):
            touched.pop(name, None)
            touched[name] = Model(name, "", (), (), runtime=elsewhere.get(name) or group[name])

    def restart(self) -> None:
        """The next use gets a new server."""
        self._starts += self.is_ours

    def clear(self) -> None:
        """Stop the last model's server, which would hold memory that the next start needs."""
        self._pool.release()

    def learn_dependency(self, model: UserModel, said: str) -> bool:
        """True if the error names another model of the repository, which is loaded from now on."""
        named = {name for match in _NOT_LOADED.findall(said) for name in match}
        named -= self._unloadable.get(model.name, set())
        new = sorted(named & self._known.keys() - {each.name for each in self.group(model)})
        if new:
            known = self._known[model.name]
            self._known[model.name] = replace(known, depends_on=(*known.depends_on, *new))
            self._starts += 1
        return bool(new)

    def _drop_guess(self, model: UserModel, failed: UserModel) -> bool:
        """True if the model needs the one that did not load only because our request named it."""
        known = self._known[model.name]
        guessed = self._offered.get(model.name, set()) - {*model.depends_on}
        lost = {
            name
            for name in guessed.intersection(known.depends_on)
            if failed.name in {each.name for each in self.group(self._known[name])} - {model.name}
        }
        if lost:
            kept = tuple(name for name in known.depends_on if name not in lost)
            self._known[model.name] = replace(known, depends_on=kept)
            self._unloadable.setdefault(model.name, set()).update(lost)
            self._starts += 1
        return bool(lost)

    def load_timeout(self, model: UserModel) -> float:
        return model.settings.load_timeout or self._catalog.target.settings.load_timeout

    @contextmanager
    def holding_batches(self, model: UserModel, rows: int, delay_s: float) -> Iterator[None]:
        try:
            self.loaded(model).control.hold_batches(
                model.name, rows, delay_s, self.load_timeout(model)
            )
            yield
        finally:
            self.restart()

    def signature_with_hints(self, model: UserModel, signature: Signature) -> Signature:
        others = [each for name, each in self._known.items() if name != model.name]
        hinted = with_hints(signature, self.group(model), others)
        if not model.settings.samples:
            self._offered[model.name] = {each.name for each in others}.intersection(hinted.words)
        hinted = replace(hinted, follows_id=model.name in self.follow_ids)
        # A word that the code looks for may be a command, such as "reset".
        return hinted if self.may_vary else replace(hinted, words=())

    def folders(self, model: UserModel) -> list[Path]:
        """Of the model and all that it calls."""
        return [each.folder for each in reversed(self.group(model)) if each.folder]

    def moved_to_cpu(self, *models: UserModel) -> list[str]:
        """Those among these and all that they call which ask for a GPU, and got the CPU."""
        return sorted(self._moved & {each.name for each in self.group(*models)})

    def lack_of_gpu(self, model: UserModel, said: str) -> str:
        """The reason not to run it, if this error comes from our moving it to the CPU."""
        if not (self.moved_to_cpu(model) and (sign := _WANTS_A_GPU.search(said))):
            return ""
        return f"{model.name} asks for a GPU, and cannot do without ({sign[0]}). {USE_A_GPU}"

    def _files(self, model: UserModel) -> Files:
        assert model.folder
        target = self._catalog.target
        record = self._pool.records.get(target)
        lacks_gpu = record and record.device == "cpu" and self._kind.is_built_for_gpu(target)
        changed = self._kind.without_gpu(model.folder) if lacks_gpu else {}
        if changed:
            self._moved.add(model.name)
        return {**model.files, **changed}

    def _started_with(self, model: UserModel) -> Server:
        target, keeper = self._catalog.target, (model.name, self._starts, "at start")
        if target not in self._pool.records:
            # A server that cannot start at all is no fault of this model's.
            self._pool.shared(target)
        began = time.monotonic()
        try:
            server = self._pool.kept(target, keeper, self.options_to_load(model))
        except ExitedAtStart as error:
            status = Status("exited", "server-error", f"start with {model.name}", error.evidence)
            refusal = LoadRefused(model.name, model.name, status)
            refusal.cause, refusal.fix = error.cause, error.fix
            raise refusal from None
        self.load_seconds.setdefault(model.name, time.monotonic() - began)
        self.mark_in_use(server, model)
        return server

    def _load(self, server: Server, model: UserModel, wanted_by: UserModel) -> None:
        if not self.is_ours and server.client().model_ready(model.name):
            return
        if not self.is_ours and not (model.folder and "load" in server.target.settings.allow):
            raise NotRun(
                f"The running server does not have {model.name} ready. It is loaded there only "
                'from a folder, and only if the settings have allow = ["load"].'
            )
        if model.folder:
            _require_backend(server, model)
            _require_gpus(server, model.name, self._kind.gpus_wanted(model.folder).count)
            try:
                self._kind.vet_model(model.folder, server.spec)
                server.repository.stage(model.name, self._files(model))
            except (BadInput, OSError) as error:
                status = Status("not sent", "client-error", f"copy {model.name}", str(error))
                refusal = LoadRefused(model.name, wanted_by.name, status)
                if isinstance(error, BadInput):
                    refusal.cause, refusal.fix = error.cause, error.fix
                raise refusal from None
        began = time.monotonic()
        try:
            status = unless_worker_dies(
                server, lambda: server.repository.load(model.name, self.load_timeout(model))
            )
        except WorkerDied:
            server.repository.had_refusal = True
            raise _died_in_load(model, wanted_by) from None
        except NoReply as failure:
            failure.observed = f"The load of {model.name} did not return. {failure.observed}"
            failure.fix = "If it is only slow, raise the model's 'load-timeout'."
            raise
        ours = self._kind.hosting_limit if server.spec.hosted else None
        if ours and (limit := ours.search(status.message)):
            raise NotRun(f"{model.name} cannot run here. {limit[0]}")
        if not status.ok:
            raise LoadRefused(model.name, wanted_by.name, status)
        self.load_seconds.setdefault(model.name, time.monotonic() - began)


def _died_in_load(model: UserModel, wanted_by: UserModel) -> LoadRefused:
    status = Status("no reply", "server-error", f"load {model.name}", "Its process has ended.")
    refusal = LoadRefused(model.name, wanted_by.name, status)
    refusal.cause = (
        "The model's Python process died during the load, and the server still waits for it. "
        "Likely an import crashed in native code, or ended the process."
    )
    refusal.fix = "Call faulthandler.enable() first in the model's file, so the log shows where."
    return refusal


def _require_gpus(server: Server, name: str, count: int) -> None:
    """The server would refuse such a model, which is sound on a host with more GPUs."""
    if 0 < (given := len(server.launcher.gpus)) < count:
        limit = "the 'gpus' setting" if server.target.settings.gpus else "CUDA_VISIBLE_DEVICES"
        raise NotRun(
            f"{name} names GPU {count - 1}, and the server can have only {given}, numbered from 0. "
            f"Use a host with {count} GPUs, and leave none of them out of {limit}."
        )


def _require_backend(server: Server, model: UserModel) -> None:
    """A server from a wheel lacks backends that its release has, which is not the model's fault.

    Any other server is asked to load the model, and its refusal is a failure.
    """
    if server.spec.build and model.runtime:
        with suppress(Unsupported):
            server.require_runtime(model.runtime)
