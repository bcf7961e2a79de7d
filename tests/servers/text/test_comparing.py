"""What a gate makes of two recordings of a text model."""

import math

import pytest

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.observations import HONOURED, REFUSED
from pytest_servecheck.gate.checks import compare_check
from pytest_servecheck.gate.text import compare_text
from pytest_servecheck.report.gate_records import Recording
from pytest_servecheck.report.records import Result
from pytest_servecheck.report.text_log import Exchange, Step, save_exchanges

TIE = {"a": -0.7, "b": -0.701}


def chat(number, shift=0.0, token="a", **changes):
    steps = [Step(token=token, top={"a": -0.5 + shift, "b": -1.5 + shift})]
    fields = {"answer": token, "steps": steps, "prompt_tokens": 9, "was_repeated": True, **changes}
    return Exchange(origin=f"line {number}", request={"prompt": str(number)}, **fields)


def chats(*arguments, **changes):
    return [chat(number, *arguments, **changes) for number in range(30)]


def embedded(text, angle=0.0, length=1.0):
    vector = [length * math.cos(angle), length * math.sin(angle)]
    return Exchange(origin=text, request={"input": text}, embeddings=[vector], prompt_tokens=3)


def compared(folder, old, new, **settings):
    sides = [
        Recording(
            task="embeddings" if each[0].embeddings else "generation",
            outputs=save_exchanges(each, folder),
        )
        for each in (old, new)
    ]
    found = compare_text(*sides, (folder, folder), ModelSettings.model_validate(settings))
    faults = " ".join([*(text for texts in found.faults.values() for text in texts), found.cause])
    return faults.strip(), found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (chats(), chats(0.009)),
        (chats(noise=0.05), chats(0.14)),
        # A near tie went the other way.
        (
            chats(steps=[Step(token="a", top=TIE)]),
            chats(token="b", steps=[Step(token="b", top=TIE)]),
        ),
        ([embedded("fox"), embedded("é")], [embedded("fox", 0.01), embedded("é", 0.04)]),
    ],
)
def test_noise_is_let_through(tmp_path, old, new):
    faults, found = compared(tmp_path, old, new)

    assert (faults, found.obstacles) == ("", [])


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (chats(), chats(0.02), "RoPE"),
        (chats(noise=0.05), chats(0.16), "off by 0.160"),
        (chats(), chats(0.02, noise=0.5), "off by 0.020"),
        (chats(), [chat(0, 0.2), *chats()[1:]], "1 of 30 requests changed: line 0"),
        (chats(), chats(prompt_tokens=10), "a second BOS"),
        (chats(), [*chats()[:-1], chat(29, prompt_tokens=2)], "1 of 30"),
        (chats(), chats(prompt_tokens=None), "count of prompt tokens"),
        (chats(), chats(token="b"), "not the likeliest"),
        (chats(), chats(answer="a<|im_end|>"), "30 of 30"),
        (chats(), chats(steps=[]), "30 of 30"),
        (chats(), [chat(0, refusal="HTTP 400"), *chats()[1:]], "line 0"),
        (chats(steps=[]), chats(steps=[], answer="z"), "30 of 30 answers with no logprobs differ"),
        ([embedded("fox"), embedded("é")], [embedded("fox"), embedded("é", 0.05)], "tokenisation"),
        ([embedded("fox"), embedded("é")], [embedded("fox", 1), embedded("é", 1)], "pooling"),
        ([embedded("fox")], [embedded("fox", length=2)], "1 of 1"),
        ([embedded("fox")], chats(), "was a model for embeddings"),
    ],
)
def test_a_change_is_named(tmp_path, old, new, says):
    assert says in compared(tmp_path, old, new)[0]


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (chats(noise=0.2), chats(), "vary too much"),
        (chats(steps=[], is_steady=False), chats(steps=[]), "its texts vary"),
        (chats(), chats()[:-1], "not sent line 29"),
        (chats()[:-1], chats(), "never saw line 29"),
        (chats(refusal="HTTP 400"), chats(refusal="HTTP 400"), "No request was answered"),
    ],
)
def test_what_cannot_be_compared_is_not_safe(tmp_path, old, new, says):
    assert says in " ".join(compared(tmp_path, old, new)[1].obstacles)


def test_without_logprobs_the_verdict_says_what_it_rests_on(tmp_path):
    new = [*chats(steps=[], answer="z")[:10], *chats(steps=[])[10:]]

    faults, found = compared(tmp_path, chats(steps=[]), new)

    assert not faults
    assert any("With no logprobs" in each for each in found.lacks)


def test_the_users_limits_replace_ours(tmp_path):
    assert not compared(tmp_path, chats(), chats(0.1), compare={"absolute": 0.2})[0]
    assert not compared(tmp_path, [embedded("a")], [embedded("a", 0.1)], compare={"cosine": 0.99})[
        0
    ]


def test_a_private_model_shows_no_text(tmp_path):
    _, found = compared(tmp_path, chats(), chats(1, token="secret"), private=True)

    assert found.by_request.changed
    assert "secret" not in found.by_request.model_dump_json()
    assert "prompt" not in found.by_request.model_dump_json()


@pytest.mark.parametrize(("old", "new"), [(HONOURED, REFUSED), (REFUSED, HONOURED), (REFUSED,) * 2])
def test_a_parameter_that_is_now_refused_blocks(old, new):
    before, after = (
        Result(target="t", rule="generation.choices", case="", outcome="passed", seen=seen)
        for seen in (old, new)
    )

    assert compare_check(before, after, strict=False).blocks == (old == HONOURED)
