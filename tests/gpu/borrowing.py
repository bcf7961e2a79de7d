"""Lend the server the torch and CuPy that the machine has, which are too large to bring along."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import which

FRAMEWORKS = ("torch", "cupy")
# The server keeps its own NumPy, and is not to find a framework that was not tried with it.
_NEVER = ("numpy", "tensorflow", "onnxruntime", "paddle")
_FIND = f"""
import importlib.util, json, sys
found = [importlib.util.find_spec(name) for name in {FRAMEWORKS}]
print(json.dumps([sys.version_info[:2], [each.origin for each in found if each and each.origin]]))
"""


def borrow(first_python, scratch, *, but=()):
    """A wheel that leads to them, or None, and a line about each. `but` are there already."""
    home = _site_packages(first_python)
    if home is None:
        return None, []
    links = scratch / "borrowed"
    links.mkdir()
    for entry in home.iterdir():
        if not entry.name.startswith((*_NEVER, *but)):
            (links / entry.name).symlink_to(entry)
    notes = []
    for name in (each for each in FRAMEWORKS if (links / each).exists()):
        if error := _import_error(name, links):
            notes.append(
                f"{name} of {home} is left out. It fails with the server's NumPy 1: {error}"
            )
            for link in links.glob(f"{name}*"):
                link.unlink()
        else:
            notes.append(f"{name} is that of {home}.")
    return _wheel_leading_to(links, scratch), notes


def _site_packages(first_python):
    """Of the first Python of our version that has a framework."""
    on_path = (which("python3", path=folder) for folder in os.get_exec_path())
    for python in dict.fromkeys(filter(None, [first_python, *on_path])):
        asked = subprocess.run([python, "-I", "-c", _FIND], capture_output=True, timeout=60)
        version, origins = json.loads(asked.stdout) if asked.returncode == 0 else ((), ())
        if tuple(version) == sys.version_info[:2] and origins:
            return Path(origins[0]).parents[1]
    return None


def _import_error(name, folder):
    """This Python has the server's NumPy."""
    code = f"import sys; sys.path.append({str(folder)!r}); import {name}"
    tried = subprocess.run(
        [sys.executable, "-I", "-c", code], capture_output=True, text=True, timeout=600
    )
    errors = [line.strip() for line in tried.stderr.splitlines() if "Error: " in line]
    return tried.returncode and (errors or [f"exit status {tried.returncode}"])[0][:200]


def _wheel_leading_to(folder, scratch):
    """A server's environment takes only packages, so the `.pth` file comes in one."""
    info, wheel = "borrowed-0.dist-info", scratch / "borrowed-0-py3-none-any.whl"
    contents = {
        "borrowed.pth": f"{folder}\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: borrowed\nVersion: 0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*contents, f"{info}/RECORD"])
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in contents.items():
            archive.writestr(name, text)
    return wheel
