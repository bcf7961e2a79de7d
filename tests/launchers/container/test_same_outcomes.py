"""The suite, in containers of two releases and as those releases' processes."""

import pytest

from tests.images import RELEASES
from tests.launchers.places import containers_of, project_in, run_name
from tests.running import run_servecheck, selector_of

pytestmark = pytest.mark.docker


@pytest.mark.parametrize(
    "release",
    [*(pytest.param(each, marks=pytest.mark.matrix) for each in RELEASES[:-1]), RELEASES[-1]],
)
@pytest.mark.parametrize(
    "areas",
    [
        pytest.param("protocol,tensors,batching,dlpack", id="shared-server"),
        # These start dozens of servers.
        pytest.param("loading,ops,lifecycle", marks=pytest.mark.matrix, id="own-servers"),
    ],
)
def test_a_container_gives_the_outcomes_of_a_process(tmp_path, release, areas):
    specs = (f"triton:{release}", f"triton+local:{release}")
    options = [f"--servecheck-only={areas}", *(f"--servecheck-target={spec}" for spec in specs)]

    run = run_servecheck(project_in(tmp_path), *options, timeout_s=1500)

    assert run.exit_code == 0, run
    in_container, as_process = (
        {
            selector_of(result): (result["outcome"], result["symptom"])
            for result in run.results
            if result["target"] == spec and result["exercised"]
        }
        for spec in specs
    )
    both = in_container.keys() & as_process.keys()
    assert len(both) >= (150 if "protocol" in areas else 50)
    assert {name: in_container[name] for name in both} == {name: as_process[name] for name in both}
    assert not containers_of(run_name(run))
