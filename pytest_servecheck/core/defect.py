"""Defects that a release is known to have."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.version import InvalidVersion, Version

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.table import OneOrMore, Table
from pytest_servecheck.core.toml import read_toml


class Defect(Table):
    # One line. Entries with the same summary are one defect seen by several rules.
    summary: str
    rule: str
    # Shell-style patterns. Every case that they match must fail on the measured builds.
    cases: OneOrMore[str]
    # Both ends count. With no `last`, no release is known to have fixed it. Versions are compared
    # by their first two numbers, or by three where `first` has three.
    first: str
    last: str | None = None
    symptom: str
    # A regular expression that the failure's text must contain. With no `last` it matches only
    # the check's own words, since the next release may change the server's.
    says: str = ""
    cause: str = ""
    fix: str = ""
    # A public report or the place in the maker's source.
    link: str
    # The versions that it was seen on, in the maker's own package. None: it was read in source.
    measured: tuple[str, ...] = ()
    measured_device: str = "cpu"
    # Such as on the size of the stack. A pass then shows neither a fix nor a stale list.
    depends_on_machine: bool = False

    def covers(self, version: str, rule: str, case: str) -> bool:
        if rule != self.rule or not any(fnmatchcase(case, pattern) for pattern in self.cases):
            return False
        number = self._number(version)
        return number is not None and (
            Version(self.first).release <= number
            and (self.last is None or number <= Version(self.last).release)
        )

    def explains(self, failure: CheckFailed) -> bool:
        return failure.symptom == self.symptom and bool(re.search(self.says, str(failure)))

    def was_measured_on(self, version: str, device: str) -> bool:
        versions = {self._number(measured) for measured in self.measured}
        return device == self.measured_device and self._number(version) in versions

    def _number(self, version: str) -> tuple[int, ...] | None:
        try:
            return Version(version).release[: max(2, len(Version(self.first).release))]
        except InvalidVersion:
            return None


def read_defects(files: Iterable[Path]) -> tuple[Defect, ...]:
    return tuple(
        Defect.model_validate(entry)
        for file in sorted(files)
        for entry in read_toml(file)["defect"]
    )
