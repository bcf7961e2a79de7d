"""What a verdict says has changed, and what it makes of a side with hosted backends."""

import numpy as np
import pytest

from pytest_servecheck.core.masking import hide
from pytest_servecheck.core.settings import validate_settings
from pytest_servecheck.gate.steps import first_step_that_differs
from pytest_servecheck.harness.description import packages_in, server_settings
from pytest_servecheck.report.gate_records import StepTrace
from pytest_servecheck.report.verdict_text import verdict_sections
from pytest_servecheck.user_models.step_traces import distance, sketch
from tests.gate.recorded import answers, check, conclude, side

VALUES = np.arange(1, 9, dtype=np.float32)
PYTHON = {"python": "3.11.2", "numpy": "1.26.4"}
HOSTED = {
    "stack": {**PYTHON, "build": "w==1", "onnxruntime": "1.32.0", "backends": "onnxruntime python"},
    "packages": {"numpy": "1.26.4", "onnxruntime": "1.32.0"},
}
NATIVE = {
    "stack": {**PYTHON, "numpy": "2.1.0", "backends": "onnxruntime python pytorch"},
    "packages": {"numpy": "2.1.0"},
}


def verdict_of(folder, old, new, before=(), after=()):
    sides = side("a", folder, before, **old), side("b", folder, after, **new)
    return conclude(*sides)[0]


def text_of(verdict):
    sections = verdict_sections(verdict).items()
    return "\n".join("\n  ".join([f"{heading}:", *own.lines]) for heading, own in sections)


@pytest.mark.parametrize(
    ("old", "new", "title", "line"),
    [
        ({}, {}, "(no change found)", ""),
        ({}, {"version": "2.52.0"}, "(changed: server)", "triton 2.51.0 to triton 2.52.0"),
        ({"settings": {}}, {"settings": {"arguments": "-x"}}, "arguments)", "none to -x"),
        ({"settings": {"env.A": "1"}}, {"settings": {"env.A": "2"}}, "variables)", "variable A"),
        ({}, {"settings": {"arguments": "-x"}}, "(no change found)", ""),
        ({"stack": {"digest": "1"}}, {"stack": {"digest": "2"}}, "(changed: image)", "1 to 2"),
        ({"stack": {"image": "x"}}, {"stack": {"image": "y"}}, "(no change found)", "x to y"),
        (
            {"stack": PYTHON, "packages": {"numpy": "1.26.4", "tokenizers": "0.1", "six": "1"}},
            {"stack": PYTHON, "packages": {"numpy": "1.26.4", "tokenizers": "0.2"}},
            "(changed: packages)",
            "differ:\n  tokenizers: 0.1 to 0.2\n  six: 1, on the baseline only\nThis",
        ),
        (
            {"stack": {**PYTHON, "numpy": "1.0"}},
            {"stack": PYTHON, "packages": {"numpy": "1.26.4", "six": "1"}},
            "(changed: packages)",
            "differ:\n  numpy: 1.0 to 1.26.4\nThis",
        ),
        (
            {"model_files": {"m": {"1/a": "0", "b": "0"}, "same": {"c": "0"}}},
            {"model_files": {"m": {"1/a": "1", "b": "0"}, "same": {"c": "0"}}},
            "(changed: models)",
            "models:\n  m: '1/a'\nThis",
        ),
    ],
)
def test_the_title_says_what_changed(tmp_path, old, new, title, line):
    verdict = verdict_of(tmp_path, old, new)

    assert verdict.headline.endswith(title)
    assert line in text_of(verdict)


def test_a_model_that_is_new_is_a_change_of_the_models(tmp_path):
    verdict = verdict_of(tmp_path, {}, {}, after=[answers(tmp_path, VALUES)])

    assert (verdict.changed, verdict.model_changes) == (["models"], ["m: it is new"])


def test_packages_are_read_from_the_log_as_python_would_import_them():
    log = "servecheck packages: A_b==1 c==2+cpu\nI1 d==4\nservecheck packages: a.B==3\r\n"

    assert packages_in(log) == {"a-b": "1", "c": "2+cpu"}


def test_a_report_gets_no_value_of_a_variable_and_no_secret(tmp_path):
    table = {"env": {"PLAIN": "some-value"}, "arguments": ["--api-token=tok-4f9a8b7c6d"]}
    settings = validate_settings(table, tmp_path, "")
    hide(settings.secrets())

    kept = server_settings(settings)

    assert kept.keys() == {"arguments", "env.PLAIN"}
    assert "some-value" not in str(kept)
    assert "4f9a8b7c6d" not in str(kept)


@pytest.mark.parametrize("hosted", ["baseline", "candidate"])
def test_a_stand_in_is_named_and_nothing_of_it_is_said_to_be_removed(tmp_path, hosted):
    sides = [(HOSTED, [check(hosted=True)]), (NATIVE, [check()])]
    (old, before), (new, after) = sides if hosted == "baseline" else sides[::-1]

    verdict = verdict_of(tmp_path, old, new, before, after)

    text = text_of(verdict)
    assert verdict.safe, text
    assert f"the {hosted} ran servecheck's hosted stand-ins" in text
    assert f"{hosted}'s Python, which servecheck installed: onnxruntime 1.32.0." in text
    assert "hosted" in verdict.headline
    assert "none" not in text
    assert verdict.package_changes[0].startswith("numpy: ")


@pytest.mark.parametrize(
    ("old", "new", "safe"),
    [
        (check(hosted=True), check("known", "hang"), True),
        (check(hosted=True), check("unsupported"), True),
        (check("failed", "hang", hosted=True), check(), True),
        (check(hosted=True), check("failed", "hang"), False),
    ],
)
def test_the_server_neither_regresses_from_a_stand_in_nor_is_fixed(tmp_path, old, new, safe):
    sides = side("a", tmp_path, [old], **HOSTED), side("b", tmp_path, [new], **NATIVE)

    verdict, result = conclude(*sides)

    assert (verdict.safe, result.change, verdict.fixed) == (safe, "new", [])
    [said] = verdict.backend_differences if safe else verdict.blocking
    assert "hosted stand-in" in said.text


@pytest.mark.parametrize(
    ("old", "new", "facts"),
    [
        (check(), check("known", "hang"), NATIVE),
        (check(hosted=True), check("not-run"), HOSTED),
        (check(hosted=True), check("failed"), NATIVE),
    ],
)
def test_a_hosted_side_excuses_nothing_else(tmp_path, old, new, facts):
    verdict = verdict_of(tmp_path, HOSTED, facts, [old], [new])

    assert not verdict.safe


def test_a_candidate_with_nothing_in_a_stand_ins_place_blocks(tmp_path):
    verdict = verdict_of(tmp_path, HOSTED, {"stack": {**PYTHON, "backends": "python"}})

    [loss] = verdict.blocking
    assert (loss.case, "hosted stand-in" in loss.text) == ("onnxruntime", True)


def test_changed_answers_block_with_a_caveat(tmp_path):
    old = answers(tmp_path, VALUES).model_copy(update={"hosted": True})
    new = answers(tmp_path, VALUES + 1)

    verdict, result = conclude(
        side("a", tmp_path, [old], **HOSTED), side("b", tmp_path, [new], **NATIVE)
    )

    caveat = "The baseline ran it on a hosted stand-in"
    assert (verdict.safe, caveat in verdict.blocking[0].text) == (False, True)
    assert caveat in result.message
    assert "onnxruntime" not in result.message


@pytest.mark.parametrize("share", [1e-6, 1e-4, 1e-2])
@pytest.mark.parametrize("moved", [1, 5000])
def test_sketches_show_how_far_two_tensors_are_apart(share, moved):
    old = np.random.default_rng(0).normal(size=5000)
    step = np.zeros(5000)
    step[:moved] = np.random.default_rng(1).normal(size=moved)
    new = old + step * share * np.linalg.norm(old) / np.linalg.norm(step)

    assert share / 4 < distance(sketch(old), sketch(new)) < share * 4


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_no_number_differs_only_from_another(odd):
    def sketched(first, scale=1.0):
        return sketch(np.array([first, scale, 2.0]))

    assert distance(sketched(odd), sketched(0)) == 1
    assert distance(sketched(odd), sketched(odd, 1 + 1e-9)) < 1e-8


def trace(model, values, given="x", **fields):
    outputs = {"r": {"y": sketch(values)}}
    return StepTrace(model=model, inputs={"r": given}, outputs=outputs, **fields)


ROUNDED = np.nextafter(VALUES, np.float32(9))
OLD = [trace("a", VALUES), trace("b", VALUES)]
NOISY = [trace("a", VALUES, noise={"y": 0.1}), OLD[1]]


@pytest.mark.parametrize(
    ("old", "new", "files", "says"),
    [
        (OLD, [trace("a", -VALUES), trace("b", -VALUES, "z")], "", "differs is a, in y."),
        (OLD, [OLD[0], trace("b", -VALUES)], "a", "differs is b, in y."),
        (OLD, [trace("a", ROUNDED), trace("b", -VALUES, "z")], "", "b, in y. Before it, a"),
        (OLD, [trace("a", ROUNDED), trace("b", -VALUES, "z")], "a", "a, in y, and its files"),
        (NOISY, [trace("a", VALUES * 1.1), trace("b", -VALUES, "z")], "", "differs is b, in y."),
        (OLD, [OLD[0], trace("b", -VALUES, "z")], "", "b: the ensemble hands it other inputs"),
        (OLD, [OLD[0], trace("c", VALUES)], "", "c, which the baseline does not have"),
        (OLD, OLD, "b", "No step differs in the 1 request"),
        ([], OLD, "b", "not followed on both sides. The first step whose files changed is b"),
    ],
)
def test_the_first_step_that_differs(old, new, files, says):
    step, sentence = first_step_that_differs(old, new, {*files})

    assert says in sentence
    assert sentence.startswith(f"The first step that differs is {step}") == bool(step)
