"""Hold an answer against the outputs that its model declares."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.core.tensors import datatype_of
from pytest_servecheck.user_models.calls import Answer
from pytest_servecheck.user_models.signature import fits

# By output: the symptom, and the words that follow its name.
Breaches = dict[str, tuple[str, str]]
_SIDE = re.compile(r"(?<![a-z])(?:in|out)(?:put)?(?![a-z])")
_REORDERED = "which another order of its axes would fit"


def breaches_of(answer: Answer, signature: Signature, settings: ModelSettings) -> Breaches:
    found = {}
    rows = len(next(iter(answer.inputs.values()), [0])) if signature.max_batch else 1
    for spec in signature.outputs:
        # A decoupled model is free to split a batch, and to spread its outputs.
        declared = signature.full_shape(spec, -1 if signature.decoupled else rows)
        wanted = settings.output(spec.name).shape
        given = [each[spec.name] for each in answer.responses if spec.name in each]
        if not (given or signature.decoupled or _was_not_asked(spec.name, answer, signature)):
            found[spec.name] = ("missing output", "is declared, and not in the reply")
        for array in given:
            has = f"has shape {list(array.shape)}"
            if (datatype := datatype_of(array)) != spec.datatype:
                found[spec.name] = ("wrong datatype", f"is {datatype}; declared is {spec.datatype}")
            elif not fits(array.shape, declared):
                order = f", {_REORDERED}" * _fits_reordered(array.shape, declared)
                found[spec.name] = ("wrong shape", f"{has}; declared is {list(declared)}{order}")
            elif wanted is not None and not fits(array.shape, wanted):
                found[spec.name] = ("wrong shape", f"{has}; the settings expect {list(wanted)}")
    return found


def _was_not_asked(output: str, answer: Answer, signature: Signature) -> bool:
    """As `mask_output` is not by a request that leaves out the optional `mask_input`."""
    left_out = (s.name for s in signature.inputs if s.optional and s.name not in answer.inputs)
    stem = _SIDE.sub("", output.lower())
    is_twin = any(_SIDE.sub("", name.lower()) == stem for name in left_out)
    return bool(stem) and is_twin and any(answer.responses)


def _fits_reordered(shape: Sequence[int], declared: Sequence[int]) -> bool:
    fixed = Counter(size for size in declared if size >= 0)
    return len(shape) == len(declared) and fixed <= Counter(shape)


def breach_failure(breaches: Breaches, evidence: str) -> CheckFailed:
    failure = CheckFailed(
        next(iter(breaches.values()))[0],
        "\n".join(f"{name} {text}." for name, (_, text) in breaches.items()),
        cause="The model computes something other than what its clients are told.",
        evidence=evidence,
        fix="Correct the declaration or the model. The server does not hold one to the other.",
    )
    symptoms = {symptom for symptom, _ in breaches.values()}
    if any(re.match(r"has shape \[(1, )?0\]", text) for _, text in breaches.values()):
        failure.cause = "An empty result loses its other axes, as np.array([]) does."
        failure.fix = "Reshape an empty result to the declared axes, and give it its datatype."
    elif any(text.endswith(_REORDERED) for _, text in breaches.values()):
        failure.cause = (
            "Likely its axes are in another order, such as time before the batch, or channels "
            "first. A batch is shared out along axis 0."
        )
        failure.fix = "Transpose it in the model, or correct the declaration."
    elif symptoms == {"wrong datatype"}:
        failure.cause = (
            "The array is returned without a cast to the declared datatype. A client or a later "
            "step that goes by the declaration refuses it, or misreads its bytes."
        )
        failure.fix = "Convert it with astype, or correct the declaration."
    elif symptoms == {"missing output"}:
        failure.cause = "The code does not return it for this request, or under another name."
        failure.fix = "Return every declared output, under its declared name, on every path."
    failure.extent = dict.fromkeys(breaches, 1.0)
    return failure
