"""Get a model to answer: the user's samples, or one guess after another."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.protocols.messages import NoReply
from pytest_servecheck.user_models.calls import Answer, Caller, Refusal
from pytest_servecheck.user_models.causes import CRASH, SAMPLE_ADVICE, server_fault
from pytest_servecheck.user_models.inputs import Example, Inputs, size_of

# The costly checks get this many samples, within this size. The rest are sent once.
FEW, _FEW_BYTES = 32, 2**26


def first_answers(
    call: Caller, inputs: Inputs, refusals: list[Refusal]
) -> list[tuple[Example, Answer]]:
    """The answers to a few of the samples or, with none, to the first guess that gets one."""
    __tracebackhide__ = True
    if inputs.samples:
        return _answers_to_a_few(call, inputs.samples)
    tried = 0
    for guess in inputs.guesses():
        tried += 1
        log_from = call.server.launcher.log_size() if refusals else 0
        try:
            answer = call(guess.inputs)
        except NoReply as silence:
            silence.log_from = log_from
            raise
        except Refusal as refusal:
            if server_fault(refusal.said) == CRASH:
                refusal.observed = "The model is READY, and a generated input crashes it."
                refusal.fix = _how_to_give_a_sample(call)
                raise
            refusals.append(refusal)
        except NotRun:
            # Only gRPC can carry this guess, and its address is not known.
            if not refusals:
                raise
        else:
            if answer.responses:
                _assert_refused_for_its_input(call, refusals)
                return [(guess, answer)]
    failure = refusals[0] if refusals else CheckFailed("no response", "")
    if refusals:
        refusals[0].guesses = tuple(refusals)
        refusals[0].is_undeclared = not call.signature.declares_inputs
    count = "the one input" if tried == 1 else f"any of {tried} inputs"
    failure.observed = (
        f"The model is READY, and does not answer {count} that its signature suggests."
    )
    failure.fix = _how_to_give_a_sample(call)
    raise failure


def _assert_refused_for_its_input(call: Caller, refusals: list[Refusal]) -> None:
    """A later guess must not hide a model that fails its first request, whatever that holds."""
    __tracebackhide__ = True
    if not refusals:
        return
    try:
        call(refusals[0].inputs)
    except Refusal:
        return
    first = refusals[0]
    first.observed = (
        f"The model is READY, and its first request got {first.symptom}. The same request was "
        "answered later."
    )
    first.fix = "Finish the model's set-up while it loads, and guard what its requests share."
    raise first


def _answers_to_a_few(call: Caller, samples: Sequence[Example]) -> list[tuple[Example, Answer]]:
    """A log of real traffic has requests that are refused. `model.answers` counts those."""
    __tracebackhide__ = True
    answered, refusals = [], []
    for sample in _a_few(samples):
        try:
            answered.append((sample, _answer_to_sample(call, sample)))
        except Refusal as refusal:
            if len(samples) <= FEW or server_fault(refusal.said) == CRASH:
                raise
            refusals.append(refusal)
    if not answered:
        raise refusals[0]
    return answered


def _a_few(samples: Sequence[Example]) -> list[Example]:
    """In their order: the first, the smallest, the largest, and others evenly spaced."""
    sizes = [size_of(each.inputs) for each in samples]
    spaced = [n * (len(samples) - 1) // (FEW - 1) for n in range(FEW)]
    wanted = list(dict.fromkeys([0, sizes.index(min(sizes)), sizes.index(max(sizes)), *spaced]))
    chosen, spent = [], 0
    for count, place in enumerate(wanted[:FEW]):
        spent += sizes[place]
        chosen += [place] * (count < 2 or spent <= _FEW_BYTES)
    return [samples[place] for place in sorted(chosen)]


def _answer_to_sample(call: Caller, sample: Example) -> Answer:
    try:
        answer = call(sample.inputs)
    except Refusal as refusal:
        refusal.observed = f"The model is READY, and {sample.label} got {refusal.symptom}."
        refusal.discreetly = refusal.observed
        raise
    if not answer.responses:
        raise CheckFailed("no response", f"The stream of {sample.label} ended with no output.")
    return answer


def _how_to_give_a_sample(call: Caller) -> str:
    name = call.model.name
    key = (
        name if name.replace("_", "").replace("-", "").isalnum() and name.isascii() else f'"{name}"'
    )
    fields = ", ".join(
        f'"{spec.name}": [...]' for spec in call.signature.inputs if not spec.optional
    )
    return (
        f"{SAMPLE_ADVICE}\n"
        f"  [tool.servecheck.models.{key}]\n"
        '  samples = ["request.json"]\n'
        f"where the file holds {{{fields}}}. A .npz or a raw file will do too."
    )
