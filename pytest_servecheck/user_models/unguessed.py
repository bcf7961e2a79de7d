"""Tell a model that needs real data from one that can answer nothing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.core.text import shorten
from pytest_servecheck.user_models.calls import Refusal
from pytest_servecheck.user_models.causes import SAMPLE_ADVICE
from pytest_servecheck.user_models.code_strings import is_own_test

# What the usual readers say of content that is not in their format.
_UNREADABLE = re.compile(
    r"JSONDecodeError|Expecting value: line|UnidentifiedImageError|cannot identify image"
    r"|Incorrect padding|Invalid base64|invalid literal for|could not convert string"
    r"|Format not recogni[sz]ed|does not start with RIFF|Error parsing message|invalid load key"
    r"|does not match format|Invalid isoformat|codec can't decode|'int' object is not subscript"
)
_QUOTED = re.compile(r"""KeyError: b?['"]([^'"\n]+)""")


def lack_of_input(name: str, failure: CheckFailed, folders: Sequence[Path]) -> str:
    """The reason not to run the model, if our guesses are likely all that is wrong.

    `failure` has its cause, which keeps the advice to give a sample only if one could help.
    """
    if not (isinstance(failure, Refusal) and failure.guesses and SAMPLE_ADVICE in failure.fix):
        return ""
    if not (failure.is_undeclared or _is_of_input(failure.guesses, folders)):
        return ""
    words = shorten(" ".join(failure.said.partition("\n")[0].split()), 300)
    advice = failure.fix[failure.fix.index(SAMPLE_ADVICE) + len(SAMPLE_ADVICE) :]
    return (
        f"servecheck could not guess an input that {name} takes. To the first of "
        f"{len(failure.guesses)} it said: {words}\nGive it a sample in pyproject.toml:{advice}"
    )


def _is_of_input(refusals: Sequence[Refusal], folders: Sequence[Path]) -> bool:
    """A guess that passed the model's own tests, and then met an error, shows a fault."""
    return all(_names_the_input(each, folders) for each in refusals)


def _names_the_input(refusal: Refusal, folders: Sequence[Path]) -> bool:
    said = refusal.said
    texts = [item for each in refusal.inputs.values() if each.dtype == object for item in each.flat]
    has_content = texts or any(each.dtype == "uint8" for each in refusal.inputs.values())
    if has_content and _UNREADABLE.search(said):
        return True
    if texts and (key := _QUOTED.search(said)):
        # A table lacks our text, or the document that we sent lacks a key.
        is_ours = any(key[1].encode() in each or "\\x" in key[1] for each in texts)
        return is_ours or texts[0].startswith(b"{")
    return is_own_test(said, folders)
