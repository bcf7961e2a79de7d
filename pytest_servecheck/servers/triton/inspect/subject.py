"""A model as Triton sees it: with its config, on a release that is started with some arguments."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from pytest_servecheck.core.finding import Finding
from pytest_servecheck.diagnosis.subject import Setup, Subject
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import Config, empty_config
from pytest_servecheck.servers.triton.releases import NEWEST, Release, find_release

_MAY_HAVE_GAINED = f"That was so in {NEWEST.tag}, and may have changed."


@dataclass(frozen=True)
class TritonSubject(Subject):
    # Empty where the model has none.
    config: Config = field(default_factory=empty_config)

    @property
    def release(self) -> Release | None:
        return release_in(self.setup)

    @property
    def image(self) -> Release | None:
        """The release, if what NVIDIA's image of it holds is what the server has."""
        return self.release if self.setup.stock_image else None

    @property
    def auto_completes(self) -> bool:
        line = " ".join(self.setup.arguments).lower()
        if "--disable-auto-complete-config" in line:
            return False
        if strict := re.search(r"--strict-model-config[= ](\w+)", line):
            return strict[1] in ("false", "0", "off")
        return self.release is None or facts.has(self.release, "auto-complete")

    def beyond_release(self, rule: str, cause: str, evidence: str, fix: str) -> Finding:
        """The model needs more than the release has. One past our tables may have gained that."""
        if self.release and self.release.is_later:
            return self.warning(rule, f"{cause} {_MAY_HAVE_GAINED}", evidence, fix)
        return self.error(rule, cause, evidence, fix)


def release_in(setup: Setup) -> Release | None:
    return find_release(setup.release)


def backend_option(setup: Setup, backend: str, key: str) -> str | None:
    found = re.findall(rf"(?:^|[= ]){backend},{key}=(\S+)", " ".join(setup.arguments))
    return found[-1] if found else None


def loads_every_folder(setup: Setup) -> bool | None:
    """None where the arguments do not say how Triton picks its models."""
    line = " ".join(setup.arguments).lower()
    if not (modes := re.findall(r"--model-control-mode[= ](\w+)", line)):
        return None
    return modes[-1] != "explicit" or bool(re.search(r"--load-model[= ]\*", line))
