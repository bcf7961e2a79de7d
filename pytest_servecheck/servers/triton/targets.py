"""Which Triton a target means."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.target import Target, image_of
from pytest_servecheck.servers.triton.releases import (
    NEWEST,
    RELEASES,
    Release,
    find_release,
    monthly_releases,
    release_of_server,
)
from pytest_servecheck.servers.triton.wheels import WHEELS, platform_obstacle

OFFICIAL_IMAGE = "nvcr.io/nvidia/tritonserver:{release}-py3"
_LOCAL_RELEASES = [release for release in RELEASES if release.version in WHEELS]


def expand(target: Target) -> list[Target]:
    if binary := target.binary:
        if not binary.is_file() or not os.access(binary, os.X_OK):
            fault = "cannot be executed" if binary.is_file() else "is not a file"
            raise BadInput(f"{binary} {fault}.", "Name the tritonserver program itself.")
        return [target]
    if target.how not in ("release", "local"):
        return [target]
    if target.how == "local" and (obstacle := platform_obstacle()):
        raise BadInput(
            f"{target.runs} cannot run here: {obstacle}.",
            "Use the image, a pull of about 10 GB: "
            "pytest --servecheck --servecheck-target=triton:24.10",
        )
    if ".." in target.what:
        return _expand_range(target)
    release = _release(target.what)
    if target.how == "local" and release not in _LOCAL_RELEASES:
        raise _no_wheel(target.what, release.tag)
    return [target]


def release_of(target: Target, env: Mapping[str, str]) -> Release | None:
    """None when nothing says which release it is before it starts."""
    if target.how in ("release", "local") and not target.binary:
        return _release(target.what)
    if target.binary:
        # NVIDIA's build leaves it there. The variables could be those of another installation.
        with suppress(OSError):
            file = target.binary.resolve().parent.parent / "TRITON_VERSION"
            return release_of_server(file.read_text("ascii", "replace").strip())
    # Both are set in NVIDIA's images, and so in every image built on one.
    tag, version = (env.get(f"{each}TRITON_SERVER_VERSION", "") for each in ("NVIDIA_", ""))
    return find_release(tag) or release_of_server(version)


def nearest_local(target: Target | None) -> str:
    """An image that is not NVIDIA's own may be of any release, and gets the newest."""
    wanted = release_of(target, {}) if target else None
    later = (each for each in _LOCAL_RELEASES if wanted and each >= wanted)
    return "" if platform_obstacle() else f"triton+local:{_short(next(later, _LOCAL_RELEASES[-1]))}"


def image_name(target: Target) -> str:
    if target.how == "image":
        return target.what
    return image_of(target, OFFICIAL_IMAGE, _release(target.what).tag)


def describe(target: Target) -> str:
    if target.in_container:
        return f"a container of {image_name(target)}"
    if target.binary:
        return f"a local process of {target.binary}"
    if target.how == "local":
        release = _release(target.what)
        return f"Triton {release} as a local process, from {WHEELS[release.version].requirement}"
    return f"the server running at {target.what}"


def _release(name: str) -> Release:
    if release := find_release(name):
        return release
    raise BadInput(
        f"{name!r} is no Triton release.",
        f"Name one from {RELEASES[0]} on, by tag or by version. "
        "For any other image write triton+image:NAME, and for a program triton+local:./PATH.",
    )


def _expand_range(target: Target) -> list[Target]:
    start, _, end = target.what.partition("..")
    first, last = _release(start), _release(end)
    if last < first:
        raise BadInput(f"The range {target.what} runs backwards.", f"Write {end}..{start}.")
    if last.tag > (newest := max(NEWEST.tag, f"{date.today():%y.%m}")):
        raise BadInput(
            f"The range {target.what} ends with {last.tag}, which cannot be out yet.",
            f"End it at {newest} or before.",
        )
    choices = _LOCAL_RELEASES if target.how == "local" else monthly_releases()
    inside = [release for release in choices if first <= release <= last]
    if not inside:
        raise _no_wheel(target.what, f"{first.tag}..{last.tag}")
    by_tag = start == first.tag
    return [replace(target, what=each.tag if by_tag else _short(each)) for each in inside]


def _no_wheel(asked: str, tags: str) -> BadInput:
    return BadInput(
        f"Triton {asked} is not to be had as a local process.",
        f"Choose from {', '.join(map(_short, _LOCAL_RELEASES))}, or use the image: triton:{tags}.",
    )


def _short(release: Release) -> str:
    return release.version.removesuffix(".0")
