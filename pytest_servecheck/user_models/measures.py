"""How far apart two values of an output are, by the measure that fits what they mean."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.tensors import FLOATS, Array, Tensors, datatype_of
from pytest_servecheck.core.text import is_utf8
from pytest_servecheck.user_models.rounding import errors_of
from pytest_servecheck.user_models.scales import finite_values, root_mean_square

Meaning = Literal["text", "embedding", "scores", "numbers"]

# The first that an output's name matches counts, so "class_embedding" is no score.
_NAMES: tuple[tuple[Meaning, re.Pattern[str]], ...] = (
    ("scores", re.compile(r"(?i)logit|prob|softmax")),
    ("embedding", re.compile(r"(?i)embed|(?<![a-z])embs?(?![a-z])")),
    ("scores", re.compile(r"(?i)score|class")),
    ("embedding", re.compile(r"(?i)hidden|vector|feature|pool|encod")),
)
# A vector this long, of both signs and with no telling name, is taken for an embedding.
_WIDE = 64
_VALUES_SHOWN, _CLASSES_SHOWN, _WORDS_AROUND = 6, 3, 6
# Longer than what is shown, so that a secret is whole when it is masked.
_BYTES_KEPT, _WORDS_DIFFED = 2000, 5000


@dataclass(frozen=True)
class Distance:
    # For ranking: 0 for equal values, and about 1 for unrelated ones.
    size: float
    words: str
    # The lowest along the last axis, for an embedding.
    cosine: float = 1.0
    same_top: bool = True
    largest: float = 0.0


def meaning_of(
    name: str, values: Array, settings: ModelSettings, labels: Sequence[str] = ()
) -> Meaning:
    if (datatype := datatype_of(values)) == "BYTES":
        return "text"
    if labels[1:] and values.size and values.shape[-1:] == (len(labels),):
        return "scores"
    if datatype not in FLOATS or values.shape[-1:] < (2,) or not values.size:
        return "numbers"
    if (own := settings.comparison(name)) and (own.cosine or own.top_k):
        return "embedding" if own.cosine else "scores"
    if named := _named(name):
        return named
    numbers = finite_values(values)
    if numbers.min() >= 0 and np.allclose(numbers.sum(-1), 1, atol=0.02):
        return "scores"
    is_wide = values.shape[-1] >= _WIDE and numbers.min() < 0 < numbers.max()
    return "embedding" if is_wide else "numbers"


def names_an_embedding(name: str) -> bool:
    return _named(name) == "embedding"


def _named(name: str) -> Meaning | None:
    return next((meaning for meaning, pattern in _NAMES if pattern.search(name)), None)


def distance(meaning: Meaning, old: Array, new: Array) -> Distance:
    """Of one datatype and shape. Its words have no value of either."""
    if old.dtype == object:
        before, after = _words(old.flat), _words(new.flat)
        share = 1 - difflib.SequenceMatcher(None, before, after).quick_ratio()
        return Distance(share, "the text differs")
    errors = errors_of(new, old)
    largest = float(errors.max(initial=0))
    if not np.isfinite(largest):
        return Distance(2, "NaN or infinity on one side only", largest=largest)
    ours, theirs = finite_values(old), finite_values(new)
    scale = float(max(root_mean_square(ours), root_mean_square(theirs))) or 1
    size, by = min(float(root_mean_square(errors)) / scale, 1), f"by up to {largest:.3g}"
    if meaning in ("numbers", "text") or old.shape[-1:] < (2,) or not old.size:
        count = f"{np.count_nonzero(errors):,} of {old.size:,} values differ"
        return Distance(size, f"{count}, {by}", largest=largest)
    if meaning == "scores":
        is_same = bool((ours.argmax(-1) == theirs.argmax(-1)).all())
        words = f"the top class {'is the same' if is_same else 'changed'}, and scores differ {by}"
        return Distance(size + (not is_same), words, same_top=is_same, largest=largest)
    cosine = _lowest_cosine(ours / scale, theirs / scale)
    return Distance(size, f"cosine {cosine:.6f}, and values differ {by}", cosine, largest=largest)


def glimpse(tensors: Tensors) -> str:
    """The start of each, on one line. It is not masked, since it is made for every request."""
    return "; ".join(f"{name} = {show(array)}" for name, array in tensors.items())


def top_classes(scores: Array, start: int, labels: Sequence[str]) -> list[tuple[str, float]]:
    """Of the row that has the flat index `start`. None where a score is not finite."""
    row = scores.reshape(-1, scores.shape[-1])[start // scores.shape[-1]].astype(np.float64)
    tops = np.argsort(-row, kind="stable")[:_CLASSES_SHOWN] if np.isfinite(row).all() else ()
    return [("".join(labels[n : n + 1]).strip() or f"class {n}", float(row[n])) for n in tops]


def show(array: Array, start: int = 0) -> str:
    """`start` is the flat index of the first value that is worth showing."""
    start = start if start >= _VALUES_SHOWN else 0
    items = [_item(each) for each in array.flat[start : start + _VALUES_SHOWN].tolist()]
    if array.size == 1:
        return items[0]
    items = ["..."] * bool(start) + items + ["..."] * (start + _VALUES_SHOWN < array.size)
    place = f", from value {start:,}" if start else ""
    return f"[{', '.join(items)}] of shape {list(array.shape)}{place}"


def word_diff(old: Sequence[bytes], new: Sequence[bytes]) -> str:
    """As `git diff --word-diff` writes it. Empty for bytes that are no text."""
    if not all(map(is_utf8, (*old, *new))):
        return ""
    before, after, pieces = _words(old), _words(new), []
    for edit, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        gone, come = "".join(before[a:b]), "".join(after[c:d])
        if edit != "equal":
            pieces += [f"[-{gone}-]" * bool(gone), f"{{+{come}+}}" * bool(come)]
        elif b - a > 4 * _WORDS_AROUND:
            head = "".join(before[a : a + 2 * _WORDS_AROUND]) * bool(a)
            tail = "".join(before[b - 2 * _WORDS_AROUND : b]) * (b < len(before))
            pieces.append(f"{head}...{tail}")
        else:
            pieces.append(gone)
    return "".join(pieces).replace("\r", "\\r").replace("\n", "\\n") if before != after else ""


def _words(texts: Iterable[bytes]) -> list[str]:
    """And the spaces between them."""
    text = " | ".join(each.decode(errors="replace") for each in texts)
    return re.split(r"(\s+)", text, maxsplit=_WORDS_DIFFED)


def _item(value: object) -> str:
    if not isinstance(value, bytes):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    text = value[:_BYTES_KEPT].decode(errors="replace")
    # The cut may fall inside the last character.
    is_text = "\ufffd" not in (text[:-1] if len(value) > _BYTES_KEPT else text)
    return repr(text) if is_text else f"{len(value):,} bytes, starting {value[:12]!r}"


def _lowest_cosine(old: Array, new: Array) -> float:
    lengths = np.linalg.norm(old, axis=-1) * np.linalg.norm(new, axis=-1)
    is_equal = (old == new).all(-1)
    cosines = (old * new).sum(-1) / np.where(lengths > 0, lengths, 1)
    return float(np.where(is_equal, 1, cosines).min())
