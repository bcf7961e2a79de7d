"""Where ports are published, for daemons that cannot be had in a test."""

from types import SimpleNamespace

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.settings import TargetSettings
from pytest_servecheck.launchers.container.route import Route, choose_route


def daemon(host=None, networks=None):
    own = networks and {
        "HostConfig": {"NetworkMode": networks[0]},
        "NetworkSettings": {"Networks": dict.fromkeys(networks)},
    }
    return SimpleNamespace(host=host, own_container=own)


@pytest.mark.parametrize(
    ("place", "settings", "route"),
    [
        (daemon(), {}, Route(None, "127.0.0.1", "127.0.0.1")),
        (daemon(networks=["host"]), {}, Route(None, "127.0.0.1", "127.0.0.1")),
        (daemon(networks=["ci", "db"]), {}, Route("ci")),
        (daemon(networks=["ci", "db"]), {"network": "db"}, Route("db")),
        (
            daemon("gpu-box"),
            {"publish_address": "192.0.2.7"},
            Route(None, "192.0.2.7", "192.0.2.7"),
        ),
        (daemon("docker"), {"publish_address": "0.0.0.0"}, Route(None, "0.0.0.0", "docker")),
    ],
)
def test_the_route_fits_where_pytest_and_the_daemon_are(place, settings, route):
    assert choose_route(place, TargetSettings(**settings)) == route


@pytest.mark.parametrize(
    ("place", "settings", "says"),
    [
        (daemon("gpu-box"), {}, "on gpu-box.*'publish-address'"),
        (daemon(networks=["ci"]), {"network": "other"}, "not on the network other.*: ci"),
        (daemon(networks=["none"]), {}, "has no network"),
    ],
)
def test_no_port_is_opened_to_others_unasked(place, settings, says):
    with pytest.raises(SetupError, match=says):
        choose_route(place, TargetSettings(**settings))
