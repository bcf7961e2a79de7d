"""Time and memory of checking N small models: `python -m benchmarks.many_models 10 100`.

It leaves out `model.together`, whose server holds every model at once by design.
"""

import resource
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil

from tests.running import PYTEST, user_environment
from tests.user_models.writing import model, write_project

OPTIONS = ("--servecheck", "--servecheck-models=models", "--servecheck-only=model", "-q")


def measure(count):
    """CPU seconds, and the peak resident MiB of pytest and of all that it started."""
    with tempfile.TemporaryDirectory() as folder:
        write_project(folder, {f"model_{n}": model() for n in range(count)})
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [*PYTEST, *OPTIONS, "-k", "not together"]
        run = psutil.Popen(command, cwd=folder, env=user_environment(), stdout=subprocess.DEVNULL)
        own = servers = 0
        while run.poll() is None:
            with suppress(psutil.Error):
                own = max(own, run.memory_info().rss)
                servers = max(servers, sum(p.memory_info().rss for p in run.children(True)))
                run.wait(0.5)
        if run.returncode:
            raise SystemExit(f"pytest exited with {run.returncode}.")
        return (
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before,
            own >> 20,
            servers >> 20,
        )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:]):
        seconds, own, servers = measure(count)
        print(
            f"{count} models: {seconds:.0f} s of CPU, pytest {own} MiB, servers {servers} MiB",
            flush=True,
        )
