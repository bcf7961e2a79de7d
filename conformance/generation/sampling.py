"""Tokens are chosen with the model's odds, as the request's parameters change them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from pytest_servecheck.conformance.generation.support import (
    AS_THE_MODEL_IS,
    answer_to,
    asking,
    assert_says,
    count_rolls,
    plain_and_streamed,
    rolls_in,
)
from pytest_servecheck.conformance.support import cases, expect
from pytest_servecheck.conformance.text_support import (
    LOGPROBS,
    OLLAMA,
    PARAMETERS,
    is_honoured,
    text_rule,
)
from pytest_servecheck.harness.served import ServedModel
from pytest_servecheck.model_zoo.scripted_llama.scripts import DIE, SONG
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import ID
from pytest_servecheck.protocols.text.completions import Completion, Token

_ODDS = {face.decode().strip(): odds for face, odds in DIE.then.items()}
_FAVOURITE, _SECOND, *_, _RAREST = _ODDS
# A fair die never shows its rarest face in so many rolls about once in 10^8 runs.
_ROLLS = 900
# A share may lie this many standard deviations off, and a little more where a rare face is cut.
_DEVIATIONS, _SLACK = 5, 0.02
# Of a logprob. A cache in 16 bits moves it by far less.
_LOGPROB_TOLERANCE = 0.02


def _rolling(rolls: int = _ROLLS, **settings: Any) -> dict[str, Any]:
    return asking(DIE, **{**AS_THE_MODEL_IS, "seed": 7, "max_tokens": rolls + 1, **settings})


@text_rule("generation.greedy", source=PARAMETERS)
def test_temperature_0_takes_the_likeliest_token(generator: ServedModel) -> None:
    """At temperature 0 each token is the model's likeliest, even where that repeats."""
    favourite = next(iter(SONG.then)).decode()

    answer = answer_to(generator, SONG, max_tokens=9)

    assert_says(answer, SONG.text + favourite * 8, "not greedy")


@text_rule("generation.odds", source=PARAMETERS)
def test_sampling_has_the_models_odds(generator: ServedModel) -> None:
    """At temperature 1 and `top_p` 1, the likely tokens come with the model's odds."""
    _assert_odds(generator.complete(_rolling()).require_ok(), _ODDS)


@text_rule("generation.rare-tokens", source=PARAMETERS)
def test_rare_tokens_come_too(generator: ServedModel) -> None:
    """At temperature 1 and `top_p` 1, a token of 2% is not left out."""
    answer = generator.complete(_rolling()).require_ok()

    observed = f"{_RAREST}, with odds of {_ODDS[_RAREST]}, never came in {_ROLLS} rolls."
    expect(count_rolls(answer, _ROLLS)[_RAREST], "tail cut", observed, answer.exchange)


@text_rule("generation.temperature", source=PARAMETERS)
@cases("temperature", {"0.4": 0.4, "2": 2})
def test_temperature_scales_the_odds(generator: ServedModel, temperature: float) -> None:
    """A temperature raises the odds of the likely tokens to the power of its inverse."""
    if is_honoured(answer := generator.complete(_rolling(temperature=temperature))):
        # Whether the rarest comes at all is another rule's matter.
        scaled = {face: odds ** (1 / temperature) for face, odds in _ODDS.items()}
        _assert_odds(answer, {face: odds for face, odds in scaled.items() if face != _RAREST})


@text_rule("generation.top-p", source=PARAMETERS)
@cases("top_p", {"0.3": 0.3, "0.7": 0.7})
def test_top_p_keeps_the_likeliest_tokens(generator: ServedModel, top_p: float) -> None:
    """`top_p` keeps the fewest likeliest tokens whose odds reach it, and no other."""
    # One face may come only so often in a row before a server takes it for a loop.
    rolls, kept = (25, {_FAVOURITE}) if top_p < _ODDS[_FAVOURITE] else (100, {_FAVOURITE, _SECOND})

    if is_honoured(answer := generator.complete(_rolling(rolls, top_p=top_p))):
        seen = set(count_rolls(answer, rolls))
        observed = f"The faces {sorted(seen)} came; expected {sorted(kept)}."
        expect(seen == kept, "ignored" if seen > kept else "wrong odds", observed, answer.exchange)


@text_rule("generation.seed-repeats", source=PARAMETERS)
def test_one_seed_gives_one_answer(generator: ServedModel) -> None:
    """On a server that is otherwise idle, a seed gives the same sampled answer again."""
    if is_honoured(first := generator.complete(_rolling(30))):
        assert_says(generator.complete(_rolling(30)).require_ok(), first.text, "ignored")


@text_rule("generation.seeds-differ", source=f"{PARAMETERS}; {OLLAMA}/5044")
@cases("seeds", {"two-seeds": (1, 2), "no-seed": (None, None)})
def test_answers_differ_without_one_seed(
    generator: ServedModel, seeds: tuple[int | None, ...]
) -> None:
    """Two seeds, or none, give two different sampled answers."""
    requests = [_rolling(30, seed=seed) for seed in seeds]
    first, second = (
        generator.complete({key: value for key, value in each.items() if value is not None})
        for each in requests
    )

    if is_honoured(first):
        is_alike = rolls_in(first) == rolls_in(second.require_ok())
        expect(not is_alike, "not sampled", "Both answers have the same 30 rolls.", first.exchange)


@text_rule("generation.choices", source=PARAMETERS)
@plain_and_streamed
def test_n_gives_so_many_choices(generator: ServedModel, stream: bool) -> None:
    """`n` gives so many choices, each sampled apart, or is refused."""
    request = _rolling(30, n=2, stream=stream)
    del request["seed"]

    if is_honoured(answer := generator.complete(request)):
        observed = f"The reply has the choices {sorted(answer.choices)}; expected 0 and 1."
        expect(sorted(answer.choices) == [0, 1], "ignored", observed, answer.exchange)
        texts = {each.text for each in answer.choices.values()}
        expect(len(texts) == 2, "not sampled", "Both choices have one text.", answer.exchange)


@text_rule("generation.logprobs", source=f"{PARAMETERS}; {LOGPROBS}")
@plain_and_streamed
def test_logprobs_are_the_models(generator: ServedModel, stream: bool) -> None:
    """`logprobs` gives each token of the answer with the logarithm of the model's odds."""
    request = _rolling(12, logprobs=True, top_logprobs=1, stream=stream)

    if is_honoured(answer := generator.complete(request)):
        tokens = _tokens_of(answer)
        spelt = "".join(token.text for token in tokens)
        observed = f"The tokens with logprobs spell {spelt!r}, and the answer is {answer.text!r}."
        expect(spelt == answer.text, "wrong tokens", observed, answer.exchange)
        for token in tokens[1:]:
            _assert_logprob(answer, token.text, token.logprob)


@text_rule("generation.top-logprobs", source=f"{PARAMETERS}; {LOGPROBS}")
def test_top_logprobs_are_the_likeliest(generator: ServedModel) -> None:
    """`top_logprobs` lists so many of the likeliest tokens at each place, with their logprobs."""
    if is_honoured(answer := generator.complete(_rolling(4, logprobs=True, top_logprobs=3))):
        expected = {f" {face}" for face in list(_ODDS)[:3]}
        for token in _tokens_of(answer)[1:]:
            observed = f"The likeliest tokens are given as {[*token.top]}; expected {expected}."
            expect(token.top.keys() == expected, "wrong tokens", observed, answer.exchange)
            for text, logprob in token.top.items():
                _assert_logprob(answer, text, logprob)


@text_rule("generation.logit-bias", source=PARAMETERS)
def test_logit_bias_bans_a_token(generator: ServedModel) -> None:
    """A `logit_bias` of -100 bans its token, or is refused."""
    ban = {str(ID[f" {_FAVOURITE}".encode()]): -100}

    if is_honoured(answer := generator.complete(asking(DIE, max_tokens=2, logit_bias=ban))):
        assert_says(answer, f"{DIE.text} {_SECOND}", "ignored")


@text_rule("generation.penalties", source=PARAMETERS)
@cases("key", {"presence": "presence_penalty", "frequency": "frequency_penalty"})
def test_penalty_lowers_a_token_that_has_come(generator: ServedModel, key: str) -> None:
    """A presence or frequency penalty lowers the logit of a token that has come, or is refused."""
    if is_honoured(answer := generator.complete(asking(DIE, max_tokens=3, **{key: 1.5}))):
        assert_says(answer, f"{DIE.text} {_FAVOURITE} {_SECOND}", "ignored")


def _assert_odds(answer: Completion, weights: Mapping[str, float]) -> None:
    """Among the faces that have a weight."""
    __tracebackhide__ = True
    counts = count_rolls(answer, _ROLLS)
    rolls = max(sum(counts[face] for face in weights), 1)
    for face, weight in weights.items():
        odds, share = weight / sum(weights.values()), counts[face] / rolls
        allowed = _DEVIATIONS * math.sqrt(odds * (1 - odds) / rolls) + _SLACK
        observed = f"{face} came in {share:.0%} of {rolls} rolls; expected {odds:.0%}."
        expect(abs(share - odds) <= allowed, "wrong odds", observed, answer.exchange)


def _tokens_of(answer: Completion) -> list[Token]:
    __tracebackhide__ = True
    expect(answer.choice.tokens, "ignored", "The reply has no logprobs.", answer.exchange)
    count, rolls = len(answer.choice.tokens), len(rolls_in(answer))
    observed = f"The reply has logprobs of {count} tokens, and the answer has {rolls + 1}."
    expect(rolls and count == rolls + 1, "wrong tokens", observed, answer.exchange)
    return answer.choice.tokens


def _assert_logprob(answer: Completion, text: str, logprob: float) -> None:
    __tracebackhide__ = True
    expected = math.log(_ODDS[text.strip()])
    observed = f"The logprob of {text!r} is {logprob:.3f}; expected {expected:.3f}."
    expect(
        abs(logprob - expected) <= _LOGPROB_TOLERANCE, "wrong logprob", observed, answer.exchange
    )
