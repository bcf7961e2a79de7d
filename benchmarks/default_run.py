"""Time `pytest --servecheck` against its floor: the same work, replayed by a bare client."""

import argparse
import sys
import tempfile

from timing import HERE, SERVECHECK, median, summary, timed

REPLAY = (sys.executable, HERE / "replay.py", "tape")
RUN, FLOOR = "default run", "floor"
COMMANDS = {
    RUN: SERVECHECK,
    FLOOR: REPLAY,
    "without lanes": (*SERVECHECK, "--servecheck-lanes=0"),
    "floor, one lane after the other": (*REPLAY, "--serial"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    timings = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        # It fills the cache too.
        timed([*SERVECHECK, "-p", "tape"], folder)
        # In turns, so that a machine that changes its speed does so for both.
        for name in [*(RUN, FLOOR) * (runs - 1), *COMMANDS]:
            timings[name].append(timing := timed(COMMANDS[name], folder))
            print(f"{name}: {timing}: {timing.output.splitlines()[-1]}", flush=True)
    ours, floor = median(timings[RUN]), median(timings[FLOOR])
    print(f"\n{RUN}: {summary(timings[RUN])}\n{FLOOR}: {summary(timings[FLOOR])}")
    print(f"{ours.seconds / floor.seconds:.2f} times the floor")


if __name__ == "__main__":
    main()
