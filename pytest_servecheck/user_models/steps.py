"""Walk an ensemble step by step, to find the first that goes wrong."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Unsupported
from pytest_servecheck.core.signature import Signature, Step
from pytest_servecheck.core.tensors import Array, Tensors, datatype_of
from pytest_servecheck.user_models.calls import Answer, Caller, Refusal
from pytest_servecheck.user_models.comparison import Comparer
from pytest_servecheck.user_models.declarations import breaches_of
from pytest_servecheck.user_models.rows import unpadded
from pytest_servecheck.user_models.signature import fits

# The settings of an ensemble are about its own tensors.
_NONE = ModelSettings()


@dataclass(frozen=True)
class Visit:
    step: Step
    signature: Signature
    inputs: Tensors
    # None where the step refused.
    answer: Answer | None


@dataclass(frozen=True)
class Blame:
    step: str
    cause: str
    fix: str = ""
    # A tensor between two steps is not as declared, whatever the request was.
    is_proof: bool = False


def walk(caller: Caller, inputs: Tensors) -> Iterator[Visit]:
    """Calls each step by itself, up to the first that refuses. A stream is not walked."""
    known, waiting = dict(inputs), list(caller.signature.steps)
    given = {spec.name for spec in caller.signature.inputs}
    while waiting and not caller.signature.decoupled:
        ready = (each for each in waiting if {*each.inputs.values()} <= {*known, *given})
        if (step := next(ready, None)) is None:
            return
        waiting.remove(step)
        signature = caller.server.control.signature(step.model, step.version, _NONE)
        assert signature
        own = {name: known[link] for name, link in step.inputs.items() if link in known}
        if signature.max_batch and not caller.signature.max_batch:
            own = _with_batch_axis(own, signature)
        model = replace(caller.model, name=step.model)
        try:
            answer = Caller(caller.server, model, step.version, signature)(own)
        except Refusal:
            yield Visit(step, signature, own, None)
            return
        yield Visit(step, signature, own, answer)
        first = answer.responses[0]
        known |= {link: first[name] for name, link in step.outputs.items() if name in first}


def blame_for_refusal(
    caller: Caller, inputs: Tensors, usual: Tensors | None = None
) -> Blame | None:
    """`usual` is a request that the ensemble answers."""
    try:
        visits = list(walk(caller, inputs))
        before = {each.step.model: each for each in walk(caller, usual)} if usual else {}
    except (CheckFailed, NotRun, Unsupported):
        return None
    if not visits:
        return None
    if (last := visits[-1]).answer:
        return next(filter(None, map(_withheld, visits)), None)
    links = {*last.step.inputs.values()}
    makers = [each for each in visits if links & {*each.step.outputs.values()}]
    for maker in makers:
        assert maker.answer
        for name, (_, text) in breaches_of(maker.answer, maker.signature, _NONE).items():
            return Blame(
                maker.step.model,
                f"The step {maker.step.model} breaks its own declaration: {name} {text}. "
                f"So the step {last.step.model} refuses it.",
                f"Have {maker.step.model} return what it declares, for every request.",
                is_proof=True,
            )
    name, made_by = last.step.model, ", ".join(each.step.model for each in makers)
    if not makers:
        return Blame(name, f"The step {name} refuses it.")
    for spec in (spec for spec in last.signature.inputs if spec.name in last.inputs):
        array, declared = last.inputs[spec.name], last.signature.full_shape(spec, -1)
        rows = len(array) if last.signature.max_batch and array.ndim else 0
        if datatype_of(array) != spec.datatype or not fits(array.shape, declared):
            takes = f"{spec.datatype} {list(declared)}"
        elif rows > last.signature.max_batch:
            takes = f"at most {last.signature.max_batch} rows"
        else:
            continue
        return Blame(
            makers[-1].step.model,
            f"The step {name} gets {_described(spec.name, array)} from {made_by}, and takes "
            f"{takes}.",
            f"Have {made_by} truncate, pad or convert it, or widen what {name} takes.",
            is_proof=True,
        )
    was = before[name].inputs if name in before else {}
    for key, array in last.inputs.items():
        if key in was and array.size > 8 * was[key].size:
            return Blame(
                makers[-1].step.model,
                f"The step {name} fails on {_described(key, array)} from {made_by}, and answers "
                f"{list(was[key].shape)}. Likely {made_by} does not truncate to the length that "
                f"{name} can take.",
                f"Turn truncation on in {made_by}, at the model's maximum length.",
            )
    got = ", ".join(_described(key, array) for key, array in last.inputs.items())
    return Blame(name, f"The step {name} fails on what it gets from {made_by}: {got}.")


def _withheld(visit: Visit) -> Blame | None:
    given = visit.answer.responses[0] if visit.answer else {}
    lacking = ", ".join(name for name in visit.step.outputs if name not in given)
    cause = f"The step {visit.step.model} answers without {lacking}, for which the rest waits."
    fix = f"Have {visit.step.model} return it on every path."
    return Blame(visit.step.model, cause, fix, is_proof=True) if lacking else None


def step_that_differs(caller: Caller, batch: Sequence[Tensors]) -> str:
    """The first step in which row 0 of this batch gets another answer than alone."""
    stacked = {name: np.concatenate([row[name] for row in batch]) for name in batch[0]}
    comparer = Comparer(_NONE, caller.server.device, batched=True)
    with suppress(CheckFailed, NotRun, Unsupported):
        for among, alone in zip(walk(caller, stacked), walk(caller, batch[0]), strict=False):
            if among.answer and alone.answer:
                part = {name: array[:1] for name, array in among.answer.responses[0].items()}
                wanted = alone.answer.responses[0]
                cut = unpadded(part, wanted, alone.signature)
                try:
                    comparer.assert_responses([cut], [wanted], list(wanted), "other")
                except CheckFailed:
                    return among.step.model
    return ""


def _with_batch_axis(tensors: Tensors, signature: Signature) -> dict[str, Array]:
    """Triton adds it where an ensemble without one calls a step that has one."""
    ranks = {spec.name: len(spec.shape) for spec in signature.inputs}
    return {k: v[np.newaxis] if v.ndim == ranks.get(k) else v for k, v in tensors.items()}


def _described(name: str, array: Array) -> str:
    return f"{name} {datatype_of(array)} {list(array.shape)}"
