"""An export whose ops are pinned to a GPU, for a server that has none."""

import pytest

from pytest_servecheck.servers.tfserving.without_gpu import without_gpu
from tests.running import write_files
from tests.servers.tfserving.graphs import field, identity_graph


@pytest.mark.parametrize(
    ("pinned", "moved"),
    [
        ("/device:GPU:0", "/device:CPU:0"),
        ("/gpu:1", "/cpu:0"),
        ("/device:GPU:*", "/device:CPU:*"),
        ("/job:w/replica:0/task:0/device:GPU:12", "/job:w/replica:0/task:0/device:CPU:00"),
    ],
)
def test_the_served_version_gets_the_cpu(tmp_path, pinned, moved):
    graphs = {f"{version}/saved_model.pb": identity_graph(pinned) for version in ("1", "02")}

    files = without_gpu(write_files(tmp_path / "m", graphs))

    assert files == {"02/saved_model.pb": identity_graph(moved)}


@pytest.mark.parametrize(
    "graph",
    [identity_graph("/device:CPU:0"), field(8, b"/gpu:0"), field(4, b"/gpu:0 is busy"), b""],
    ids=["cpu", "text", "longer-text", "empty"],
)
def test_nothing_else_is_changed(tmp_path, graph):
    assert without_gpu(write_files(tmp_path / "m", {"1/saved_model.pb": graph})) == {}
