"""Time all checks but those under load on 10 and on 100 small models, and watch the memory."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil
from timing import SERVECHECK, timed

CHECK_MODELS = (*SERVECHECK[1:], "--servecheck-models=models", "--servecheck-only=model")
COMMAND = (sys.executable, *CHECK_MODELS, "--servecheck-stress=0")
FILES = {
    "config.pbtxt": """
backend: "python"
max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: [4] }
output { name: "y" data_type: TYPE_FP32 dims: [4] }
""",
    "1/model.py": """
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        inputs = [request.inputs()[0].as_numpy() for request in requests]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("y", 2 * x)]) for x in inputs]
""",
}


def write_models(repository, count):
    for number in range(count):
        for name, text in FILES.items():
            file = repository / f"model_{number}" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)


def measure(count, command=COMMAND):
    """The timing, and the peak resident MiB of pytest and the private MiB of all its servers."""
    own = servers = 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        write_models(Path(folder, "models"), count)
        run = threads.submit(timed, command, folder)
        while wait([run], 0.5).not_done:
            with suppress(psutil.Error, IndexError):
                pytest = psutil.Process().children()[0]
                own = max(own, pytest.memory_info().rss)
                held = [each.memory_info() for each in pytest.children(recursive=True)]
                servers = max(servers, sum(each.rss - each.shared for each in held))
    return run.result(), own >> 20, servers >> 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10, 100])
    parser.add_argument("--beside", metavar="PYTHON", help="one with servecheck at e65e260")
    options = parser.parse_args()
    measure(1)
    seconds = []
    for count in options.counts:
        timing, own, servers = measure(count)
        print(f"{count} models: {timing}, pytest {own} MiB, servers {servers} MiB")
        print(f"  {timing.output.splitlines()[-1]}", flush=True)
        seconds.append(timing.seconds)
    print(f"{seconds[-1] / seconds[0]:.1f} times as long")
    if options.beside:
        measure(1, command := (options.beside, *CHECK_MODELS))
        other, _, _ = measure(options.counts[-1], command)
        print(f"the other release: {other}: {other.output.splitlines()[-1]}")
        print(f"{seconds[-1] / other.seconds:.2f} times its time")


if __name__ == "__main__":
    main()
