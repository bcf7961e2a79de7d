"""Serve the text model that a user's own test asks for."""

from __future__ import annotations

import os
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.core.rule import TEXT_API
from pytest_servecheck.harness.plan import PlannedTarget, with_models
from pytest_servecheck.harness.pool import Pool
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.user_models.catalog import has_models, read_catalog
from pytest_servecheck.user_models.text.run import TextRun


def serve_for_a_test(
    pool: Pool, target: PlannedTarget, model: str | os.PathLike[str]
) -> ServedModel:
    """A running server is given no files: there, a path stands for the model of that name."""
    __tracebackhide__ = True
    if target.kind.api != TEXT_API:
        raise Unsupported("The server has no OpenAI-style API.")
    known = read_catalog(target).known if has_models(target) else {}
    if isinstance(model, str) and model in known:
        return TextRun(pool, target, known[model]).serve()
    if isinstance(model, str) and target.how == "url" and not os.path.lexists(model):
        return ServedModel(pool.shared(target), model)
    first, *others = read_catalog(with_models(target, Path(model))).checked
    if others:
        raise BadInput(f"{model} holds {len(others) + 1} models.", "Name one of them.")
    return TextRun(pool, target, first).serve()
