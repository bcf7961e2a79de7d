"""Triton's releases, by image tag and by server version.

Source: `TRITON_VERSION` (earlier `VERSION`) on each release branch of
triton-inference-server/server.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product, takewhile

_FIRST_TAG = "20.06"
_NEWEST_TAG = "26.08"
_MONTHS_WITHOUT_RELEASE = {"21.01"}
_PATCH_RELEASES = {"25.07": "2.59.1"}
_VERSION = re.compile(r"(([0-9]{1,4})\.[0-9]{1,4})(\.[0-9]+([a-z+-].*)?)?")


@dataclass(frozen=True, order=True)
class Release:
    # "YY.MM" sorts as text.
    tag: str
    version: str

    @property
    def is_later(self) -> bool:
        """Past the tables. It inherits their newest facts, and its other name is a forecast."""
        return self.tag > _NEWEST_TAG

    def __str__(self) -> str:
        return self.tag if self.is_later else f"{self.tag} ({self.version})"


def monthly_releases() -> Iterator[Release]:
    """Each month's release raises the minor version by one, from 2.0 on. It goes on past today."""
    minor = 0
    for year, month in product(range(20, 100), range(1, 13)):
        tag = f"{year}.{month:02}"
        if tag >= _FIRST_TAG and tag not in _MONTHS_WITHOUT_RELEASE:
            yield Release(tag, _PATCH_RELEASES.get(tag, f"2.{minor}.0"))
            minor += tag not in _PATCH_RELEASES


RELEASES = tuple(takewhile(lambda release: not release.is_later, monthly_releases()))
NEWEST = RELEASES[-1]


@cache
def find_release(name: str) -> Release | None:
    """The release called "24.10", "2.51" or "2.51.0", listed or later."""
    return next(
        (r for r in monthly_releases() if r.tag == name or r.version in (name, f"{name}.0")), None
    )


def release_of_server(version: str) -> Release | None:
    """From what a server calls itself, which may be a patch, "2.73.0dev" or a next major."""
    if not (number := _VERSION.fullmatch(version)):
        return None
    # With two digits it would be an image's tag.
    if 2 < int(number[2]) < 10:
        return next(each for each in monthly_releases() if each.is_later)
    return find_release(version) or find_release(number[1])
