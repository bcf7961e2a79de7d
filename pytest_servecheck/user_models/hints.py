"""Add to a signature what the model's files show of its inputs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_servecheck.artifacts.graph_hints import graph_hints
from pytest_servecheck.core.signature import InputHint, Signature
from pytest_servecheck.diagnosis.inspector import inspectors
from pytest_servecheck.user_models.catalog import UserModel
from pytest_servecheck.user_models.code_strings import known_words

_MOST_MODELS = 8


def with_hints(
    signature: Signature, group: Sequence[UserModel], others: Sequence[UserModel] = ()
) -> Signature:
    """`group` ends with the model, after those that it calls. `others` are the rest."""
    folders = {each.name: each.folder for each in reversed(group) if each.folder}

    def hints_of(name: str) -> Mapping[str, InputHint]:
        return graph_hints(folders[name]) if name in folders else {}

    hints, inputs = (
        {**hints_of(group[-1].name), **signature.hints},
        {spec.name for spec in signature.inputs},
    )
    for step in (step for step in signature.steps if inputs & {*step.inputs.values()}):
        hints |= {step.inputs[k]: v for k, v in hints_of(step.model).items() if k in step.inputs}
    takes_text = any(spec.datatype == "BYTES" for spec in signature.inputs)
    names = [spec.name for spec in (*signature.inputs, *signature.outputs)]
    words = known_words(folders.values(), but=names) if takes_text else ()
    if any(spec.datatype == "BYTES" and "model" in spec.name.lower() for spec in signature.inputs):
        # Likely the request names the model to call.
        alike = sorted(others, key=lambda each: -_mentions(each, names))
        words = (*(each.name for each in alike[:_MOST_MODELS]), *words)
    return replace(signature, hints=hints, words=words)


def _mentions(model: UserModel, names: Sequence[str]) -> int:
    """How many of a router's tensors are named in the model's settings, as a callee's would be."""
    text = b""
    for inspector in inspectors():
        if model.folder and inspector.config_file:
            with suppress(OSError):
                text += (model.folder / inspector.config_file).read_bytes()
    return len({*names} & {*re.findall(r"[\w./:-]+", text.decode(errors="replace"))})


def fixed_batch(signature: Signature) -> str:
    """A sentence that names the node of the graph which sets axis 0 to 1, if there is one."""
    nodes = (each.fixed_batch for each in signature.hints.values() if each.fixed_batch)
    return next((f"Inside the graph, the reshape {n} fixes the batch at 1." for n in nodes), "")
