"""A set-up that cannot be completed, as the user of `pytest --servecheck` sees it."""

import shutil
import subprocess

import pytest

from pytest_servecheck.environments.cache import CACHE_VARIABLE, cache_root
from tests.running import PYTEST, run_command, run_servecheck

ONE_RULE = "--servecheck-rule=protocol.server-live"
_OWN_MOUNTS = ("unshare", "--user", "--map-root-user", "--mount")


def assert_one_message(run, *parts):
    assert run.exit_code == 1, run
    assert "Traceback" not in run.output, run
    assert run.output.count("\nCause ") == 1, run
    assert "1 skipped, 1 error" in run.output, run
    for part in parts:
        assert part in run.output, run


@pytest.mark.usefixtures("bare_machine")
def test_no_package_index(tmp_path):
    run = run_servecheck(tmp_path, ONE_RULE)

    assert_one_message(run, "downloading nvidia-pytriton", "no package index could be reached")
    assert run.report["problems"] == ["Nothing was exercised on triton+local:2.51."]
    assert run.outcomes() == {
        "protocol.server-live:http": "failed",
        "protocol.server-live:grpc": "not-run",
    }


@pytest.mark.usefixtures("bare_machine")
@pytest.mark.parametrize(
    ("options", "cause"), [("ro", "Read-only file system"), ("nr_inodes=5", "disk is full")]
)
def test_a_cache_that_cannot_be_written(tmp_path, options, cause):
    cache = cache_root()
    cache.mkdir()
    mounted = [*_OWN_MOUNTS, "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && "$@"', cache]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a file system that is really full or read-only")

    run = run_command(tmp_path, [*mounted, *PYTEST, "--servecheck", ONE_RULE])

    assert_one_message(run, cause, f"set {CACHE_VARIABLE}")


def test_a_second_run_needs_no_network(tmp_path, dead_index):
    assert run_servecheck(tmp_path, ONE_RULE).exit_code == 0

    offline = {"UV_OFFLINE": "1", "UV_DEFAULT_INDEX": dead_index, "UV_CACHE_DIR": tmp_path / "uv"}
    run = run_servecheck(tmp_path, ONE_RULE, env=offline)

    assert run.exit_code == 0, run
    assert not (tmp_path / "uv").exists()
