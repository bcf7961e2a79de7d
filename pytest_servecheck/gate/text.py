"""Hold a text model's two recordings against each other.

Equal text is no gate: batching alone changes as many answers as a doubled BOS does. So token counts
must be equal, and logprobs and embeddings must lie within the baseline's own noise.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pytest_servecheck.core.model_settings import Comparison as Limits
from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.text import counted
from pytest_servecheck.gate.models import SYMPTOMS, Comparison
from pytest_servecheck.gate.text_pairs import Changes, Pairs
from pytest_servecheck.report.gate_records import Drift, Recording
from pytest_servecheck.report.text_log import Exchange, read_exchanges
from pytest_servecheck.user_models.text.measures import LEAST_COSINE, gap, least_cosine

_SIGNATURE, _FORM, _DRIFT = SYMPTOMS
# The mean gap may be so many times the baseline's noise, and never need be below the floor.
_NOISES, _FLOOR = 3, 0.01
# One request's gap varies more than the mean of all.
_FOR_ONE_REQUEST = 10
# Past these, a limit would let through what a wrong RoPE base or pooling does.
_NOISIEST_GAP, _NOISIEST_COSINE = 0.5, 0.97
# An embedding's length, and a greedy choice's distance from the likeliest token's logprob.
_LENGTH_SHARE, _TIE = 0.01, 0.01
_MOST_FACTS = 4


@dataclass(frozen=True)
class _Noise:
    mean: float
    largest: float
    # The share of the repeated requests whose text varied.
    unsteady: float


def compare_text(
    old: Recording, new: Recording, folders: tuple[Path, Path], settings: ModelSettings
) -> Comparison:
    """Both are whole. `folders` hold their files."""
    found = Comparison()
    if old.task != new.task:
        was, now = (each.task or "tensors" for each in (old, new))
        found.faults[_SIGNATURE].append(f"It was a model for {was}, and is one for {now}.")
        return found
    pairs = Pairs(folders[0] / str(old.outputs), folders[1] / str(new.outputs))
    judge_type = _EmbeddingJudge if new.task == "embeddings" else _GenerationJudge
    judge = judge_type(_noise_of(pairs.old), settings.compare or Limits(), found)
    changes = Changes(is_private=old.private or new.private or settings.private)
    for before, after in pairs:
        changes.add(before, after, *judge.differences(before, after))
    _note_coverage(pairs, new, judge, found)
    if judge.answered:
        found.by_request = changes.summary(judge.conclude())
    else:
        found.obstacles.append("No request was answered on both sides.")
    if changes.changed:
        sentence = changes.summary([]).sentence()
        found.faults[next(iter(found.faults), _DRIFT)].append(sentence)
    if found.faults:
        found.cause = " ".join(filter(None, [judge.cause(), _changed_facts(old, new)]))
    return found


class _Judge:
    """Counts what generation and embeddings share: refusals and prompt tokens."""

    def __init__(self, noise: _Noise, limits: Limits, found: Comparison) -> None:
        self.noise, self.limits, self.found = noise, limits, found
        self.answered = self.samples = self.refused = self.counted = 0
        # How many prompts grew by each number of tokens.
        self.growth = Counter[int]()

    def differences(self, old: Exchange, new: Exchange) -> tuple[float, list[str]]:
        """How far the answer moved, and a few words on each way in which that is too far."""
        self.samples += new.is_sample
        if old.refusal or new.refusal:
            self.refused += bool(old.refusal and new.refusal)
            is_lost = new.refusal and not old.refusal
            return 100, [f"it was answered, and gets {new.refusal}"] * bool(is_lost)
        self.answered += 1
        size, differences = self._measure(old, new)
        if old.prompt_tokens is not None:
            self.counted += 1
            if old.prompt_tokens != new.prompt_tokens:
                self.growth[(new.prompt_tokens or 0) - old.prompt_tokens] += 1
                differences.append(f"prompt_tokens {old.prompt_tokens} to {new.prompt_tokens}")
        return size, differences

    def conclude(self) -> list[str]:
        """Enters what only all requests together show, and returns a line for each measure."""
        if self.growth:
            of_all = f"{self.growth.total()} of {counted(self.counted, 'request')}"
            self.found.faults[_FORM].insert(0, f"The count of prompt tokens changed in {of_all}.")
        if not self.counted:
            self.found.lacks.append("Not for token counts, which the baseline does not give, in")
        return []

    def cause(self) -> str:
        return ""

    def _measure(self, old: Exchange, new: Exchange) -> tuple[float, list[str]]:
        raise NotImplementedError


class _EmbeddingJudge(_Judge):
    def __init__(self, noise: _Noise, limits: Limits, found: Comparison) -> None:
        super().__init__(noise, limits, found)
        self._limit = limits.cosine or min(LEAST_COSINE, 1 - _NOISES * noise.largest)
        self._least, self._moved, self._moved_plain, self._plain = 1.0, 0, 0, 0

    def conclude(self) -> list[str]:
        super().conclude()
        if self._limit < _NOISIEST_COSINE and not self.limits.cosine:
            self.found.obstacles.append("On the baseline, its embeddings vary too much in repeats.")
        line = f"The least cosine is {self._least:.4f}, and may be {self._limit:.4f}."
        if self._moved:
            self.found.faults[_DRIFT].append(line)
        self.found.drift.append(
            _drift("embedding", self._moved, self.answered, 1 - self._least, self.noise)
        )
        return [line]

    def cause(self) -> str:
        if self._moved and self._plain and not self._moved_plain:
            return "Likely: the tokenisation changed, since plain English is as it was."
        if self.growth and not self._moved:
            return "The embeddings are as they were. Likely: the server only counts otherwise."
        if self.growth and self.growth.total() < self.counted:
            return "Likely: the tokenisation changed."
        return "Likely: the pooling or the weights changed." * (self._moved == self.answered)

    def _measure(self, old: Exchange, new: Exchange) -> tuple[float, list[str]]:
        sizes = [len(each.embeddings[0]) for each in (old, new)]
        if sizes[0] != sizes[1]:
            return 10, [f"it had {sizes[0]} values, and has {sizes[1]}"]
        found = least_cosine(old, new)
        has_moved = found < self._limit
        text = old.request.get("input")
        is_plain = isinstance(text, str) and text.isascii() and text.replace(" ", "").isalpha()
        is_plain = is_plain and str(text).islower()
        self._least, self._moved = min(self._least, found), self._moved + has_moved
        self._plain, self._moved_plain = (
            self._plain + is_plain,
            self._moved_plain + (is_plain and has_moved),
        )
        was, now = (float(np.linalg.norm(each.embeddings[0])) for each in (old, new))
        is_scaled = abs(now - was) > _LENGTH_SHARE * was
        return 1 - found, [
            *[f"cosine {found:.3f}"] * has_moved,
            *[f"its length went from {was:.3g} to {now:.3g}"] * is_scaled,
        ]


class _GenerationJudge(_Judge):
    def __init__(self, noise: _Noise, limits: Limits, found: Comparison) -> None:
        super().__init__(noise, limits, found)
        measured = max(_NOISES * noise.mean, _FLOOR)
        self._limit = measured if limits.absolute is None else limits.absolute
        self._limit_for_one = max(_FOR_ONE_REQUEST * self._limit, _NOISES * noise.largest)
        self._gaps, self._sum, self._largest, self._past_limit = 0, 0.0, 0.0, 0
        # Of the requests with no logprobs.
        self._texts = self._other_texts = 0
        # On each side, the answers with a token that was not the likeliest.
        self._not_greedy = [0, 0]
        self._is_drifting = False

    def conclude(self) -> list[str]:
        super().conclude()
        lines = self._conclude_logprobs() if self._gaps else []
        if self._texts:
            lines.append(self._conclude_texts())
        if bool(self._not_greedy[0]) != bool(self._not_greedy[1]) and max(self._not_greedy) > 1:
            was, now = self._not_greedy
            self.found.faults[_DRIFT].append(
                f"At temperature 0, {now} answers have a token that is not the likeliest, and on "
                f"the baseline {was}. Likely: a default of sampling changed, such as a penalty."
            )
        return lines

    def cause(self) -> str:
        if self.growth == {1: self.counted} and self.counted:
            return "Likely: each prompt has a second BOS, or the template has one more token."
        if self.growth == {-1: self.counted} and self.counted:
            return "Likely: each prompt has lost its BOS, or the template has one token fewer."
        if self.growth:
            return "Likely: the chat template or the tokenisation changed."
        model = "Likely: the weights, their precision or a setting such as the RoPE base changed."
        return model * self._is_drifting

    def _measure(self, old: Exchange, new: Exchange) -> tuple[float, list[str]]:
        if (size := gap(old.steps, new.steps)) is None:
            self._texts += 1
            self._other_texts += old.answer != new.answer
            return 0, ["it had logprobs, and has none"] * bool(old.steps and old.steps[0].top)
        self._gaps, self._sum = self._gaps + 1, self._sum + size
        self._largest = max(self._largest, size)
        self._past_limit += size > self._limit
        for side, each in enumerate((old, new)):
            self._not_greedy[side] += not _is_greedy(each)
        tokens = [[step.token for step in each.steps if step.token] for each in (old, new)]
        # With a stop string, servers list more or fewer of the tokens that it cut off.
        is_prefix = (
            tokens[0] != tokens[1] and not old.request.get("stop") and _only_ends_earlier(old, new)
        )
        is_retold = tokens[0] == tokens[1] and old.answer != new.answer and old.is_steady
        return size, [
            *[f"its logprobs are off by {size:.2f}"] * (size > self._limit_for_one),
            *["the same tokens give another reply"] * is_retold,
            *["it ends elsewhere, where the model does not"] * is_prefix,
        ]

    def _conclude_logprobs(self) -> list[str]:
        mean = self._sum / self._gaps
        line = (
            f"The logprobs are off by {mean:.3f} on average. They may be by {self._limit:.3f}, "
            f"and the baseline's own repeats are by {self.noise.mean:.3f}."
        )
        if self._limit > _NOISIEST_GAP and self.limits.absolute is None:
            self.found.obstacles.append("On the baseline, its logprobs vary too much in repeats.")
        self._is_drifting = mean > self._limit
        if self._is_drifting:
            self.found.faults[_DRIFT].append(line)
        moved = self._past_limit * self._is_drifting
        self.found.drift.append(_drift("logprobs", moved, self._gaps, self._largest, self.noise))
        return [line]

    def _conclude_texts(self) -> str:
        """Rounding alone can change a third of a quantised model's answers, and faults more."""
        allowed = max(0.5, 1.5 * self.noise.unsteady)
        line = f"{self._other_texts} of {counted(self._texts, 'answer')} with no logprobs differ."
        is_drifting = self._texts > 3 and self._other_texts > allowed * self._texts
        if allowed >= 1 and not self._gaps:
            self.found.obstacles.append("It gives no logprobs, and its texts vary in repeats.")
        elif is_drifting:
            self.found.faults[_DRIFT].append(line)
        self._is_drifting |= is_drifting
        self.found.lacks.append(
            "With no logprobs, only token counts and that at least half of the texts stayed the "
            "same, which misses a small change in the model's odds, in"
        )
        moved = self._other_texts * is_drifting
        self.found.drift.append(_drift("text", moved, self._texts, None, self.noise))
        return line


def _is_greedy(answer: Exchange) -> bool:
    """A grammar forces other tokens, and a penalty that the request asks for may."""
    if answer.request.keys() - {"messages", "prompt", "model", "stop", "max_tokens", "temperature"}:
        return True
    return all(
        step.top.get(step.token, -np.inf) >= max(step.top.values()) - _TIE
        for step in answer.steps
        # A part of a character has no spelling to be found by.
        if step.top and step.token.isascii() and step.token
    )


def _only_ends_earlier(old: Exchange, new: Exchange) -> bool:
    """The longer answer went on with a token that was far likelier than the end."""
    short, long = sorted(([step for step in e.steps if step.token] for e in (old, new)), key=len)
    if [step.token for step in short] != [step.token for step in long[: len(short)]]:
        return False
    following = long[len(short)]
    return following.top.get("", -np.inf) < following.top.get(following.token, -np.inf) - 3


def _drift(name: str, moved: int, values: int, largest: float | None, noise: _Noise) -> Drift:
    return Drift(
        output=name,
        drifted=bool(moved),
        values=values,
        differing=moved,
        largest_absolute=None if largest is None else max(largest, 0.0),
        noise=noise.mean,
    )


def _noise_of(file: Path) -> _Noise:
    repeated = [(each.noise, each.is_steady) for each in read_exchanges(file) if each.was_repeated]
    sizes, steady = zip(*repeated, strict=True) if repeated else ((0.0,), (True,))
    return _Noise(float(np.mean(sizes)), max(sizes), 1 - float(np.mean(steady)))


def _note_coverage(pairs: Pairs, new: Recording, judge: _Judge, found: Comparison) -> None:
    if pairs.only_new:
        found.obstacles.append(
            f"The baseline never saw {pairs.only_new}, or saw it in another order. Record it "
            "again with these samples."
        )
    elif new.narrowed:
        found.lacks.append("Only the samples that --servecheck-request names, in")
    elif pairs.only_old:
        found.obstacles.append(
            f"The candidate was not sent {pairs.only_old}, which the baseline was. Give it the "
            "same samples, or record the baseline again."
        )
    if not judge.samples:
        found.lacks.append("Our own requests only, which may reach less than samples would, in")
    if judge.refused:
        found.lacks.append("Not for the samples that both sides refuse, in")


def _changed_facts(old: Recording, new: Recording) -> str:
    if not (old.facts and new.facts):
        return ""
    keys = [key for key in {**old.facts, **new.facts} if old.facts.get(key) != new.facts.get(key)]
    told = [f"{k} from {old.facts.get(k, 'none')} to {new.facts.get(k, 'none')}" for k in keys]
    more = f", and {len(keys) - _MOST_FACTS} more" * (len(keys) > _MOST_FACTS)
    return f"Its files change {'; '.join(told[:_MOST_FACTS])}{more}." if keys else ""
