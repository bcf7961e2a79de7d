"""The base of such a server's inspector."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.diagnosis.inspector import Inspector
from pytest_servecheck.diagnosis.subject import Findings, Setup, Subject

if TYPE_CHECKING:
    from pytest_servecheck.core.target import Target


class PackagedInspector(Inspector):
    # Holds `VERSION.txt` for each release that can run as a local process.
    pins: Path
    finds_its_models = True
    model_files: tuple[str, ...] = ("model.joblib",)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._versions = sorted((each.stem for each in self.pins.glob("*.txt")), key=_numbers)
        self.newest = self._versions[-1] if self._versions else ""

    def release_of(self, target: Target) -> str:
        """Only of one that is past the pins, since nothing else tells of that."""
        name = target.what.removeprefix("v")
        is_named = target.how in ("release", "local") and re.fullmatch(r"[0-9]+(\.[0-9]+)+", name)
        return name if is_named and _numbers(name) > _numbers(self.newest) else ""

    def version_in(self, setup: Setup) -> str:
        return super().version_in(setup) or setup.release

    def check_repository(self, repository: Subject) -> Findings:
        return self.check_model(repository)

    def check_export(self, model: Subject, path: Path) -> Findings:
        from pytest_servecheck.artifacts.estimators import SUFFIXES
        from pytest_servecheck.diagnosis.checks.pickles import check_estimator

        if path != model.folder and path.name.endswith(SUFFIXES):
            return check_estimator(model, path)
        return self.check_repository(model)

    def checked_against(self, setup: Setup) -> str:
        version = setup.stack.get("scikit-learn")
        return f"scikit-learn {version}" if version else ""

    def expected_stack(self, target: Target) -> Mapping[str, str]:
        if target.how != "local" or target.binary or self.release_of(target):
            return {}
        from pytest_servecheck.core.requirements import package_of, parsed

        stack: dict[str, str] = {}
        for line in (*self._pinned(target.what).splitlines(), *target.settings.requirements):
            if wanted := parsed(line):
                name, pinned = package_of(line), list(wanted.specifier)
                if len(pinned) == 1 and pinned[0].operator == "==" and not wanted.marker:
                    stack[name] = pinned[0].version
                elif name in stack and stack[name] not in wanted.specifier:
                    del stack[name]
        return stack

    def _pinned(self, release: str) -> str:
        for version in reversed(self._versions):
            if release.removeprefix("v") in (version, version.rpartition(".")[0]):
                return (self.pins / f"{version}.txt").read_text(encoding="utf-8")
        raise BadInput(
            f"{release!r} is no release of {self.name} that has a pinned environment.",
            f"Choose from {', '.join(self._versions)}, or a later one. For another, use its image, "
            f"{self.name}:X.Y.Z.",
        )


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]{1,9}", version)))
