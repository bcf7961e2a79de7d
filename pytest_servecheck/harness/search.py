"""Try a rule on generated inputs, and keep the smallest one that breaks it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import hypothesis
from hypothesis import configuration
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from pytest_servecheck.core.outcome import CheckFailed, Skipped
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.core.text import file_name
from pytest_servecheck.harness.judge import Check
from pytest_servecheck.harness.saved_tensors import save_tensors
from pytest_servecheck.protocols.messages import NoReply

Trial = Callable[[Tensors], None]


class Search:
    def __init__(
        self,
        check: Check,
        is_known: Callable[[CheckFailed], bool],
        folder: Path,
        scratch: Path,
        replay: Tensors | None,
    ) -> None:
        self._check = check
        self._is_known = is_known
        self._folder = folder
        self._scratch = scratch
        self._replay = replay
        self._known: list[tuple[Tensors, CheckFailed]] = []
        self._smallest: tuple[Tensors, CheckFailed] | None = None

    def __call__(
        self,
        inputs: SearchStrategy[Tensors],
        trial: Trial,
        *,
        count: int = 25,
        examples: Sequence[Tensors] = (),
    ) -> None:
        """Run `trial` on `examples`, then on `count` draws.

        A known defect's symptom is counted and the search goes on, so that it hides no other.
        Draws vary between versions of Hypothesis: put a known defect's input in `examples`.
        """
        __tracebackhide__ = True
        if self._replay is not None:
            try:
                trial(self._replay)
            except CheckFailed as again:
                raise self._saved(self._replay, again) from None
            return

        def attempt(tensors: Tensors) -> None:
            self._attempt(trial, tensors)

        try:
            with _storage_in(self._scratch):
                for tensors in examples:
                    attempt(tensors)
                hypothesis.seed(0)(_settings(count)(hypothesis.given(inputs)(attempt)))()
        # Hypothesis calls a failure flaky when it does not recur; it is a failure all the same.
        except (CheckFailed, Flaky, _GiveUp) as end:
            if self._smallest is None:
                raise (end.__cause__ if isinstance(end.__cause__, Skipped) else end) from None
        if self._smallest:
            raise self._saved(*self._smallest)
        if self._known:
            tensors, failure = self._known[0]
            failure.observed += f"\n{len(self._known)} of the inputs failed in a known way."
            raise self._saved(tensors, failure)

    def _attempt(self, trial: Trial, tensors: Tensors) -> None:
        try:
            trial(tensors)
        except CheckFailed as failure:
            # A dead or hung server fails every input, so there is nothing to shrink against.
            if isinstance(failure, NoReply):
                self._smallest = (tensors, failure)
                raise _GiveUp from None
            if not self._is_known(failure):
                self._smallest = (tensors, failure)
                raise
            self._known.append((tensors, failure))
        except Skipped as reason:
            raise _GiveUp from reason

    def _saved(self, tensors: Tensors, failure: CheckFailed) -> CheckFailed:
        identity = f"{self._check.target.spec} {self._check.selector}"
        digest = hashlib.sha256(identity.encode()).hexdigest()[:8]
        file = self._folder / f"{file_name(self._check.selector)}-{digest}.json"
        save_tensors(tensors, file)
        self._check.repeat_options.append(f"--servecheck-replay={file}")
        return failure


class _GiveUp(BaseException):
    """Not an Exception, so that Hypothesis lets it through without shrinking."""


def _settings(count: int) -> hypothesis.settings:
    """Each is set, so that the user's Hypothesis profile changes nothing here."""
    return hypothesis.settings(
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        max_examples=count,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )


@contextmanager
def _storage_in(folder: Path) -> Iterator[None]:
    """Hypothesis would leave a folder of its own in the user's repository."""
    before = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(folder)
    try:
        yield
    finally:
        configuration.set_hypothesis_home_dir(str(getattr(before, "path", before)))
