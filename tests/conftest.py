from contextlib import closing

import pytest

from pytest_servecheck.harness.boot import Surroundings
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.launchers.run_folder import RunFolder

pytest.register_assert_rewrite("tests.running", "tests.diagnosis.support")


@pytest.fixture(scope="session")
def default_plan(tmp_path_factory):
    return make_plan({"gpu": "off"}, tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="module")
def pool(default_plan):
    """For real servers in this process, with no inner run."""
    with (
        closing(RunFolder.create()) as folder,
        closing(Pool(default_plan.settings, Surroundings(folder, 0, print))) as servers,
    ):
        yield servers
