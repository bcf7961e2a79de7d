"""What servecheck costs a pytest run that does not use it, and the time of `servecheck --help`.

Three environments take turns: pytest alone, with our dependencies, and with our wheel as well.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from timing import HERE, timed
from uv import find_uv_bin

ALONE, DEPENDENCIES, OURS = "pytest alone", "with our dependencies", "with servecheck"
SUITE = """
import pytest

@pytest.mark.parametrize("number", range({count}))
def test_number(number):
    assert number >= 0
"""


def install(home):
    def uv(*arguments):
        timed([find_uv_bin(), *arguments], home)

    # A build would leave files in the checkout.
    shutil.copytree(HERE.parent, home / "source", ignore=shutil.ignore_patterns(".*", "build"))
    uv("build", "--wheel", "--out-dir=dist", "source")
    [wheel] = home.glob("dist/*.whl")
    for name, wanted in {ALONE: "pytest", DEPENDENCIES: wheel, OURS: wheel}.items():
        uv("venv", f"--python={sys.executable}", name)
        uv("pip", "install", "--compile-bytecode", f"--python={home / name}", wanted)
    uv("pip", "uninstall", f"--python={home / DEPENDENCIES}", "pytest-servecheck")


def compare(home, count, runs):
    folder = home / f"{count} tests"
    folder.mkdir()
    (folder / "test_numbers.py").write_text(SUITE.format(count=count))
    seconds = {ALONE: [], DEPENDENCIES: [], OURS: []}
    for turn in range(runs):
        for name in sorted(seconds, reverse=turn % 2):
            seconds[name].append(timed([home / name / "bin/pytest", "-q"], folder).seconds)
    print(f"{count} tests: {ALONE} {1000 * statistics.median(seconds[ALONE]):.0f} ms")
    for name, less in ((DEPENDENCIES, ALONE), (OURS, DEPENDENCIES)):
        added = [a - b for a, b in zip(seconds[name], seconds[less], strict=True)]
        middle, base = statistics.median(added), statistics.median(seconds[less])
        low, high = (each / base for each in interval_of_median(added))
        shares = f"{middle / base:+.1%} ({low:+.1%} to {high:+.1%})"
        print(f"  {name}: {1000 * middle:+.1f} ms, {shares}", flush=True)


def interval_of_median(values):
    """At 95%, from ranks. The machine's noise can be larger than what is measured."""
    ordered = sorted(values)
    rank = max(0, int(len(ordered) / 2 - 0.98 * len(ordered) ** 0.5) - 1)
    return ordered[rank], ordered[-rank - 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=150)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        install(home := Path(folder))
        for count in (1, 500):
            compare(home, count, runs)
        helps = [timed([home / OURS / "bin/servecheck", "--help"], home) for _ in range(runs)]
    print(f"servecheck --help: {statistics.median(each.seconds for each in helps):.3f} s")


if __name__ == "__main__":
    main()
