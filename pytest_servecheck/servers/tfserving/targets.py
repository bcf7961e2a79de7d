"""Which TensorFlow Serving a target means."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.target import Target, image_of
from pytest_servecheck.servers.tfserving.releases import (
    RELEASES,
    is_newer_than_listed,
    is_tag,
    number,
    version_of,
)

OFFICIAL_IMAGE = "tensorflow/serving:{release}"
_USE_THE_IMAGE = f"use the image: --servecheck-target=tfserving:{RELEASES[-1]}"
# With one of these the server would not be where we look for it, or not serve what we load.
_OUR_FLAGS = ("--port", "--rest_api_port", "--model_config_file", "--model_base_path")


def expand(target: Target) -> list[Target]:
    if target.how != "url":
        _check_arguments(target)
    if target.how == "local":
        _check_program(target)
    if target.how != "release":
        return [target]
    if ".." not in target.what:
        _check_release(target.what)
        return [target]
    first, _, last = target.what.partition("..")
    if not all(end in RELEASES or is_newer_than_listed(end) for end in (first, last)):
        raise BadInput(
            f"The range {target.what} does not run between two known releases.",
            f"Choose its ends from {', '.join(RELEASES)}, or name a later release in full.",
        )
    if number(last) < number(first):
        raise BadInput(f"The range {target.what} runs backwards.", f"Write {last}..{first}.")
    # Past the list only the ends are known to exist: the maker has skipped numbers before.
    inside = {each for each in RELEASES if number(first) <= number(each) <= number(last)}
    return [replace(target, what=each) for each in sorted({first, *inside, last}, key=number)]


def image_name(target: Target) -> str:
    if target.how == "image":
        return target.what
    return image_of(target, OFFICIAL_IMAGE, target.what)


def describe(target: Target) -> str:
    if target.in_container:
        return f"a container of {image_name(target)}"
    if target.binary:
        return f"a local process of {target.binary}, in a network namespace of its own"
    return f"the server running at {target.what}"


def is_built_for_gpu(target: Target) -> bool:
    """The maker's builds with CUDA come only as images, and have it in their tags."""
    return target.in_container and "gpu" in image_name(target).rpartition("/")[2]


def why_no_gpu(target: Target) -> tuple[str, str]:
    if target.how != "release":
        return "", "Use a build of the server with CUDA, and a driver that is new enough for it."
    if is_built_for_gpu(target):
        return "", ""
    return (
        f"{image_name(target)} is built for the CPU only.",
        f"Use the image for GPUs: --servecheck-target=tfserving:{target.what}-gpu",
    )


def _check_release(name: str) -> None:
    if not is_tag(name):
        patches = [release for release in RELEASES if release.startswith(f"{name}.")]
        patches += filter(is_newer_than_listed, [] if patches else [f"{name}.0"])
        raise BadInput(
            f"{name!r} is no TensorFlow Serving release.",
            f"Name it in full, as {(patches or RELEASES)[-1]}, with -gpu after it for a GPU. "
            "For any other image write tfserving+image:NAME.",
        )
    if (version := version_of(name)) and number(version) < number(RELEASES[0]):
        raise BadInput(
            f"TensorFlow Serving {version} is too old: it lacks a flag that is needed.",
            f"Use {RELEASES[0]} or later, or start it yourself and name it as tfserving+url:URL.",
        )


def _check_program(target: Target) -> None:
    if not (binary := target.binary):
        raise BadInput(
            "TensorFlow Serving is in no package that could be installed for a local run.",
            f"Name a program, as tfserving+local:./tensorflow_model_server, or {_USE_THE_IMAGE}",
        )
    if not binary.is_file() or not os.access(binary, os.X_OK):
        fault = "cannot be executed" if binary.is_file() else "is not a file"
        raise BadInput(f"{binary} {fault}.", "Name the tensorflow_model_server program itself.")
    if sys.platform != "linux":
        raise BadInput(
            "TensorFlow Serving listens on every interface, and only Linux can confine it.",
            f"Instead, {_USE_THE_IMAGE}",
        )


def _check_arguments(target: Target) -> None:
    for argument in target.settings.arguments:
        if (flag := argument.partition("=")[0]) in _OUR_FLAGS:
            raise BadInput(
                f"The target's arguments have {flag}, which servecheck sets itself.",
                "Remove it. Name your models with --servecheck-models; a models.config in that "
                "folder gives their version policies.",
            )
