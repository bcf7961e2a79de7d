"""The columns of a scikit-learn model, from the outline of its pickle."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pytest_servecheck.artifacts.columns import Column, Table, numeric_table
from pytest_servecheck.artifacts.pickle_outline import Instance, elements

_MOST_CHOICES, _DEEPEST, _SENTENCE = 16, 8, 6
# Before 0.24 there was no `n_features_in_`. These hold the count, or end with it.
_COUNTS = ("n_features_in_", "n_features_", "_n_features")


def sklearn_table(model: Any) -> Table:
    """Empty if the model does not show it."""
    steps = list(islice(_steps(model), 64))
    if not steps:
        return Table()
    first = steps[0]
    if _is_vectorizer(first):
        return Table((_text_column("", first),))
    names = elements(first.get("feature_names_in_"))
    columns = list(numeric_table(_count(first), names).columns)
    places = {each.name: place for place, each in enumerate(columns)}
    parts = [each[1:] for each in elements(first.get("transformers_")) if len(elements(each)) == 3]
    needs_names = False
    for transformer, selector in parts or [(model, list(range(len(columns))))]:
        chosen = [selector] if isinstance(selector, str | int) else elements(selector)
        keys = [each for each in chosen if isinstance(each, str | int)]
        needs_names |= any(isinstance(each, str) for each in keys)
        if keys and all(isinstance(each, bool) for each in keys):
            keys = [place for place, is_chosen in enumerate(keys) if is_chosen]
        at = [places.get(each, len(columns)) if isinstance(each, str) else each for each in keys]
        if all(-len(columns) <= place < len(columns) for place in at):
            _describe(columns, at, transformer)
    return Table(tuple(columns), needs_names)


def _describe(columns: list[Column], places: list[int], transformer: Any) -> None:
    """What the transformer's steps show of the columns that it is given."""
    for step in islice(_steps(transformer), 64):
        if _is_vectorizer(step) and len(places) == 1:
            columns[places[0]] = _text_column(columns[places[0]].name, step)
        categories = elements(step.get("categories_"))
        if len(categories) == len(places):
            for place, own in zip(places, categories, strict=True):
                choices = tuple(islice(filter(_is_plain, elements(own)), _MOST_CHOICES))
                is_text = any(isinstance(each, str) for each in choices)
                columns[place] = Column(columns[place].name, is_text, choices)
        # After any other step, the values are no longer the caller's.
        if not step.name.startswith("sklearn.impute"):
            return


def _steps(model: Any, depth: int = 0) -> Iterator[Instance]:
    """The estimators that an input passes through, in order."""
    if not isinstance(model, Instance) or depth > _DEEPEST:
        return
    inner = [
        *(each[-1] for each in map(elements, elements(model.get("steps"))[:8]) if each),
        *(each[-1] for each in map(elements, elements(model.get("transformer_list"))[:1]) if each),
        *filter(None, (model.get("best_estimator_"), model.get("regressor_"))),
    ]
    if not inner:
        yield model
    for each in inner[: 8 if depth < 3 else 1]:
        yield from _steps(each, depth + 1)


def _count(estimator: Instance) -> int:
    weights = estimator.get("coef_")
    shapes = [estimator.get("shape_fit_"), isinstance(weights, Instance) and weights.get("shape")]
    found = [*map(estimator.get, _COUNTS), *(each[-1] for each in map(elements, shapes) if each)]
    return next((each for each in found if isinstance(each, int)), 0)


def _is_vectorizer(estimator: Instance) -> bool:
    return estimator.name.startswith("sklearn.feature_extraction.text.") and (
        estimator.name.endswith("Vectorizer")
    )


def _text_column(name: str, vectorizer: Instance) -> Column:
    """Sentences of its own words, since it would give one answer to all others."""
    vocabulary = vectorizer.get("vocabulary_")
    known = vocabulary if isinstance(vocabulary, dict) else ()
    words = list(islice(filter(_is_plain, known), _MOST_CHOICES * _SENTENCE))
    sentences = (" ".join(words[n : n + _SENTENCE]) for n in range(0, len(words), _SENTENCE))
    return Column(name, is_text=True, choices=tuple(sentences))


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        return value.isprintable()
    return isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value)
