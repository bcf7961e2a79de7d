"""The base of a text server's kind: its targets, its client and its known defects."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from pytest_servecheck.core.defect import Defect, read_defects
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import Files
from pytest_servecheck.core.launch import Endpoint, LaunchSpec, Progress, Site, StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.rule import TEXT_API, Rule
from pytest_servecheck.core.settings import expand_variables
from pytest_servecheck.core.target import Target, image_of
from pytest_servecheck.environments.conda import conda_environment, conda_versions
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.http import HttpClient
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.protocols.text.client import TextClient
from pytest_servecheck.servers.base import (
    Applicability,
    Control,
    Identity,
    ServerAccess,
    ServerKind,
    StoredModel,
    Survey,
)
from pytest_servecheck.servers.text.stored import find_stored

UNKNOWN = "unknown"
FEATURES = frozenset({"http-json"})
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_NO_TENSORS = "The server runs text models only. A test gets one from servecheck_serve."


class TextControl(Control):
    def __init__(self, version: str) -> None:
        self._version = version

    def identity(self) -> Identity:
        return Identity(self._version, FEATURES)


class TextServer(ServerKind):
    api = TEXT_API
    transports = ("http-json",)
    runs_code_at_unload = False
    local_differs = "It is conda-forge's build for the CPU."

    title: str
    # Holds `defects/`.
    folder: Path
    # With `{release}` in it.
    official_image: str
    program: str
    # Its package on conda-forge, if that has builds for the CPU.
    package = ""
    # A release as a target may write it. Its group is the version.
    release = re.compile(r"v?([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4})")
    example_release: str
    lowest_release = "0.1.0"
    # The route that tells its version, and the key in the reply.
    version_at: tuple[str, str]
    # How the variables start that configure it. Those of the user's shell do not reach it.
    variables: tuple[str, ...] = ()
    # The flags that we set, since they name the model or the address.
    reserved_flags: frozenset[str] = frozenset()
    # A line of the log which shows that its model is on a GPU.
    gpu_line: re.Pattern[str]

    def applicability(self, rule: Rule, transport: str | None = None) -> Applicability:
        """The area `model` has checks of its own for this API."""
        if rule.api != self.api and not rule.server:
            return Applicability.FOREIGN
        return super().applicability(rule, transport)

    def client(self, endpoint: Endpoint, transport: Transport, timeout_s: float) -> TextClient:
        return TextClient(endpoint, transport, timeout_s)

    def expand(self, target: Target) -> list[Target]:
        if target.how == "url":
            return [target]
        self._refuse_settings(target)
        if binary := target.binary:
            if not (binary.is_file() and os.access(binary, os.X_OK)):
                cause = f"{binary} is no program that can be run."
                raise BadInput(cause, f"Name the path of {self.program}.")
        elif target.how == "local" and not self.package:
            raise BadInput(
                f"servecheck cannot install {self.title}, whose builds depend on the hardware.",
                f"Use its image, {self.name}:{self.example_release}, or your own installation, "
                f"{self.name}+local:./venv/bin/{self.program}.",
            )
        elif target.how != "image" and ".." in target.what:
            return self._expand_range(target)
        elif target.how == "local" or (target.how == "release" and not _TAG.fullmatch(target.what)):
            self._version(target.what)
        return [target]

    def release_of(self, target: Target) -> str:
        """Empty unless the target names one. An image may have another tag, such as `latest`."""
        named = self.release.fullmatch(target.what) if target.how in ("release", "local") else None
        return named[1] if named else ""

    def describe(self, target: Target) -> str:
        if target.in_container:
            return f"a container of {self.image(target)}"
        if target.how == "url":
            return f"the server running at {target.what}"
        if target.binary:
            return f"a local process of {target.binary}"
        return f"{self.title} {self.release_of(target)} as a local process, from conda-forge"

    def image(self, target: Target) -> str:
        if target.how == "image":
            return target.what
        if release := self.release_of(target):
            return image_of(target, self.official_image, release)
        return image_of(
            target, f"{self.official_image.rpartition(':')[0]}:{{release}}", target.what
        )

    def nearest_local(self, target: Target | None) -> str:
        """conda-forge lacks many releases, so this is one that it is known to have."""
        return f"{self.name}+local:{self.example_release}" if self.package else ""

    def why_no_gpu(self, target: Target) -> tuple[str, str]:
        if target.how != "local" or target.binary:
            return "", ""
        return "A +local release is built for the CPU.", "Use an image, or a program of your own."

    def find_models(self, repository: Path) -> Mapping[str, StoredModel]:
        return find_stored(repository)

    def control(self, http: HttpClient, access: ServerAccess) -> Control:
        return TextControl(self.version_of(http, access.target))

    def version_of(self, http: HttpClient, target: Target) -> str:
        route, key = self.version_at
        body = http.get(route).body
        said = body.get(key) if isinstance(body, dict) else None
        found = self.release.match(said) if isinstance(said, str) else None
        # A build from a source archive does not know its release, and says a low number.
        is_known = found and Version(found[1]) >= Version(self.lowest_release)
        return found[1] if found and is_known else self.release_of(target) or UNKNOWN

    def survey(self, try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
        return Survey(on_gpu=bool(self.gpu_line.search(log())))

    def layout(self, model: Model, *, gpu: bool) -> Files:
        raise Unsupported(_NO_TENSORS)

    def require_runtime(
        self, runtime: str, identity: Identity, spec: LaunchSpec, stack: Mapping[str, str]
    ) -> None:
        raise Unsupported(_NO_TENSORS)

    def defects(self) -> tuple[Defect, ...]:
        return self._defects

    def model_to_start_with(self, options: StartOptions) -> tuple[str, Files]:
        """For a server that takes one model at its start. By default it gets the generator."""
        for name in options.load_at_start:
            return name, options.staged[name]
        return GENERATOR.name, self.text_layout(GENERATOR)

    def state_folder(self, target: Target, site: Site) -> str:
        """It goes with the server. It lies beside the models, on a disk that has room for them."""
        return "/tmp/servecheck" if target.in_container else f"{site.repository}/.state"

    def program_spec(
        self,
        target: Target,
        site: Site,
        options: StartOptions,
        progress: Progress,
        *,
        arguments: tuple[str, ...],
        defaults: Mapping[str, str],
    ) -> LaunchSpec:
        """The user's arguments come after ours, and their variables replace our `defaults`."""
        settings = target.settings
        env = {**defaults, **expand_variables(settings.env, "env"), **options.env}
        if preload := (*settings.preload, *options.preload):
            env["LD_PRELOAD"] = ":".join(preload)
        arguments = (*arguments, *settings.arguments, *options.arguments)
        if target.in_container:
            return LaunchSpec((self.program, *arguments), env, replaces_entrypoint=True)
        program, build = target.binary, None
        if program is None:
            release = self.release_of(target)
            program = conda_environment(self.package, release, progress) / "bin" / self.program
            build = f"conda-forge {self.package} {release}"
        inherited = [name for name in site.env if name.startswith(self.variables)]
        unset = [f"--unset={name}" for name in inherited if name not in env]
        command = (*(["env", *unset] if unset else []), str(program), *arguments)
        return LaunchSpec(command, env, build=build)

    @cached_property
    def _defects(self) -> tuple[Defect, ...]:
        return read_defects((self.folder / "defects").glob("*.toml"))

    def _refuse_settings(self, target: Target) -> None:
        if isinstance(remote := target.settings.model_repository, str):
            raise BadInput(f"{self.title} is given no models from {remote}.", "Download them.")
        for flag in (each.partition("=")[0] for each in target.settings.arguments):
            if flag in self.reserved_flags:
                raise BadInput(
                    f"The setting 'arguments' has {flag}, but servecheck names the address and "
                    "the model itself.",
                    "Leave it out, and name your models with --servecheck-models.",
                )

    def _version(self, name: str) -> Version:
        if named := self.release.fullmatch(name):
            return Version(named[1])
        cause = f"{name!r} is no release of {self.title}."
        raise BadInput(cause, f"Write it in full, as in {self.example_release}.")

    def _expand_range(self, target: Target) -> list[Target]:
        """The releases between are those that conda-forge has, so the list never ages."""
        start, _, end = target.what.partition("..")
        first, last = self._version(start), self._version(end)
        if last < first:
            raise BadInput(f"The range {target.what} runs backwards.", f"Write {end}..{start}.")
        if not self.package:
            cause = f"servecheck has no list of {self.title}'s releases."
            raise BadInput(cause, "Name each as a target of its own.")
        listed = filter(self.release.fullmatch, conda_versions(self.package, lambda _: None))
        known = {first, last, *map(Version, listed)}
        return [replace(target, what=str(each)) for each in sorted(known) if first <= each <= last]
