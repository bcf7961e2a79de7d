"""The folder of wheels that a GPU run installs from. It needs only Python's own library."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# Those that both servecheck and the wheel's Python backend run on.
PYTHONS = ("3.10", "3.11", "3.12")
TRITON = "nvidia-pytriton==0.7.0"
# That server needs NumPy 1. pytest takes the same wheel, which saves a second one.
NUMPY = "numpy<2"
BUILDER = "setuptools>=77"
_PLATFORMS = ("manylinux1", "manylinux2014", *(f"manylinux_2_{n}" for n in range(17, 36)))


class Stop(Exception):
    """Its text says why the command cannot go on."""


def parts_of(folder, python):
    """Each is a folder of wheels that can travel by itself. The last may be missing."""
    names = ("triton", "uv", f"python{python}", f"frameworks{python}")
    return [folder / name for name in names]


def fetch(folder, python, frameworks=()):
    triton, uv, packages, extras = parts_of(folder, python)
    _download([TRITON], python, triton)
    _download(["uv"], python, uv)
    with tempfile.TemporaryDirectory() as scratch:
        program = _unpack_uv(uv, Path(scratch))
        pins = _resolve(program, python, [NUMPY, BUILDER], CHECKOUT / "pyproject.toml")
        _download([pin for pin in pins if not pin.startswith("uv==")], python, packages)
        shutil.rmtree(extras, ignore_errors=True)
        if frameworks:
            numpy = next(pin for pin in pins if pin.startswith("numpy=="))
            further = _resolve(program, python, [numpy, *frameworks])
            _download([pin for pin in further if pin not in pins], python, extras)
    for part in filter(Path.exists, parts_of(folder, python)):
        size = sum(wheel.stat().st_size for wheel in part.iterdir())
        print(f"{size / 2**20:7.1f} MiB  {part}")


def install(folder, python, executable, scratch):
    """A new environment with this checkout in it. Returns its Python, and variables to run it."""
    *needed, _ = parts = parts_of(folder, python)
    if missing := [part.name for part in needed if not any(part.glob("*.whl"))]:
        raise Stop(
            f"{folder} lacks the wheels of: {', '.join(missing)}. Where there is a network, run "
            f"`tox -e gpu -- fetch --python={python}`, and bring that folder here."
        )
    env = {
        "SERVECHECK_CACHE_DIR": str(scratch / "cache"),
        **os.environ,
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": ",".join(part.as_uri() for part in parts if part.exists()),
    }
    uv = [_unpack_uv(folder / "uv", scratch), "--quiet", "--no-config", "--no-cache"]
    inner = scratch / "venv/bin/python"
    _run([*uv, "venv", "--no-project", f"--python={executable}", scratch / "venv"], env=env)
    _run([*uv, "pip", "install", "--no-index", f"--python={inner}", "-e", CHECKOUT], env=env)
    return inner, env


def _resolve(uv, python, requirements, *files):
    """pip would judge the markers of requirements by its own Python, and not by the target's."""
    flags = ["--quiet", "--no-header", "--no-annotate", "--only-binary=:all:"]
    flags += [f"--python-version={python}", "--python-platform=x86_64-manylinux_2_35"]
    command = [uv, "pip", "compile", f"--python={sys.executable}", *flags, "-", *files]
    return _run(command, input="\n".join(requirements), stdout=subprocess.PIPE).split()


def _download(requirements, python, part):
    """The part is whole or as it was, and keeps no wheel of an earlier fetch."""
    # tox's environment has no pip.
    pip = [sys.executable, "-m", "pip"] if find_spec("pip") else ["pip3"]
    flags = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}"]
    flags += [f"--platform={platform}_x86_64" for platform in _PLATFORMS]
    part.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=part.parent) as scratch:
        _run([*pip, "download", *flags, f"--dest={scratch}/part", *requirements])
        shutil.rmtree(part, ignore_errors=True)
        Path(scratch, "part").rename(part)


def _unpack_uv(part, scratch):
    wheel, program = next(part.glob("uv-*.whl")), scratch / "uv"
    try:
        with zipfile.ZipFile(wheel) as archive:
            name = next(each for each in archive.namelist() if each.endswith("/scripts/uv"))
            program.write_bytes(archive.read(name))
    except zipfile.BadZipFile as error:
        raise Stop(f"{wheel} is damaged: {error}. Copy or fetch it again.") from None
    program.chmod(0o755)
    return program


def _run(command, **options):
    words = [str(each) for each in command]
    try:
        return subprocess.run(words, check=True, text=True, timeout=1800, **options).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Stop(f"{words[0]} could not be run: {error}") from None
    except subprocess.CalledProcessError:
        raise Stop(f"{Path(words[0]).name} failed, and says why above.") from None
