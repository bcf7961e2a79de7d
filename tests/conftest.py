import os
import signal
import subprocess
from contextlib import closing
from functools import cache

import pytest

from pytest_servecheck.core import masking
from pytest_servecheck.harness.boot import RunContext
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.run_folder import RunFolder
from tests.images import IMAGE, RELEASES

pytest.register_assert_rewrite("tests.running", "tests.diagnosis.support")
LONGEST_FILES = {
    "test_faulty_models.py",
    "test_live_evidence.py",
    "test_live_gate.py",
    "test_loading_and_ops.py",
    "test_readme.py",
    "test_rules_can_fail.py",
    "test_runs.py",
    "test_same_outcomes.py",
    "test_sound_models.py",
    "test_suite.py",
}


@cache
def has_test_images():
    names = [IMAGE.format(release=release) for release in RELEASES]
    try:
        return not subprocess.run(["docker", "inspect", *names], capture_output=True).returncode
    except OSError:
        return False


def pytest_configure():
    """Under `nohup` or `&` these are ignored, and the runs that we signal would inherit that."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_runtest_setup(item):
    # In CI they fail instead: what did not run is no pass.
    if item.get_closest_marker("docker") and not os.environ.get("CI") and not has_test_images():
        pytest.skip("needs Docker and the test images: run `tox -e images`")


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """A process never forgets a secret, and one test's must not be masked in another's texts."""
    monkeypatch.setattr(masking, "_known", set(masking.known_secrets()))


@pytest.fixture(scope="session")
def default_plan(tmp_path_factory):
    return make_plan({"gpu": "off"}, tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="module")
def pool(default_plan):
    """For real servers in this process, with no inner run."""
    with (
        closing(RunFolder.create()) as folder,
        closing(Pool(default_plan.settings, RunContext(folder, 0, print))) as servers,
    ):
        yield servers
