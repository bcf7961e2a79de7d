"""Give each check of a text model that model's run, and note what the check sent."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_servecheck.core.rule import TEXT_API
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.plugin.reruns import is_rerun
from pytest_servecheck.plugin.state import CHECK, TEXT_RUN, parameters_of
from pytest_servecheck.user_models.text.run import TextRun


class TextModels:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._run: TextRun | None = None
        # As it was before the current check, which is where a rerun of that starts from.
        self._obstacle = ""

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        check, model = item.stash.get(CHECK, None), parameters_of(item).get("model")
        if not (check and model and check.rule.api == TEXT_API and check.rule.area == "model"):
            return
        run = self._run
        if run is None or (run.target, run.model) != (check.target, model):
            run = self._run = TextRun(self._pool, check.target, model)
        elif is_rerun(item):
            run.obstacle, run.stress = self._obstacle, None
        self._obstacle = run.obstacle
        run.begin_check()
        item.stash[TEXT_RUN] = run

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            if run := item.stash.get(TEXT_RUN, None):
                check = item.stash[CHECK]
                check.answered = [run.model.name] * run.has_answered
                check.requests, check.new_answers = dict(run.requests), run.new_answers
