"""The command line. But for the last two, an option's key is also its key in the settings."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_servecheck.core.rule import AREAS
from pytest_servecheck.plugin.early_end import clear_earlier_results

_OPTIONS: dict[str, dict[str, Any]] = {
    "target": {
        "action": "append",
        "metavar": "SPEC",
        "help": "A server to check, such as triton:24.10, a range or a named target. Repeatable.",
    },
    "models": {
        "metavar": "DIR",
        "help": "Check your own models: a repository in the server's layout. It is only read.",
    },
    "only": {
        "action": "append",
        "metavar": "AREA,...",
        "help": f"Only these: {', '.join(AREAS)}.",
    },
    "rule": {
        "action": "append",
        "metavar": "ID[:CASE]",
        "help": "Only this rule; `servecheck rules` lists them. Repeatable.",
    },
    "request": {
        "action": "append",
        "metavar": "ORIGIN",
        "help": "Of the samples, send only this one, such as 'log.jsonl, line 3'. Repeatable.",
    },
    "frameworks": {
        "action": "append",
        "metavar": "NAME,...",
        "help": "What a local server gets for the zoo: onnx (default), torch, tensorflow, paddle.",
    },
    "baseline": {
        "metavar": "SPEC_OR_FILE",
        "help": "Gate the targets against this one, or against a stored report. Empty: no gate.",
    },
    "baseline-models": {
        "metavar": "DIR",
        "help": "The old models: a folder, or git:REF. With no baseline, on the same server.",
    },
    "report": {
        "metavar": "DIR",
        "help": "Write report.html, summary.md, report.json and the servers' logs there.",
    },
    "gpu": {
        "choices": ("auto", "require", "off"),
        "help": "Use a GPU if there is one (auto, the default), fail without one, or never ask.",
    },
    "stress": {
        "metavar": "SECONDS",
        "help": "How long each of your models is put under load: 2 by default, or 0 for none.",
    },
    "strict": {"action": "store_true", "help": "Known defects fail too."},
    "lanes": {
        "type": int,
        "metavar": "N",
        "help": "How many more servers run checks or load models at once: 3 by default, or 0.",
    },
    "shard": {
        "metavar": "I/N",
        "help": "Run part I of N, counted from 1. For an index from 0, write INDEX+1/N.",
    },
    "replay": {"metavar": "FILE", "help": "Give the selected check a saved input, not drawn ones."},
}
_COMMA_SEPARATED = ("only", "frameworks")


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # The first hook that a plugin gets, and the only one if pytest refuses the run.
    if isinstance(config := pluginmanager.get_plugin("pytestconfig"), pytest.Config):
        clear_earlier_results(config)
    group = parser.getgroup("servecheck", "conformance of model servers")
    group.addoption(
        "--servecheck", action="store_true", help="Add the conformance suite to the run."
    )
    for key, attributes in _OPTIONS.items():
        group.addoption(f"--servecheck-{key}", default=None, **attributes)


def given_options(config: pytest.Config) -> dict[str, Any]:
    values = {key: config.getoption(f"--servecheck-{key}") for key in _OPTIONS}
    given = {key: value for key, value in values.items() if value is not None}
    for key in given.keys() & _COMMA_SEPARATED:
        given[key] = [name.strip() for names in given[key] for name in names.split(",")]
    return given


def refuse_options_without_flag(config: pytest.Config) -> None:
    """A run that was meant to check a server must not pass without having done so.

    Options from `addopts` are defaults for the runs that do have the flag.
    """
    typed = {argument.partition("=")[0] for argument in config.invocation_params.args}
    for option in sorted(typed & {f"--servecheck-{key}" for key in _OPTIONS}):
        raise pytest.UsageError(f"{option} has no effect without --servecheck. Add that flag.")
