"""Compiled libraries, against Triton's image and the config that names them."""

from __future__ import annotations

from pathlib import Path

from pytest_servecheck.artifacts.elf import read_library
from pytest_servecheck.artifacts.files import is_present, uncluttered
from pytest_servecheck.diagnosis.checks.libraries import (
    LIBRARY,
    check_links,
    local_path,
    unread_library,
)
from pytest_servecheck.diagnosis.subject import Findings, version_key
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject


def check_declared(model: TritonSubject) -> Findings:
    """The libraries that the config names, and those in the model's own folder."""
    for name in (*model.config.model_operations.op_library_filename, *model.setup.preload):
        path = local_path(model, name)
        if is_present(path):
            yield from model.guarded(check_library(model, path, name in model.setup.preload))
        elif name not in model.setup.preload:
            yield unread_library(model, name)
    for path in uncluttered(model.folder):
        if path.suffix == ".so" or path.name == "triton_python_backend_stub":
            yield from model.guarded(check_library(model, path))


def check_library(model: TritonSubject, path: Path, preloaded: bool = False) -> Findings:
    library, file = read_library(path), model.show(path)
    if model.image:
        glibc = facts.bundled_version("glibc", model.image)
        needs = [name[6:] for name in library.needed_versions if name.startswith("GLIBC_")]
        if version_key(needed := max(needs, key=version_key, default="")) > version_key(glibc):
            yield model.beyond_release(
                LIBRARY,
                f"{file} needs glibc {needed}, and Triton {model.image.tag} has {glibc}.",
                f"It asks for GLIBC_{needed}.",
                "Build it inside that image, or on an older system.",
            )
    if preloaded and any(name.startswith("_ZN3re2") for name in library.defined):
        yield model.warning(
            "model.symbol-clash",
            f"{file} exports its own RE2. Preloaded, it can replace the one that Triton matches "
            "URLs with, and an HTTP call then kills the server.",
            min(name for name in library.defined if name.startswith("_ZN3re2")),
            "Load it through model_operations in the config, in place of LD_PRELOAD.",
        )
    yield from check_links(model, path, library, ("libtriton", "TRITON"))
