import errno
import signal
import sys
import threading

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.waiting import in_background
from pytest_servecheck.environments.cache import CACHE_VARIABLE, cached, empty_cache
from tests.running import run_command

_KILLED_MIDWAY = """
import os, signal
from pytest_servecheck.environments.cache import cached

def build(folder):
    folder.mkdir()
    (folder / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)

cached("entry", build, print)
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def build_whole(folder):
    folder.mkdir()
    (folder / "whole").touch()


def never_build(folder):
    pytest.fail("The entry was built again.")


def folders_in(root):
    return [path.name for path in (root / "entries").iterdir() if path.is_dir()]


def test_of_two_first_runs_one_builds_and_the_other_waits_and_says_so():
    building, other_waits, said = threading.Event(), threading.Event(), []

    def build_slowly(folder):
        building.set()
        assert other_waits.wait(60)
        build_whole(folder)

    def progress(text):
        said.append(text)
        other_waits.set()

    first = in_background(lambda: cached("entry", build_slowly, print))
    assert building.wait(60)
    second = cached("entry", never_build, progress)

    assert first.result(60) == second
    assert (second / "whole").exists()
    assert said == ["waiting for another run to build entry"]


def test_a_build_that_is_killed_leaves_no_entry(root, tmp_path):
    killed = run_command(tmp_path, [sys.executable, "-c", _KILLED_MIDWAY])
    assert killed.exit_code == -signal.SIGKILL, killed

    entry = cached("entry", build_whole, print)

    assert [path.name for path in entry.iterdir()] == ["whole"]
    assert folders_in(root) == ["entry"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SetupError("No index.")])
def test_a_build_that_stops_leaves_nothing(root, error):
    def build(folder):
        build_whole(folder)
        raise error

    with pytest.raises((KeyboardInterrupt, SetupError)):
        cached("entry", build, print)

    assert folders_in(root) == []


def test_a_full_disk_is_named_with_the_way_out(root):
    def build(folder):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(SetupError) as raised:
        cached("entry", build, print)

    assert raised.value.cause == f"The cache at {root} cannot be written: No space left on device."
    assert CACHE_VARIABLE in raised.value.fix


def test_a_warm_cache_is_only_read(root):
    entry = cached("entry", build_whole, print)
    (root / "entries/entry.lock").unlink(missing_ok=True)

    assert cached("entry", never_build, print) == entry
    assert list((root / "entries").iterdir()) == [entry]


def test_emptying_the_cache_spares_the_users_files(root):
    cached("entry", build_whole, print)
    (root / "notes.txt").touch()

    empty_cache()

    assert [path.name for path in root.iterdir()] == ["notes.txt"]
