"""One version of one model under test: what it was asked, and what it answered."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from pytest_servecheck.core.model_settings import EVERY, ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.diagnosis.inspector import inspector_named
from pytest_servecheck.harness.sequences import new_sequence
from pytest_servecheck.protocols.client import Transport
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.user_models.calls import Answer, Caller, Refusal
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.causes import CRASH, server_fault
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.declarations import Breaches, breaches_of
from pytest_servecheck.user_models.failures import Failures
from pytest_servecheck.user_models.first_answers import first_answers
from pytest_servecheck.user_models.hints import fixed_batch
from pytest_servecheck.user_models.inputs import Example, Inputs, shapes_of, size_of, stack
from pytest_servecheck.user_models.model_host import ModelHost
from pytest_servecheck.user_models.rounding import Computation
from pytest_servecheck.user_models.rows import ROWS, RowChooser, unpadded
from pytest_servecheck.user_models.sensitivity import has_small_values, largest_moves, nudged
from pytest_servecheck.user_models.suspicions import suspicions
from pytest_servecheck.user_models.tally import GENERATED, SAMPLES
from pytest_servecheck.user_models.undeclared import signature_of
from pytest_servecheck.user_models.varied_answers import VariedAnswers
from pytest_servecheck.user_models.variety import Variety

_REPEATS = 3
_QUICK_S = 0.1
# A slow model repeats only the requests that it answers in this time, or share of its budget.
_REPEATING_S, _REPEATING_SHARE = 20, 1 / 15


class ModelRun:
    """Making one sends the first requests, so it raises unless the model answers."""

    def __init__(self, host: ModelHost, model: UserModel, version: str) -> None:
        self.host = host
        self.model = model
        self.version = version
        self.settings = model.settings
        self.server = server = host.loaded(model)
        self.signature = host.signature_with_hints(model, signature_of(server, model, version))
        self.inputs = Inputs(self.signature, self.settings)
        self.comparer = Comparer(
            self.settings, server.device, batched=bool(self.signature.max_batch)
        )
        # Guesses that were turned down before one was answered.
        self.refusals: list[Refusal] = []
        # Outputs that a check has found fault with, and that later checks leave alone.
        self.faulty: set[str] = set()
        # Outputs that have been shown to be repeatable.
        self.shown_steady: tuple[str, ...] = ()
        # A made-up row crashed a model that has samples, so it gets no more of them.
        self._is_fragile = False
        # The outputs that came back longer among other callers.
        self.padded_by_others: set[str] = set()
        with host.tally.of_kind(SAMPLES if self.inputs.samples else GENERATED):
            self._prefer_parts()
            self.answered = self._first_answers()
            if self._follows_id():
                host.follow_ids.add(model.name)
                self.signature = replace(self.signature, follows_id=True)
                self.answered = self._first_answers()
        self.example, self.answer = self.answered[0]
        for _, answer in self.answered:
            self._learn_scales(answer)
        # How far each value of the first response moves when its input is nudged.
        self.moves = self._measure_moves()

    @property
    def caller(self) -> Caller:
        server = self.host.loaded(self.model)
        return Caller(server, self.model, self.version, self.signature, self.host.tally)

    def call(self, inputs: Tensors, *, describes: bool = True, **how: Any) -> Answer:
        __tracebackhide__ = True
        while True:
            try:
                return replace(self.caller, describes=describes)(inputs, **how)
            except Refusal as refusal:
                if not self.host.learn_dependency(self.model, refusal.said):
                    raise

    def call_further(self, inputs: Tensors) -> Answer:
        """With more time, if it is larger than the first request."""
        __tracebackhide__ = True
        growth = size_of(inputs) / max(size_of(self.example.inputs), 1)
        return self.call(inputs, extra_s=self.time_for(min(growth, 100)) if growth > 2 else 0)

    def call_rows(self, inputs: Tensors, count: int) -> Answer:
        __tracebackhide__ = True
        return self.call(inputs, transport=self.roomiest, extra_s=self.time_for(count))

    @property
    def outputs(self) -> list[str]:
        """Those that it gives, and that no check has failed."""
        given = {
            name: None for _, answer in self.answered for each in answer.responses for name in each
        }
        return [name for name in given if name not in self.faulty]

    @cached_property
    def rows(self) -> list[Answer]:
        """Distinct requests of one row, each answered alone."""
        with self.host.tally.of_kind(GENERATED):
            return RowChooser(self.inputs, self.answers_to, self._differ).rows(self.example)

    @cached_property
    def varied(self) -> VariedAnswers:
        row, send = (self.rows or [self.answer])[0].inputs, self.answers_to_further
        is_quick = self.seconds < _QUICK_S
        variety = Variety(self.signature, self.settings, row, lambda r: any(send([r])), is_quick)
        return VariedAnswers(variety, self.inputs, send, self.host.may_vary)

    @property
    def alike_rows(self) -> list[Answer]:
        """Those that can share a batch."""
        return [row for row in self.rows if shapes_of(row.inputs) == shapes_of(self.rows[0].inputs)]

    @cached_property
    def batches(self) -> list[tuple[list[Answer], Answer]]:
        """Batches of those rows in changing sizes and orders, each with its answer."""
        largest = self.signature.max_batch
        rows = self.alike_rows
        # The first two differ in one neighbour only. The last finds what a large batch left.
        orders = [[0, 1], [0, 2], [1], list(range(largest, 0, -1)), [1, 0], [0]]
        # Rows that the first few leave out, as the generated ones beside samples are.
        orders += [[n, n - 1] for n in range(ROWS + 1, len(rows), 2)]
        orders += [[n, n + 1] for n in range(ROWS, len(rows) - 1, 2)]
        batches = [
            [rows[n % len(rows)] for n in order] for order in orders if len(order) <= largest
        ]
        return [(batch, self._call_batch(batch)) for batch in batches]

    @cached_property
    def seconds(self) -> float:
        """What one warm request takes."""
        caller, began = self.caller, time.monotonic()
        caller(self.example.inputs)
        return time.monotonic() - began

    @cached_property
    def repeats(self) -> list[tuple[Answer, Answer]]:
        """Further answers to the first requests, each with the first answer."""
        allowed_s = min(_REPEATING_S, self.host.tally.budget.seconds * _REPEATING_SHARE)
        fitting = max(int(allowed_s / max(self.seconds, 1e-9)), 2)
        firsts = [answer for _, answer in self.answered[:fitting]]
        return [(self.call(first.inputs), first) for first in firsts * (_REPEATS - 1)]

    @cached_property
    def unsteady(self) -> dict[str, CheckFailed]:
        """The outputs that differ when a request is repeated, beyond those declared random."""
        names = [name for name in self._not_random() if name not in self.uncomparable]
        found: dict[str, CheckFailed] = {}
        for name in names:
            try:
                self.assert_all_same(self.repeats, [name], "same")
            except CheckFailed as failure:
                if failure.symptom == "bad setting":
                    raise
                found[name] = failure
        self.shown_steady = tuple(name for name in names if name not in found)
        return found

    @cached_property
    def uncomparable(self) -> dict[str, CheckFailed]:
        """The outputs for which the user's `compare` cannot fail."""
        responses = [each for _, answer in self.answered[:ROWS] for each in answer.responses]
        found = {}
        for name in self._not_random():
            try:
                values = [each[name] for each in responses if name in each]
                self.comparer.require_able_to_fail(name, values)
            except CheckFailed as failure:
                found[name] = failure
        return found

    @property
    def roomiest(self) -> Transport | None:
        """gRPC where it is in reach: HTTP may limit a request's size, which is another rule."""
        server = self.caller.server
        try:
            return server.client("grpc-raw").transport
        except (NotRun, Unsupported):
            return None

    def time_for(self, rows: float) -> float:
        """Time on top of the deadline, unless the user set one for this model."""
        return 0.0 if self.settings.request_timeout else 3 * rows * self.seconds

    def require_no_cache(self) -> None:
        if self.signature.cached:
            raise NotRun(
                f"The response cache of {self.model.name} could not be turned off, and would "
                "answer in its place. Check it on a server of our own, from 22.06 on."
            )

    def steady_outputs(self, notes: list[str], *, but: Collection[str] = ()) -> list[str]:
        """The outputs whose values can be compared. `notes` gets those that cannot."""
        self.require_no_cache()
        declared = [*self.settings.random, *but]
        names = [name for name in self.outputs if not is_among(name, declared)]
        steady = [name for name in names if name not in {*self.unsteady, *self.uncomparable}]
        if not steady and (names or self.faulty):
            raise self.nothing_left()
        if not steady:
            raise Unsupported("The settings declare that none of its outputs can be compared so.")
        if left_out := sorted({*self.outputs, *self.faulty} - {*steady}):
            notes.append(f"Not compared: {', '.join(left_out)}.")
        return steady

    def new_breaches(self, answer: Answer) -> Breaches:
        """Of its declaration, beyond those of the first answer. The user's shapes are for that."""
        if not self.signature.declares_outputs:
            return {}
        usual, found = (
            breaches_of(each, self.signature, ModelSettings()) for each in (self.answer, answer)
        )
        return {
            name: breach for name, breach in found.items() if name not in {*usual, *self.faulty}
        }

    def nothing_left(self) -> NotRun:
        label = self.model.label(self.version)
        return NotRun(
            f"{label} has no output left for this: each is faulty, is not repeatable, or has "
            "a 'compare' that cannot fail."
        )

    def answers_to(self, requests: Iterable[Tensors]) -> Iterator[Answer]:
        """Made-up requests that the model turns down are passed over."""
        for answer in self._try(requests):
            self._learn_scales(answer)
            yield answer

    def answers_to_further(self, requests: Iterable[Tensors]) -> Iterator[Answer]:
        """For inputs that no model need take, so that not even a crash is held against it."""
        refusals = len(self.refusals)
        yield from self._try(requests, is_optional=True)
        del self.refusals[refusals:]

    def _try(self, requests: Iterable[Tensors], *, is_optional: bool = False) -> Iterator[Answer]:
        for inputs in requests:
            if self._is_fragile and not self.inputs.is_of_samples(inputs):
                continue
            try:
                answer = self.call_further(inputs) if is_optional else self.call(inputs)
            except Refusal as refusal:
                if server_fault(refusal.said) == CRASH:
                    self._recover_from(refusal, inputs, is_optional)
                self.refusals.append(refusal)
            except NoReply as failure:
                self._recover_from(failure, inputs, is_optional)
            else:
                yield answer

    def without_padding(self, part: Answer, alone: Answer) -> tuple[Answer, Answer]:
        signature = self.signature
        if signature.decoupled or signature.sequence_id or not signature.max_batch:
            return part, alone
        cut = unpadded(part.responses[0], alone.responses[0], signature)
        return Answer(part.inputs, [cut], part.exchange), alone

    def assert_same(
        self, actual: Answer, expected: Answer, names: Sequence[str], kind: Computation
    ) -> None:
        __tracebackhide__ = True
        try:
            self.comparer.assert_responses(actual.responses, expected.responses, names, kind)
        except CheckFailed as failure:
            failure.evidence = f"{actual.exchange}\n{failure.evidence}".strip()
            raise

    def assert_all_same(
        self, pairs: Iterable[tuple[Answer, Answer]], names: Sequence[str], kind: Computation
    ) -> None:
        __tracebackhide__ = True
        with Failures() as failures:
            for actual, expected in pairs:
                with failures.part():
                    self.assert_same(actual, expected, names, kind)

    def tells_apart(self, answers: Sequence[Answer], names: Sequence[str]) -> bool:
        """Whether a swap among these would show."""
        try:
            for other in answers[1:]:
                self.assert_same(other, answers[0], names, "other")
        except CheckFailed as failure:
            if failure.symptom == "bad setting":
                raise
            return True
        return False

    def _prefer_parts(self) -> None:
        """Only if the model answers each soundly: it need not take what the user never gave."""
        parts = self.inputs.parts_of_samples() if self.host.is_ours else []
        try:
            answers = [self.call(each.inputs) for each in parts]
        except CheckFailed:
            # It may have crashed, or may still be at work.
            self.host.restart()
            self.server = self.host.loaded(self.model)
            return
        is_odd = any(any(suspicions(each, self.signature, self.settings)) for each in answers)
        if parts and not is_odd and all(each.responses for each in answers):
            self.inputs.samples = parts

    def _first_answers(self) -> list[tuple[Example, Answer]]:
        __tracebackhide__ = True
        while True:
            try:
                return first_answers(self.caller, self.inputs, self.refusals)
            except Refusal as refusal:
                said = "\n".join(each.said for each in (refusal, *self.refusals))
                if not self.host.learn_dependency(self.model, said):
                    raise
            self.refusals.clear()
            self.server = self.host.loaded(self.model)

    def _follows_id(self) -> bool:
        """Whether another id changes its answer, and the same id again does not."""
        if self.signature.follows_id or not self.signature.sequence_id:
            return False
        inputs, number, names = self.answered[0][0].inputs, new_sequence(), self._not_random()
        try:
            first, other = (self.call(inputs, sequence=n) for n in (number, number + 1))
        except Refusal:
            return False

        def differs(answer: Answer) -> bool:
            try:
                self.assert_same(answer, first, names, "same")
            except CheckFailed:
                return True
            return False

        # A model that refuses a used id is for `model.carry-over` to report.
        with suppress(Refusal):
            return differs(other) and not differs(self.call(inputs, sequence=number))
        return False

    def _not_random(self) -> list[str]:
        return [name for name in self.outputs if not is_among(name, self.settings.random)]

    def _differ(self, answers: Sequence[Answer]) -> bool:
        # A setting that is broken is for the checks that compare to report.
        with suppress(CheckFailed):
            return self.tells_apart(answers, self._not_random()) or not self._not_random()
        return True

    def _recover_from(self, failure: CheckFailed, inputs: Tensors, is_optional: bool) -> None:
        """Samples are how a user keeps out what a model cannot take, so our filler is at fault."""
        is_filler = not (self.example.recipe or self.inputs.is_of_samples(inputs))
        if not ((is_filler or is_optional) and self.host.is_ours):
            raise failure
        self._is_fragile = True
        self.host.restart()
        self.server = self.host.loaded(self.model)

    def _call_batch(self, batch: Sequence[Answer]) -> Answer:
        inputs = stack([row.inputs for row in batch])
        try:
            return self.call_rows(inputs, len(batch))
        except CheckFailed as failure:
            heading = f"Each row is answered alone, and a batch of {len(batch)} is not."
            failure.observed = f"{heading} {failure.observed}"
            setting = inspector_named(self.server.target.server).batch_setting
            failure.fix = "Make it take batches of every size that it is sent"
            failure.fix += f", or lower {setting}." if setting else "."
            if failure.symptom == "malformed reply":
                failure.cause = (
                    "Likely it computes one result for the whole batch, and gives it the shape of "
                    "one for each row."
                )
            if isinstance(failure, Refusal):
                failure.cause = (
                    "Likely it was written or traced for one row, or axis 0 of an output is not "
                    "the batch."
                )
            if pinned := fixed_batch(self.signature):
                failure.observed += f"\n{pinned}"
            raise

    def _measure_moves(self) -> Tensors:
        first = next(iter(self.answer.responses), {})
        if not has_small_values(first):
            return {}
        answers = self._try(nudged(self.answer.inputs, self.settings))
        moves = largest_moves(first, (each.responses[0] for each in answers if each.responses))
        for name, own in moves.items():
            self.comparer.rounding(name).scales.learn_sensitivity(first[name], own)
        return moves

    def _learn_scales(self, answer: Answer) -> None:
        for name, values in (item for each in answer.responses for item in each.items()):
            self.comparer.learn_scale(name, values)


def is_among(name: str, declared: Collection[str]) -> bool:
    return name in declared or EVERY in declared
