"""What the parts of the plugin share."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest

from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.harness.commits.baseline import Checkout
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.lanes import Ended
from pytest_servecheck.harness.plan import Plan, PlannedTarget
from pytest_servecheck.launchers.run_folder import RunFolder
from pytest_servecheck.report.reading import RECORDINGS
from pytest_servecheck.report.request_records import ByRequest
from pytest_servecheck.user_models.model_runs import ModelRuns
from pytest_servecheck.user_models.recorder import Recorder
from pytest_servecheck.user_models.speed import LiveBaseline
from pytest_servecheck.user_models.text.run import TextRun


class ShardChoice(NamedTuple):
    # From 1.
    number: int
    total: int


@dataclass(frozen=True)
class Run:
    plan: Plan
    folder: RunFolder
    replay: Tensors | None
    # Set where the baseline's models are a commit's.
    checkout: Checkout | None = None
    shard: ShardChoice | None = None

    @property
    def recorder(self) -> Recorder:
        return Recorder(self.folder.path / "scratch" / RECORDINGS, self.plan.keeps_recordings)


RUN = pytest.StashKey[Run]()
# The user's models on the current target.
MODEL_RUNS = pytest.StashKey[ModelRuns]()
# On a check of a candidate's models, in a gate whose baseline runs too.
LIVE_BASELINE = pytest.StashKey[LiveBaseline]()
# On a check of one of the user's text models.
TEXT_RUN = pytest.StashKey[TextRun]()
# On each of the suite's items.
CHECK = pytest.StashKey[Check]()
# On a check of the user's models: what it found by request, and whether it shows no values.
BY_REQUEST = pytest.StashKey[ByRequest | None]()
IS_PRIVATE = pytest.StashKey[bool]()
# On those that a lane runs.
AHEAD = pytest.StashKey[Future[Ended]]()


def parameters_of(item: pytest.Item | None) -> dict[str, Any]:
    callspec = getattr(item, "callspec", None)
    return callspec.params if callspec else {}


def target_of(item: pytest.Item | None) -> PlannedTarget | None:
    """For a check of the suite, or a user's test with our fixtures."""
    if item is not None and CHECK in item.stash:
        return item.stash[CHECK].target
    target: PlannedTarget | None = parameters_of(item).get("servecheck_target")
    return target
