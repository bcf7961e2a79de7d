import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.servers.base import server_kind
from pytest_servecheck.servers.features import refuse_unknown_features


def test_an_installed_server_may_add_features(monkeypatch):
    with pytest.raises(BadInput, match="'warm-pool' is no feature"):
        refuse_unknown_features({"warm-pool"})
    monkeypatch.setattr(server_kind("kserve"), "own_features", frozenset({"warm-pool"}))

    refuse_unknown_features({"warm-pool", "gpu"})
    with pytest.raises(BadInput, match="Did you mean 'warm-pool'"):
        refuse_unknown_features({"warm-pol"})
