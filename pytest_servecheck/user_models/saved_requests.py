"""Choose the requests and batches that are saved for a gate, and get their first answers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.tensors import Tensors
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.tensor_store import load_requests
from pytest_servecheck.user_models.calls import Answer, Refusal
from pytest_servecheck.user_models.generation import Recipe
from pytest_servecheck.user_models.inputs import digest, size_of, stack
from pytest_servecheck.user_models.model_run import ModelRun

# Past its samples and two rows, a model's saved rows stay within this, and so does each batch.
_BUDGET_BYTES = 2**24
_LARGEST_BATCH = 64
# A few rows miss a class that is rare, so a small and quick model gets many more.
_FURTHER_ROWS, _FURTHER_BYTES, _QUICK_S = 60, 2**19, 0.5


@dataclass
class SavedRequests:
    requests: list[Answer] = field(default_factory=list)
    # Both give places in `requests`.
    samples: dict[str, int] = field(default_factory=dict)
    batches: list[list[int]] = field(default_factory=list)
    batch_answers: list[Answer] = field(default_factory=list)
    # By request, the answers that the model has given and is too slow to be asked for again.
    known: dict[str, Answer] = field(default_factory=dict)
    _places: dict[str, int] = field(default_factory=dict)

    def place(self, run: ModelRun, inputs: Tensors) -> int:
        """Sends the request if it is new."""
        __tracebackhide__ = True
        if (key := digest(inputs)) not in self._places:
            self.keep(self.known.get(key) or run.call(inputs))
        return self._places[key]

    def keep(self, answer: Answer) -> None:
        if (key := digest(answer.inputs)) not in self._places:
            self._places[key] = len(self.requests)
            self.requests.append(answer)

    def add_batch(self, run: ModelRun, places: list[int]) -> None:
        __tracebackhide__ = True
        inputs = stack([self.requests[place].inputs for place in places])
        self.batch_answers.append(run.call_rows(inputs, len(places)))
        self.batches.append(places)


def choose_requests(run: ModelRun, baseline: Recording | None, folder: Path) -> SavedRequests:
    """The baseline's, and then the model's own, so that the result is a whole baseline itself."""
    __tracebackhide__ = True
    saved = SavedRequests()
    if run.seconds >= _QUICK_S:
        given = (*(answer for _, answer in run.answered), *run.rows)
        saved.known = {digest(each.inputs): each for each in given}
    if baseline:
        places = [saved.place(run, each) for each in load_requests(baseline, folder)]
        for batch in baseline.batches or ():
            # A smaller limit is a changed signature, which the gate names.
            if len(batch) <= run.signature.max_batch:
                saved.add_batch(run, [places[row] for row in batch])
    for example, answer in run.answered:
        if not example.recipe:
            saved.samples[example.label] = saved.place(run, answer.inputs)
        elif not baseline:
            saved.place(run, answer.inputs)
    if baseline is None or baseline.batches is None:
        _add_rows(run, saved)
    return saved


def _add_rows(run: ModelRun, saved: SavedRequests) -> None:
    alike, spent = [], 0
    for number, row in enumerate(run.rows):
        spent += _size(row)
        if number < 2 or spent <= _BUDGET_BYTES:
            place = saved.place(run, row.inputs)
            alike += [place] * (row in run.alike_rows)
    for batch in _batches(run, alike):
        try:
            saved.add_batch(run, batch)
        except (Refusal, NotRun):
            # model.batch-axis reports it, and the rows alone can still be compared.
            break
    if run.rows and run.host.is_ours and run.seconds < _QUICK_S:
        _add_further_rows(run, saved)


def _add_further_rows(run: ModelRun, saved: SavedRequests) -> None:
    first = run.rows[0]
    recipe = run.example.recipe or next(run.inputs.recipes_like(first.inputs), Recipe())
    count = min(_FURTHER_ROWS, _FURTHER_BYTES // max(_size(first), 1))
    with suppress(NotRun):
        further = run.answers_to_further(run.inputs.further(recipe, first.inputs, count))
        # Large numbers would set the scale by which the others are judged.
        varied = [
            answer for variant, answer in run.varied.answers if variant.kind in ("text", "image")
        ]
        for answer in chain(run.varied.with_known_words, varied, further):
            if _size(answer) <= _BUDGET_BYTES:
                saved.keep(answer)


def _batches(run: ModelRun, rows: list[int]) -> Iterator[list[int]]:
    """Two rows both ways round, then as many as fit and one less, in reverse order."""
    signature = run.signature
    if signature.max_batch < 2 or signature.decoupled or not rows:
        return
    pair = [rows[0], rows[1 % len(rows)]]
    yield pair
    if len(rows) > 1:
        yield pair[::-1]
    fitting = _BUDGET_BYTES // max(_size(run.rows[0]), 1)
    largest = min(signature.max_batch, _LARGEST_BATCH, fitting)
    # An odd size leaves a remainder in a kernel that works in tiles.
    for size in (each for each in (largest, largest - 1) if each > 2):
        yield [rows[-1 - n % len(rows)] for n in range(size)]


def _size(answer: Answer) -> int:
    return sum(map(size_of, (answer.inputs, *answer.responses)))
