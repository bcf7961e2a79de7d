"""The base of such a server's kind: its releases, images, environments and known defects."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from pytest_servecheck.core.defect import Defect, read_defects
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.launch import LaunchSpec, Progress, StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.core.requirements import package_of, parsed
from pytest_servecheck.core.settings import expand_variables
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.target import Target, image_of
from pytest_servecheck.environments.installer import python_environment
from pytest_servecheck.environments.interpreters import find_python
from pytest_servecheck.protocols.messages import Status
from pytest_servecheck.servers.base import Identity, ServerKind, Survey
from pytest_servecheck.servers.packaged.survey import survey

_VERSION = re.compile(r"[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}")


@dataclass(frozen=True)
class Release:
    version: str
    # In order of preference.
    pythons: tuple[str, ...]


class PackagedServer(ServerKind):
    title: str
    # Holds `pins/VERSION.txt` for each release, and `defects/`.
    folder: Path
    # Those that can run as a local process, oldest first. The package has the server's name.
    releases: tuple[Release, ...]
    # With `{release}` in it.
    official_image: str
    # The file in a virtual environment's `bin` that starts it.
    program: str
    # The maker's plugins, which share its version.
    own_packages: tuple[str, ...] = ()
    loads_at_start = False

    def expand(self, target: Target) -> list[Target]:
        if isinstance(remote := target.settings.model_repository, str) and target.how != "url":
            raise BadInput(
                f"{self.title} does not read a remote repository such as {remote} itself.",
                "Download it, and name the folder.",
            )
        if binary := target.binary:
            if not binary.is_file() or not os.access(binary, os.X_OK):
                fault = "cannot be executed" if binary.is_file() else "is not a file"
                fix = f"Name bin/{self.program} of an environment that has {self.title}."
                raise BadInput(f"{binary} {fault}.", fix)
        elif target.how in ("release", "local"):
            if ".." in target.what:
                return self._expand_range(target)
            self.version_of(target)
        return [target]

    def version_of(self, target: Target) -> str:
        """In full. An image may be of any release, and a process of one with pins or a later."""
        name = target.what.removeprefix("v")
        if target.how == "release" and _VERSION.fullmatch(name):
            return name
        return self._release(name).version

    def nearest_local(self, target: Target | None) -> str:
        tag = _VERSION.search(target.what.rpartition(":")[2]) if target else None
        later = (e for e in self.releases if tag and Version(e.version) >= Version(tag[0]))
        return f"{self.name}+local:{next(later, self.releases[-1]).version}"

    def fits_local(self, requirement: str) -> bool:
        """The target decides the version of the server, and with it that of its plugins."""
        package, wanted = package_of(requirement), parsed(requirement)
        if package == self.name:
            return bool(wanted and not wanted.specifier and not wanted.url)
        return package not in self.own_packages

    def describe(self, target: Target) -> str:
        if target.in_container:
            return f"a container of {self.image(target)}"
        if target.binary:
            return f"a local process of {target.binary}"
        if target.how == "local":
            return f"{self.title} {self.version_of(target)} as a local process, from its package"
        return f"the server running at {target.what}"

    def image(self, target: Target) -> str:
        if target.how == "image":
            return target.what
        return image_of(target, self.official_image, self.version_of(target))

    def require_runtime(
        self, runtime: str, identity: Identity, spec: LaunchSpec, stack: Mapping[str, str]
    ) -> None:
        if runtime not in ("python", "sklearn"):
            raise Unsupported(f"{self.title} has no runtime of its own for {runtime} models.")
        if runtime == "sklearn" and "python" in stack and "scikit-learn" not in stack:
            raise NotRun("The server's Python has no scikit-learn. Use an image that has it.")

    def survey(self, try_load: Callable[[Model], Status], log: Callable[[], str]) -> Survey:
        return survey(try_load, log)

    def why_transports_differ(self, signature: Signature) -> tuple[str, str]:
        texts = ", ".join(spec.name for spec in signature.inputs if spec.datatype == "BYTES")
        if not texts:
            return "", ""
        cause = f"Likely {texts} reaches the code as str over REST, and as bytes over gRPC."
        return cause, "Decode each element that is bytes."

    def defects(self) -> tuple[Defect, ...]:
        return self._defects

    def pins(self, version: str) -> list[str]:
        """A release that is later than all of ours gets the newest packages that it allows."""
        if all(version != each.version for each in self.releases):
            return []
        lines = (self.folder / f"pins/{version}.txt").read_text(encoding="utf-8").splitlines()
        return [line for line in lines if not line.startswith("#")]

    def plugins(self, target: Target, options: StartOptions) -> Sequence[str]:
        """The packages that a local release also needs, and that share its version."""
        return ()

    def local_python(self, target: Target, options: StartOptions, progress: Progress) -> Path:
        spec = self.program_spec(target, options, progress, self.plugins(target, options))
        return Path(spec.command[0]).with_name("python")

    def program_spec(
        self, target: Target, options: StartOptions, progress: Progress, plugins: Sequence[str] = ()
    ) -> LaunchSpec:
        """The program alone, with the user's variables. `plugins` share the server's version."""
        settings = target.settings
        env = {**expand_variables(settings.env, "env"), **options.env}
        if preload := (*settings.preload, *options.preload):
            env["LD_PRELOAD"] = ":".join(preload)
        if target.in_container:
            return LaunchSpec((self.program,), env)
        if target.binary:
            return LaunchSpec((str(target.binary),), env)
        release = self._release(self.version_of(target))
        build = f"{self.name}=={release.version}"
        pins = self.pins(release.version)
        pinned = {line.partition("==")[0] for line in pins}
        unasked = tuple(name for name in options.packages if name not in pinned)
        versioned = (f"{name}=={release.version}" for name in plugins)
        home = python_environment(
            find_python(release.pythons, settings.python),
            [build, *versioned, *settings.requirements, *unasked],
            progress,
            pins,
        )
        # pytest's own search path would put other packages before the pinned ones, and without
        # bytecode each start takes several times as long.
        own = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
        command = (str(home / "bin" / self.program),)
        return LaunchSpec(command, {**own, **env}, build=build, unasked=unasked)

    @cached_property
    def _defects(self) -> tuple[Defect, ...]:
        return read_defects((self.folder / "defects").glob("*.toml"))

    def _release(self, name: str) -> Release:
        for release in reversed(self.releases):
            if name in (release.version, release.version.rpartition(".")[0]):
                return release
        newest, whole = self.releases[-1], name if name.count(".") == 2 else f"{name}.0"
        if _VERSION.fullmatch(whole) and Version(whole) > Version(newest.version):
            return replace(newest, version=whole)
        raise BadInput(
            f"{name!r} is no {self.title} release that has a pinned environment.",
            f"Choose from {', '.join(each.version for each in self.releases)}, or a later one. "
            f"For another, use its image, {self.name}:X.Y.Z, or your own environment, "
            f"{self.name}+local:./venv/bin/{self.program}.",
        )

    def _expand_range(self, target: Target) -> list[Target]:
        start, _, end = target.what.partition("..")
        first, last = (Version(self._release(name).version) for name in (start, end))
        if last < first:
            raise BadInput(f"The range {target.what} runs backwards.", f"Write {end}..{start}.")
        # Of the releases past ours, only those that the range names are known to exist.
        known = {first, last, *(Version(each.version) for each in self.releases)}
        return [replace(target, what=str(each)) for each in sorted(known) if first <= each <= last]
