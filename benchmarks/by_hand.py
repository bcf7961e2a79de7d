"""Time the suite in a container against the usual way: testcontainers, and a server per model.

That side only starts each server, waits for its model and stops it. It sends none of the checks'
requests and loads no broken model, so a real suite of that kind takes longer.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import tritonclient.grpc as triton
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer
from timing import SERVECHECK, median, summary, timed

from pytest_servecheck.core.waiting import wait_until

_PATIENCE_S = 15


def is_ready(port, name):
    # A channel that has failed would wait a second before it tried again.
    with (
        closing(triton.InferenceServerClient(f"127.0.0.1:{port}")) as client,
        suppress(triton.InferenceServerException),
    ):
        return client.is_model_ready(name, client_timeout=1)
    return False


def serve_by_hand(image, repository):
    """The seconds that it took, or None for a model that needs a check's help to load."""
    began = time.monotonic()
    container = DockerContainer(image, mem_limit="2g", shm_size="1g")
    container.with_command("tritonserver --model-repository=/models")
    container.with_volume_mapping(str(repository), "/models")
    container.ports["8001/tcp"] = ("127.0.0.1", None)
    with container:
        port = container.get_exposed_port(8001)
        came_up = wait_until(lambda: is_ready(port, repository.name), _PATIENCE_S)
    return time.monotonic() - began if came_up else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", default="servecheck-test/tritonserver:24.10-py3")
    image = parser.parse_args().image
    testcontainers_config.ryuk_disabled = True
    os.environ["GRPC_VERBOSITY"] = "NONE"
    command = (*SERVECHECK, f"--servecheck-target=triton+image:{image}", "--servecheck-gpu=off")
    with tempfile.TemporaryDirectory() as folder:
        timed([*command, "-p", "loaded_models"], folder)
        ours = [timed(command, folder)]
        theirs = {each.name: serve_by_hand(image, each) for each in Path(folder).glob("repos*/*")}
        ours += [timed(command, folder) for _ in range(2)]
    counted = list(filter(None, theirs.values()))
    print(f"servecheck: {summary(ours)}: {ours[0].output.splitlines()[-1]}")
    print(f"by hand: {sum(counted):.0f} s for {len(counted)} models")
    print("not counted:", *(name for name, seconds in theirs.items() if not seconds))
    print(f"{sum(counted) / median(ours).seconds:.1f} times faster")


if __name__ == "__main__":
    main()
