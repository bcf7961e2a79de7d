"""Run the suite on a GPU. Options that are not listed here go to pytest."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.gpu import files


def parse(arguments):
    parser = argparse.ArgumentParser("tox -e gpu --", description=__doc__, allow_abbrev=False)
    parser.add_argument("--files", type=Path, default=files.CHECKOUT / "build/gpu-files")
    if arguments[:1] == ["fetch"]:
        parser.add_argument("--python", choices=files.PYTHONS, action="append")
        parser.add_argument("--with", dest="frameworks", action="append", default=[])
        return parser.parse_args(arguments[1:]), None
    parser.add_argument("--out", type=Path, default=files.CHECKOUT / "build/gpu")
    parser.add_argument(
        "--triton",
        default=os.environ.get("SERVECHECK_TRITON_BIN", ""),
        help="An installed tritonserver, in place of the wheel's.",
    )
    parser.epilog = "`fetch [--python=3.X] [--with=PACKAGE]` only fills the folder of files."
    return parser.parse_known_args(arguments)


def choose_python(folder):
    """Its version and program: one for which there are wheels, and this one if it will do."""
    found = {"{}.{}".format(*sys.version_info): sys.executable}
    for version in reversed(files.PYTHONS):
        found.setdefault(version, shutil.which(f"python{version}"))
    usable = [pair for pair in found.items() if pair[0] in files.PYTHONS and pair[1]]
    if not usable:
        raise files.Stop(f"Triton's wheel needs one of these Pythons: {', '.join(files.PYTHONS)}.")
    return next((pair for pair in usable if (folder / f"python{pair[0]}").exists()), usable[0])


def run(options, for_pytest):
    folder, out = options.files.resolve(), options.out.resolve()
    # No earlier result may pass for this run's.
    (out / "result.json").unlink(missing_ok=True)
    python, executable = choose_python(folder)
    if not folder.exists():
        print(f"Fetching into {folder}, for this run and later ones.", flush=True)
        files.fetch(folder, python)
    with tempfile.TemporaryDirectory(prefix="servecheck-gpu-") as scratch:
        inner, env = files.install(folder, python, executable, Path(scratch))
        triton = options.triton and Path(options.triton).absolute()
        places = [scratch, out, files.parts_of(folder, python)[-1], triton]
        command = [inner, "-m", "tests.gpu.checking", sys.executable, *places, *for_pytest]
        return subprocess.run(command, cwd=files.CHECKOUT, env=env).returncode


def main(arguments):
    options, for_pytest = parse(arguments)
    if for_pytest is not None:
        return run(options, for_pytest)
    folder = options.files.resolve()
    for python in options.python or [choose_python(folder)[0]]:
        files.fetch(folder, python, options.frameworks)
    return 0


try:
    sys.exit(main(sys.argv[1:]))
except files.Stop as reason:
    sys.exit(f"GPU run FAILED: {reason}")
