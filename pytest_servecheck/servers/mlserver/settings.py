"""The server's settings, as variables. Source: mlserver/settings.py in SeldonIO/MLServer."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_servecheck.core.launch import Site


def our_variables(site: Site, *, in_container: bool) -> dict[str, str]:
    """What makes the server reachable and ours. One `host` serves all three ports."""
    scratch = "/tmp/servecheck" if in_container else site.scratch
    settings = {
        "host": site.host,
        **{f"{protocol}_port": str(port) for protocol, port in site.ports.items()},
        "metrics_endpoint": "/metrics",
        "load_models_at_startup": "false",
        # With production's settings, it would take messages from production's topics.
        "kafka_enabled": "false",
        # By default both are made in the working folder.
        "metrics_dir": f"{scratch}/metrics",
        "environments_dir": f"{scratch}/environments",
    }
    return {f"MLSERVER_{key.upper()}": value for key, value in settings.items()}


def overriding(
    asked: Mapping[str, str], ours: Mapping[str, str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """MLServer reads a variable in any case, so each spelling that is about gets our value."""
    names = [name for name in (*inherited, *asked, *ours) if name.upper() in ours]
    return {**asked, **{name: ours[name.upper()] for name in names}}
