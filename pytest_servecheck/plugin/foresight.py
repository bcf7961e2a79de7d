"""Whether it is certain, before a check's turn, that pytest will run it as it stands."""

from __future__ import annotations

import pytest

from pytest_servecheck.plugin.state import Run

# The options that need all work to be done in pytest's thread.
_DEBUGGING = ("usepdb", "trace", "setupshow")
# These are called with every conftest.py. The others pass over those, for the suite.
_OF_THE_SESSION = ("pytest_runtestloop", "pytest_runtest_protocol")
# In any of them a plugin can skip or replace a test, or mark a later one.
_OF_A_TEST = (
    "pytest_runtest_logstart",
    "pytest_runtest_setup",
    "pytest_fixture_setup",
    "pytest_runtest_call",
    "pytest_pyfunc_call",
    "pytest_runtest_teardown",
    "pytest_fixture_post_finalizer",
    "pytest_runtest_makereport",
    "pytest_runtest_logreport",
    "pytest_report_teststatus",
    "pytest_exception_interact",
    "pytest_runtest_logfinish",
)
# Packages whose hooks keep no check from its first run.
_PREDICTABLE = {
    "_hypothesis_pytestplugin",
    "_pytest",
    "anyio",
    "pytest_asyncio",
    "pytest_cov",
    "pytest_html",
    "pytest_rerunfailures",
    "pytest_servecheck",
    "pytest_sugar",
    "pytest_timeout",
    "xdist",
    # xdist's code in a worker.
    "__channelexec__",
}


def may_run_ahead(item: pytest.Item, run: Run) -> bool:
    """Whether other threads may do the work of the checks that follow this one."""
    is_debugging = any(item.config.getoption(name, False) for name in _DEBUGGING)
    is_ending = item.session.shouldfail or item.session.shouldstop
    is_wanted = run.plan.settings.lanes and not is_debugging and not is_ending
    return bool(is_wanted) and not unpredictable_plugins(item)


def unpredictable_plugins(item: pytest.Item) -> list[str]:
    """The modules that have a say in whether it runs, and of which we do not know the answer."""
    hooks = [getattr(item.config.hook, name) for name in _OF_THE_SESSION]
    hooks += [getattr(item.ihook, name) for name in _OF_A_TEST]
    modules = {str(each.function.__module__) for hook in hooks for each in hook.get_hookimpls()}
    return sorted(name for name in modules if name.partition(".")[0] not in _PREDICTABLE)


def is_altered(item: pytest.Item) -> bool:
    is_marked = any(item.get_closest_marker(name) for name in ("skip", "skipif", "xfail"))
    return is_marked or bool(vars(item).keys() & {"setup", "runtest"})
