"""Shared libraries, built by the system's C compiler."""

import shutil
import subprocess

import pytest


def build_library(path, source, *options):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", f"-L{path.parent}"]
    subprocess.run([*command, *options], input=source.encode(), check=True)
    return path
