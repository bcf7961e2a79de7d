"""Hold a text model's answers against the user's own function."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_servecheck.core.model_settings import Comparison
from pytest_servecheck.report.text_log import Exchange, Step
from pytest_servecheck.user_models.reference import ReferenceBroke, load_reference
from pytest_servecheck.user_models.signature import bad_setting
from pytest_servecheck.user_models.text.measures import gap, least_cosine

_KEYS = {"generation": {"prompt_tokens", "logprobs"}, "embeddings": {"prompt_tokens", "embedding"}}
# The reference runs at another precision than the server. These allow for 8 bits a weight.
_LEAST_COSINE, _LARGEST_GAP = 0.99, 0.3
_LIKELIEST = 5


class TextReference:
    def __init__(self, place: str, task: str, limits: Comparison | None) -> None:
        if place.endswith(".onnx"):
            raise bad_setting("A text model's reference is a function.", "Write FILE.py:FUNCTION.")
        self._function, self._keys = load_reference(place), _KEYS[task]
        limits = limits or Comparison()
        self._least_cosine = limits.cosine or _LEAST_COSINE
        self._largest_gap = _LARGEST_GAP if limits.absolute is None else limits.absolute

    def faults_of(self, answer: Exchange) -> dict[str, str]:
        """A sentence for each part that differs, by symptom. Raises ReferenceBroke."""
        try:
            given = self._function(copy.deepcopy(answer.request))
        except (Exception, SystemExit) as error:
            raise ReferenceBroke(f"{type(error).__name__}: {error}") from None
        fix = f"Return a dict with any of {', '.join(sorted(self._keys))}."
        if not (isinstance(given, Mapping) and given and given.keys() <= self._keys):
            raise bad_setting("The reference returned nothing that can be compared.", fix)
        try:
            return self._compare(answer, given)
        except (AttributeError, TypeError, ValueError) as error:
            raise bad_setting(f"The reference returned a wrong type: {error}", fix) from None

    def _compare(self, answer: Exchange, given: Mapping[str, Any]) -> dict[str, str]:
        faults = {}
        if "embedding" in given:
            rows = np.atleast_2d(np.asarray(given["embedding"], np.float64)).tolist()
            found = least_cosine(answer, answer.model_copy(update={"embeddings": rows}))
            if found < self._least_cosine:
                faults["wrong vector"] = f"its cosine to the reference is {found:.3f}"
        if "prompt_tokens" in given and answer.prompt_tokens != int(given["prompt_tokens"]):
            counts = f"{answer.prompt_tokens} tokens, and the reference's {given['prompt_tokens']}"
            faults["wrong count"] = f"its prompt has {counts}"
        if "logprobs" in given:
            top = sorted(given["logprobs"].items(), key=lambda pair: -pair[1])[:_LIKELIEST]
            size = gap([Step(token="", top={text: float(v) for text, v in top})], answer.steps)
            if size is None:
                observed = "The reference gives logprobs, and the server or the reference has none."
                raise bad_setting(observed, "Return only prompt_tokens.")
            if size > self._largest_gap:
                faults["wrong logprobs"] = f"its first token's logprobs are off by {size:.2f}"
        return faults
