"""What a gate does when its two sides cannot be up at once."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.target import parse_target
from pytest_servecheck.user_models import speed

TARGET = parse_target("llamacpp+local:9222")


@dataclass(frozen=True)
class WantsOnePort:
    model: SimpleNamespace
    up: set
    side: str = "candidate"
    callers: int = 2

    def on(self, catalog, pool):
        return replace(self, side="baseline")

    def server(self):
        if self.up - {self.side}:
            raise CheckFailed("load refused", "The port is taken.")
        self.up.add(self.side)
        return SimpleNamespace(target=TARGET, unpaced=nullcontext)

    def workload(self):
        return self.side

    def stop(self):
        self.up.discard(self.side)

    def restart(self):
        pass


@pytest.fixture
def compare(monkeypatch):
    def in_turns(old, new, terms):
        if not terms.side_by_side:
            new.stop()
        return old.workload(), terms.side_by_side

    def run(**stress):
        pool = SimpleNamespace(records={TARGET: None}, progress=print, close=lambda: None)
        pool.sibling = lambda: pool
        catalog = SimpleNamespace(target=TARGET, known={"m": None})
        model = SimpleNamespace(name="m", settings=ModelSettings(stress=stress))
        return speed.LiveBaseline(catalog, pool, MaxRatio()).compare(WantsOnePort(model, set()))

    monkeypatch.setattr(speed, "compare_speed", in_turns)
    monkeypatch.setattr(speed.LiveBaseline, "_fits_beside", lambda *_: True)
    return run


def test_each_is_then_restarted_for_its_turns(compare):
    assert compare() == ("baseline", False)


def test_not_against_the_users_wish(compare):
    with pytest.raises(NotRun, match="The port is taken"):
        compare(side_by_side=True)
