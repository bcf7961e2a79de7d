import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.plan import make_plan
from tests.running import write_files

_NAMED = """
targets.old = { spec = "triton+local:2.41", request-timeout = 3 }
targets.new = { spec = "triton+local:2.51" }
"""


def plan_of(folder, text="", **given):
    write_files(folder, {"pyproject.toml": f"[tool.servecheck]\n{text}"})
    return make_plan(given, folder)


def specs(plan):
    return [target.spec for target in plan.targets]


def test_the_default_is_the_newest_local_release(tmp_path):
    assert specs(make_plan({}, tmp_path)) == ["triton+local:2.51"]


def test_the_command_line_wins_key_by_key(tmp_path):
    stored = 'target = "triton:24.10"\ngpu = "require"\nstrict = true'

    plan = plan_of(tmp_path, stored, target=["triton:25.02"], gpu="off")

    assert (specs(plan), plan.settings.gpu, plan.settings.strict) == (["triton:25.02"], "off", True)
    assert plan.command(plan.targets[0])[3:] == ["--servecheck-gpu=off"]


def test_a_typed_selection_replaces_the_stored_one_whole(tmp_path):
    plan = plan_of(tmp_path, 'only = "tensors"', rule=["loading.unload"])

    assert (plan.settings.only, plan.settings.rule) == ((), ("loading.unload",))


def test_named_targets_all_run_unless_some_are_chosen(tmp_path):
    assert specs(plan_of(tmp_path, _NAMED)) == ["old", "new"]

    [old] = plan_of(tmp_path, _NAMED, target=["old"]).targets

    assert (old.runs, old.settings.request_timeout) == ("triton+local:2.41", 3)


def test_a_range_is_spelt_out_and_each_target_runs_once(tmp_path):
    plan = plan_of(tmp_path, target=["triton+local:2.46..2.51", "triton+local:2.49"])

    assert specs(plan) == ["triton+local:2.46", "triton+local:2.49", "triton+local:2.51"]


def test_a_typed_path_starts_at_the_working_folder(tmp_path):
    write_files(tmp_path, {"pyproject.toml": '[tool.servecheck]\nreport = "a"', "sub/x": ""})

    assert make_plan({}, tmp_path / "sub").settings.report == tmp_path / "a"
    assert make_plan({"report": "a"}, tmp_path / "sub").settings.report == tmp_path / "sub/a"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "'' is not a target. Write SERVER[+HOW]:WHAT"),
        ("triton", "'triton' is not a target"),
        ("nvcr.io/nvidia/tritonserver:24.10-py3", "triton+image:NAME for an image"),
        ("http://127.0.0.1:8000", "triton+url:URL for a running server"),
        ("trition:24.10", "Did you mean 'triton'?"),
        ("triton+locl:2.51", "Did you mean 'local'?"),
        ("triton:24.1", "'24.1' is no Triton release"),
        ("triton:latest", "'latest' is no Triton release"),
        ("triton+local:2.50", "Choose from 2.36, 2.39, 2.41, 2.43, 2.46, 2.49, 2.51"),
        ("triton+local:2.51..2.36", "Write 2.36..2.51"),
        ("triton+local:./absent", "absent is not a file"),
    ],
)
def test_a_mistyped_target_is_named_with_the_way_out(tmp_path, spec, message):
    with pytest.raises(BadInput) as raised:
        plan_of(tmp_path, target=[spec])

    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        (_NAMED, {"target": ["nwe"]}, "No target is named 'nwe'"),
        ("", {"only": ["tensor"]}, "'tensor' is not an area. Did you mean 'tensors'?"),
        ("", {"frameworks": ["jax"]}, "The command line: frameworks: Input should be 'onnx'"),
        ('env.A = "${SERVECHECK_UNSET}"', {}, "uses ${SERVECHECK_UNSET}, which is not set"),
        ('targets.a.spec = "triton+local:2.36..2.51"', {}, "a name stands for one server"),
    ],
)
def test_other_mistakes_are_found_before_anything_starts(tmp_path, text, given, message):
    with pytest.raises(BadInput) as raised:
        plan_of(tmp_path, text, **given)

    assert message in str(raised.value)
