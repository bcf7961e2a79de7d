import shutil

import pytest

from tests.packaging.support import FOLDERS, build, do
from tests.running import PROJECT, write_files

# What work in a checkout leaves behind.
LITTER = (
    ".tox/tests/log",
    "conformance/__pycache__/protocol.cpython-311.pyc",
    "examples/downstream/.pytest_cache/README.md",
    "examples/downstream/.venv/pyvenv.cfg",
    "examples/servecheck-tiny/servecheck_tiny.egg-info/PKG-INFO",
    "model_zoo/add_sub/__pycache__/build.cpython-311.pyc",
    "pytest_servecheck/.mypy_cache/CACHEDIR.TAG",
    "pytest_servecheck/core/__pycache__/rule.cpython-311.pyc",
    "tests/.hypothesis/examples/0",
)


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    """A git repository of the working tree, so that no build leaves files in that."""
    copy = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(PROJECT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in PROJECT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, copy)
    write_files(copy, dict.fromkeys(LITTER, ""))
    do(copy, "git", "init", "--quiet")
    do(copy, "git", "add", "--all")
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    do(copy, "git", *who, "-c", "commit.gpgsign=false", "commit", "--quiet", "--message=All")
    return copy


@pytest.fixture(scope="package")
def wheel(source, tmp_path_factory):
    return build("wheel", source, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="package")
def sdist(source, tmp_path_factory):
    return build("sdist", source, tmp_path_factory.mktemp("sdist"))
