"""Which kinds of model a Triton can run."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import NotRun, Unsupported
from pytest_servecheck.servers.base import Identity
from pytest_servecheck.servers.triton.facts import backend_span, other_image
from pytest_servecheck.servers.triton.frameworks import FRAMEWORKS, backend_name
from pytest_servecheck.servers.triton.hosted import FIRST_HOST
from pytest_servecheck.servers.triton.releases import NEWEST, Release, release_of_server

# The last release that has each inside the server's own library, with no folder to show for it.
# Source: the backend lists in `build.py` on each release branch of triton-inference-server/server.
_BUILT_IN_UNTIL = {"caffe2": "20.10", "pytorch": "20.11", "tensorrt": "21.08"}
_OWN_IMAGE = "--servecheck-target=triton+image:IMAGE"


def require_runtime(
    runtime: str, identity: Identity, spec: LaunchSpec, stack: Mapping[str, str]
) -> None:
    """What the survey found in the server counts before what its release is known to have."""
    backend, release = backend_name(runtime), release_of_server(identity.version)
    if runtime == "ensemble" or runtime in spec.hosted:
        return
    # TensorFlow's folders were once tensorflow1 and tensorflow2.
    found = {name.rstrip("12") for name in stack.get("backends", "").split()}
    if backend.rstrip("12") in found:
        return
    if spec.build and runtime in FRAMEWORKS:
        raise _not_hosted(runtime, release or NEWEST)
    if spec.build and (elsewhere := other_image(backend)):
        raise NotRun(f"The local server has no {backend} backend. Use {elsewhere}: {_OWN_IMAGE}.")
    if release:
        _require_in_release(backend, release)
        if release.tag <= _BUILT_IN_UNTIL.get(backend, ""):
            return
    if found:
        image = f"an image that has it: {_OWN_IMAGE}"
        if release and backend_span(backend):
            image = f"the image triton:{release.tag}, with --servecheck-target=triton:{release.tag}"
        raise NotRun(
            f"This server has no {backend} backend, only: {stack['backends']}. Use {image}."
        )


def optional_backend(runtime: str) -> str:
    """Python models and ensembles carry the checks of the server itself."""
    return "" if runtime in ("python", "ensemble") else backend_name(runtime)


def _not_hosted(runtime: str, release: Release) -> NotRun:
    flag = f"--servecheck-frameworks={','.join(dict.fromkeys(['onnx', runtime]))}"
    if release < FIRST_HOST:
        return NotRun(
            f"A local Triton {release} cannot host the {backend_name(runtime)} backend; "
            f"{FIRST_HOST} is the first that can. Use the image triton:{release.tag}."
        )
    return NotRun(f"The local server was not given {runtime}. Add it: {flag}.")


def _require_in_release(backend: str, release: Release) -> None:
    lacks = f"Triton {release} has no {backend} backend"
    if elsewhere := other_image(backend):
        raise Unsupported(f"{lacks}; that comes in {elsewhere}.")
    first, last = backend_span(backend) or ("", None)
    if release.tag < first:
        raise Unsupported(f"{lacks}; {first} is the first release with one.")
    if last and release.tag > last:
        raise Unsupported(f"{lacks}; {last} is the last release that had one.")
