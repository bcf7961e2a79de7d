"""The pytest plugin. Without `--servecheck` it imports nothing heavy and starts nothing."""

from __future__ import annotations

import pytest

from pytest_servecheck.plugin.fixtures import (
    servecheck_serve,
    servecheck_server,
    servecheck_start_server,
    servecheck_target,
)
from pytest_servecheck.plugin.imports import plain_imports
from pytest_servecheck.plugin.options import pytest_addoption, refuse_options_without_flag

__all__ = [
    "pytest_addoption",
    "servecheck_serve",
    "servecheck_server",
    "servecheck_start_server",
    "servecheck_target",
]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "servecheck: uses a model server (set by the plugin)")
    config.addinivalue_line("markers", "servecheck_rule: the rule of a check in the suite")
    if not config.option.servecheck:
        refuse_options_without_flag(config)
    elif not config.option.help:
        with plain_imports(config):
            from pytest_servecheck.plugin.activation import activate

            activate(config)


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item: pytest.Item) -> None:
    if "servecheck_target" in getattr(item, "fixturenames", ()):
        item.add_marker("servecheck")
        if not item.config.option.servecheck:
            item.add_marker(pytest.mark.skip(reason="needs a model server: pass --servecheck"))
