"""Inputs at the edge of what a signature allows, and what may come of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from hypothesis import strategies as st

from pytest_servecheck.core.compare import preview
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.user_models.calls import Refusal
from pytest_servecheck.user_models.causes import CRASH, server_fault
from pytest_servecheck.user_models.declarations import breach_failure
from pytest_servecheck.user_models.generation import axis_names
from pytest_servecheck.user_models.inputs import digest, row_of
from pytest_servecheck.user_models.model_run import ModelRun
from pytest_servecheck.user_models.samples import cast
from pytest_servecheck.user_models.steps import blame_for_refusal

# Hypothesis shrinks towards the front of each. None keeps the size of the usual input.
_SIZES = (0, 1, None)
_FILLS = ("zero", "one", "equal", "usual")
# A tensor this small may be a box or bounds, where one value that equals another matters.
_FEW = 8
# Each costs a new server and a load, so shrinking stops after this many.
_MAX_CRASHES = 5
_TURN_DOWN = (
    "Have the model turn such an input down before it computes. If it can never come, set the "
    "input's 'shape', 'range' or 'values'."
)


class EdgeInputs:
    """Changes to an input that the model answered. What the user's settings fix stays as it is."""

    def __init__(self, run: ModelRun) -> None:
        signature, usual = run.signature, run.example.inputs
        self._settings = run.settings
        self._usual = row_of(usual, 0) if signature.max_batch else usual
        specs = [spec for spec in signature.inputs if spec.name in usual]
        has_rows = all(len(spec.shape) > 1 and spec.shape[0] < 0 for spec in specs)
        # Axes that must agree share a key: the rows of a table, and those of one name in a graph.
        self._axes = {
            (spec.name, axis): "rows"
            if has_rows and not axis
            else axis_names(spec, signature)[axis]
            for spec in specs
            if self._settings.input(spec.name).shape is None
            for axis, size in enumerate(signature.full_shape(spec))
            if size < 0
        }
        self._keys = list(dict.fromkeys(self._axes.values()))

    def drawn(self) -> st.SearchStrategy[Tensors]:
        size = st.sampled_from(_SIZES)
        tied = size.map(lambda each: dict.fromkeys(self._keys, each))
        sizes = tied | st.fixed_dictionaries(dict.fromkeys(self._keys, size))
        return sizes.flatmap(
            lambda each: st.fixed_dictionaries(
                {name: self._values(name, array) for name, array in self._resized(each).items()}
            )
        )

    def listed(self) -> Iterator[Tensors]:
        """One change at a time, since draws vary between versions of Hypothesis."""
        for axes in (self._keys, *([key] for key in self._keys)):
            yield from (self._resized(dict.fromkeys(axes, size)) for size in (0, 1))
        for name, array in self._usual.items():
            for changed in (
                *(self._filled(name, array, each) for each in _FILLS),
                *self._meeting(name, array),
            ):
                yield {**self._usual, name: changed}

    def _resized(self, by_key: Mapping[str, int | None]) -> Tensors:
        sizes = {axis: by_key.get(key) for axis, key in self._axes.items()}
        return {
            name: array[tuple(slice(sizes.get((name, axis))) for axis in range(array.ndim))]
            if array.ndim
            else array
            for name, array in self._usual.items()
        }

    def _values(self, name: str, array: Array) -> st.SearchStrategy[Array]:
        return st.sampled_from(
            [*(self._filled(name, array, fill) for fill in _FILLS), *self._meeting(name, array)]
        )

    def _filled(self, name: str, array: Array, fill: str) -> Array:
        own, datatype = self._settings.input(name), datatype_of(array)
        if fill == "usual" or not array.size:
            return array
        if fill == "equal" or own.values:
            return _full_of(array.flat[:1], array.shape)
        if datatype == "BYTES":
            return np.full(array.shape, b"" if fill == "zero" else b" ", dtype=object)
        value: float = 0 if fill == "zero" else 1
        if own.range:
            value = min(max(value, own.range[0]), own.range[1])
        return _full_of(cast([value], datatype), array.shape)

    def _meeting(self, name: str, array: Array) -> Iterator[Array]:
        """Two values of a small tensor made equal, as in a box with no height."""
        if array.size <= _FEW and datatype_of(array) != "BYTES":
            for later in range(array.size):
                for earlier in range(max(later - 2, 0), later):
                    changed = array.copy()
                    changed.flat[later] = changed.flat[earlier]
                    yield changed


class EdgeProbe:
    """Sends an edge input, and raises unless it is answered or cleanly refused."""

    def __init__(self, run: ModelRun) -> None:
        self._run = run
        self._results: dict[str, CheckFailed | None] = {}
        self._crashes = 0
        self.answered = self.refused = 0

    def __call__(self, inputs: Tensors) -> None:
        __tracebackhide__ = True
        key = digest(inputs)
        if key not in self._results and self._crashes < _MAX_CRASHES:
            try:
                self._results[key] = None
                self._send(inputs)
            except CheckFailed as failure:
                failure.observed += f"\n{_describe(inputs)}"
                self._results[key] = failure
        if known := self._results.get(key):
            raise known

    def replay_good(self, after: str) -> None:
        """A fault can poison the process, as CUDA's do, while its health stays good."""
        try:
            self._run.call(self._run.example.inputs)
        except Refusal as refusal:
            self._spoiled()
            refusal.symptom = "next request fails"
            refusal.observed = f"After {after}, a request that was answered before fails."
            refusal.cause = "Likely that input left the model or its process in a broken state."
            refusal.fix = _TURN_DOWN
            raise

    def _send(self, inputs: Tensors) -> None:
        try:
            answer = self._run.call(inputs)
        except NoReply as failure:
            failure.observed = f"An edge input got no answer. {failure.observed}"
            if failure.symptom == "hang":
                failure.cause = "Likely the model loops or waits for ever on such an input."
            failure.fix = _TURN_DOWN
            raise
        except Refusal as refusal:
            self._judge(refusal)
            self.refused += 1
        else:
            self.answered += 1
            self.replay_good("an edge input was answered")
            # A request with no values has no right form of answer.
            if all(each.size for each in inputs.values()) and (
                new := self._run.new_breaches(answer)
            ):
                breach = breach_failure(new, answer.exchange)
                breach.observed = f"For an edge input: {breach.observed}"
                raise breach

    def _judge(self, refusal: Refusal) -> None:
        fault = server_fault(refusal.said)
        if fault == CRASH:
            self._spoiled()
            refusal.symptom, refusal.observed = "crash", "An edge input crashed the model."
            refusal.fix = _TURN_DOWN
            raise refusal
        if fault:
            with suppress(Refusal):
                self.replay_good("it")
            refusal.symptom = "server fault"
            refusal.observed = "The server fails to handle a tensor that an edge input leads to."
            raise refusal
        # A request with no values has no right form, so a step may make anything of it.
        if self._run.signature.steps and all(each.size for each in refusal.inputs.values()):
            blame = blame_for_refusal(self._run.caller, refusal.inputs)
            if blame and blame.is_proof:
                refusal.symptom = "inner refusal"
                refusal.observed = "A valid request fails between two steps of the ensemble."
                raise refusal
        try:
            self.replay_good("an edge input was refused")
        except Refusal as later:
            later.evidence = f"{refusal.evidence}\nand then\n{later.evidence}"
            raise

    def _spoiled(self) -> None:
        self._crashes += 1
        self._run.host.restart()


def _full_of(value: Array, shape: tuple[int, ...]) -> Array:
    """It takes no time or memory, since most of these are drawn and never sent."""
    return np.broadcast_to(value.reshape(()), shape)


def _describe(inputs: Tensors) -> str:
    lines = []
    for name, array in inputs.items():
        empty = (
            f": axis {array.shape.index(0)} has size 0" if not array.size else f" {preview(array)}"
        )
        lines.append(f"  {name} {datatype_of(array)}{list(array.shape)}{empty}")
    return "\n".join(["The smallest such input that was found:", *lines])
