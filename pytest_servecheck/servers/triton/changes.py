"""What changed between two releases that a user's models or clients may feel.

Sources: `facts/images.toml`, and for the defaults src/command_line_parser.cc and
src/http_server.cc on the release branches of triton-inference-server/server.
"""

from __future__ import annotations

from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.releases import Release, release_of_server

# By the name that the facts know each under.
_DATED = {
    "auto-complete": "configs are auto-completed by default, which can turn dynamic batching on",
    "tensorflow-2-default": "TensorFlow 2 is the default",
    "tensorflow-1-removed": "TensorFlow 1 is gone",
    "large-shm-region": "each Python instance takes 64 MB of shared memory",
    "small-shm-region": "each Python instance starts with 1 MB of shared memory, not 64",
    "dlpack-size-1-axes": "from_dlpack accepts any stride on an axis of size 1",
    "numpy-2": "the Python backend no longer corrupts tensors under NumPy 2",
    "plain-python-names": "the name of a Python model may not hold characters such as ()[]#!",
    "labels-inside": "a label file may not lie outside its model's folder",
}
_DEFAULTS = (
    ("24.01", "HTTP errors are 404, 500, 501 or 503 by their kind; before, all were 400"),
    ("25.06", "a JSON request over 64 MiB is refused (--http-max-input-size)"),
    ("26.04", "shared memory for clients is off (--allow-client-shm)"),
)
_BUNDLED = {"python": "Python", "onnxruntime": "ONNX Runtime", "glibc": "glibc"}


def changes_between(old_version: str, new_version: str) -> list[str]:
    old, new = release_of_server(old_version), release_of_server(new_version)
    if not (old and new):
        unknown = new_version if old else old_version
        return [] if old_version == new_version else [f"No facts are known of Triton {unknown}."]
    first, last = sorted((old.tag, new.tag))
    dated = [*_DEFAULTS, *((facts.first_release(name), text) for name, text in _DATED.items())]
    lead = "From {}, " if old < new else "No longer so, as it came with {}: "
    lines = [f"{lead.format(tag)}{text}." for tag, text in sorted(dated) if first < tag <= last]
    had, has = facts.backends_of(old), facts.backends_of(new)
    lines += [f"The image no longer has the {name} backend." for name in sorted(had - has)]
    lines += [f"The image gains the {name} backend." for name in sorted(has - had)]
    before, after = _bundled(old), _bundled(new)
    return lines + [
        f"The image's {part} goes from {before[part]} to {after[part]}."
        for part in before
        if before[part] and after[part] and before[part] != after[part]
    ]


def _bundled(release: Release) -> dict[str, str]:
    versions = {name: facts.bundled_version(part, release) for part, name in _BUNDLED.items()}
    return {**versions, "TensorFlow": " or ".join(facts.tensorflow_versions(release))}
