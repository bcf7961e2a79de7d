"""Time every local Triton release in one run, with two workers and with none."""

import sys
import tempfile
from pathlib import Path

from timing import SERVECHECK, outcomes, timed

COMMAND = (*SERVECHECK, "--servecheck-target=triton+local:2.36..2.51")


def main():
    timings = {}
    with tempfile.TemporaryDirectory() as folder:
        timed([*COMMAND, "--servecheck-rule=protocol.server-live"], folder)
        for workers in ("0", "2"):
            timing = timed([*COMMAND, "-n", workers, f"--servecheck-report={workers}"], folder)
            print(f"-n {workers}: {timing}: {timing.output.splitlines()[-1]}", flush=True)
            timings[workers] = timing.seconds
        differing = outcomes(Path(folder, "0")) ^ outcomes(Path(folder, "2"))
    print(f"{timings['0'] / timings['2']:.2f} times faster")
    print(*sorted(differing, key=str) or ["The outcomes are identical."], sep="\n")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
