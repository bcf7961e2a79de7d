"""Import our own code and its dependencies without pytest's help."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest


@contextmanager
def plain_imports(config: pytest.Config) -> Iterator[None]:
    """Without the user's warning filters, and without assertion rewriting.

    pytest rewrites every module of a plugin's package, Hypothesis's too. Where it may not cache
    the result, as in many CI images, that costs seconds in each run.
    """
    rewriter: Any = config.pluginmanager.rewrite_hook
    was_installed = rewriter in sys.meta_path
    if was_installed:
        sys.meta_path.remove(rewriter)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        if was_installed:
            sys.meta_path.insert(0, rewriter)
