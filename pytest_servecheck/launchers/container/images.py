"""Find an image on the daemon, or pull it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.auth import INDEX_NAME, resolve_repository_name
from docker.errors import APIError, InvalidRepository, NotFound
from pydantic import ByteSize
from testcontainers.core.config import testcontainers_config

from pytest_servecheck.core.errors import SetupError, meaning_of
from pytest_servecheck.core.launch import Progress
from pytest_servecheck.core.progress import current_work, working_on
from pytest_servecheck.core.text import file_name, shorten
from pytest_servecheck.core.waiting import wait_for_lock
from pytest_servecheck.launchers.container.daemon import Daemon, reason_of

# What a daemon says, in lower case, and what that means. The first match counts.
_PULL_FAULTS = (
    (
        ("no matching manifest", "no image found in"),
        "it is not published for this machine's architecture",
        "Use a release that is, or a host of the image's architecture.",
    ),
    (("no space left",), "the daemon's disk is full", "Free space there: see `docker system df`."),
    (
        ("toomanyrequests",),
        "the registry limits how often you may pull",
        "Log in with `docker login`, or name a mirror in the 'image' setting.",
    ),
    (
        ("denied", "unauthorized", "authentication required", "no basic auth", "forbidden"),
        "it is private, or there is no such image",
        "Check the name, and log in to its registry with `docker login`.",
    ),
    (
        ("manifest unknown", "not found", "name unknown"),
        "the registry has no such image",
        "Check the name and the tag. For a mirror, check the 'image' setting.",
    ),
)
_OUT_OF_REACH = (
    "the daemon does not have it, and cannot get it from its registry",
    "Check the daemon's network and proxy, or name a mirror in the 'image' setting.",
)


@dataclass(frozen=True)
class Image:
    name: str
    # Containers are made from this, so that a tag that moves cannot change a run midway.
    id: str
    # The registry's digest; for an image that no registry has, its id.
    digest: str
    architecture: str
    env: Mapping[str, str]
    entrypoint: tuple[str, ...]
    user: str


def find_image(daemon: Daemon, name: str) -> Image | None:
    return _inspect(daemon, name) or _inspect(daemon, _mirrored(name))


def pull_image(daemon: Daemon, name: str, locks: Path, progress: Progress) -> Image:
    """Of the workers that share the folder `locks`, one pulls and the others wait."""
    with wait_for_lock(locks / f"{file_name(name)}.lock", f"the pull of {name}", progress):
        if image := find_image(daemon, name):
            return image
        name = _mirrored(name)
        progress(f"pulling {name} (once; a server's image can be 10 GB and more)")
        with daemon.asking_to(f"pull {name}"), working_on("pulling the image"):
            try:
                _follow(name, daemon.api.pull(name, stream=True, decode=True), progress)
            except APIError as error:
                raise _pull_failed(name, reason_of(error)) from None
        if image := _inspect(daemon, name):
            return image
        raise _pull_failed(name, "The pull ended early.")


def _inspect(daemon: Daemon, name: str) -> Image | None:
    with daemon.asking_to(f"look up the image {name}"):
        try:
            found = daemon.client.images.get(name).attrs
        except NotFound:
            return None
    config, digests = found["Config"] or {}, found.get("RepoDigests") or [found["Id"]]
    # An image that was pulled from several registries has a digest for each.
    digest = next((each for each in digests if name.startswith(each.split("@")[0])), digests[0])
    return Image(
        name=name,
        id=found["Id"],
        digest=digest.rpartition("@")[2],
        architecture=found["Architecture"],
        env=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
        entrypoint=tuple(config.get("Entrypoint") or ()),
        user=config.get("User") or "",
    )


def _mirrored(name: str) -> str:
    """testcontainers' prefix stands for Docker Hub, so a name with a registry does not get it."""
    try:
        on_the_hub = resolve_repository_name(name)[0] == INDEX_NAME
    except InvalidRepository:
        raise SetupError(f"{name!r} is no image's name.", "Leave the scheme out.") from None
    return f"{testcontainers_config.hub_image_name_prefix}{name}" if on_the_hub else name


def _follow(name: str, events: Iterable[Mapping[str, Any]], progress: Progress) -> None:
    sizes: dict[str, int] = {}
    arrived: dict[str, int] = {}
    # The daemon tells a layer's size only once it starts on it.
    current_work().detail = lambda: f"{_sum(arrived)} of at least {_sum(sizes)}"
    for event in events:
        if "error" in event:
            raise _pull_failed(name, shorten(str(event["error"])))
        layer, detail = event.get("id", ""), event.get("progressDetail") or {}
        if event.get("status") in ("Downloading", "Extracting") and "total" in detail:
            sizes[layer] = detail["total"]
            arrived[layer] = detail.get(
                "current" if event["status"] == "Downloading" else "total", 0
            )
    progress(f"pulled {name}, {_sum(sizes)}" if sizes else f"pulled {name}")


def _sum(sizes: Mapping[str, int]) -> str:
    return ByteSize(sum(sizes.values())).human_readable(decimal=True, separator=" ")


def _pull_failed(name: str, said: str) -> SetupError:
    cause, fix = meaning_of(said, _PULL_FAULTS) or _OUT_OF_REACH
    return SetupError(f"The image {name} cannot be pulled: {cause}.", fix, said)
