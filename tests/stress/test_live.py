"""Models under load on a real Triton."""

import pytest

from tests.launchers.places import CONTAINER, project_in
from tests.running import write_files
from tests.user_models.writing import (
    assert_fails_once,
    check_models,
    ensemble,
    model,
    outcomes_of,
    write_project,
)

pytestmark = pytest.mark.slow

RULES = [f"--servecheck-rule=model.{each}" for each in ("stress", "limits", "leak")]
DOUBLE = '\nreturn {"y": 2 * x}'
KEEP = 'self.kept.append(bytearray(b"x" * 600_000))'
MODELS = {
    "batched": model(f"time.sleep(0.002){DOUBLE}", more="dynamic_batching {}"),
    "chain": ensemble("batched", "batched"),
    "rare": model('return {"y": 2 * x + (self.calls % 150 == 0)}'),
    "leaky": model(KEEP + DOUBLE, at_load="self.kept = []"),
    "ring": model(f"{KEEP}\ndel self.kept[:-150]{DOUBLE}", at_load="self.kept = []"),
    "shedding": model(
        f"time.sleep(0.02){DOUBLE}",
        batch=1,
        more="dynamic_batching { default_queue_policy { max_queue_size: 2 } }",
    ),
    "arriving": model(f"time.sleep(0.02){DOUBLE}"),
}
SETTINGS = """
[tool.servecheck.models]
batched.stress.max-p50 = "20s"
rare = { samples = "log.jsonl", stress.max-p99 = "20s" }
shedding.stress.max-p50 = "20s"
arriving.stress = { rate = 100, max-p95 = "100ms" }
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    log = "".join(f'{{"x": [{n}, 1, 2, 3]}}\n' for n in range(20))
    folder = write_project(tmp_path_factory.mktemp("load"), MODELS, SETTINGS, {"log.jsonl": log})
    return check_models(folder, *RULES, "--servecheck-stress=1")


def test_a_sound_model_passes_with_its_figures(run):
    seen = run.result("model.stress:batched")["stress"]

    assert set(outcomes_of(run, "batched").values()) == {"passed"}, run
    assert seen["checked"] == seen["requests"] >= 16
    assert 0.002 < seen["p50"] <= seen["p95"] <= seen["p99"]
    assert 0 < seen["queue_seconds"] < seen["latencies"][-1]
    assert max(map(int, seen["batch_sizes"]["batched"])) > 1


def test_an_ensemble_has_the_batches_of_its_steps(run):
    assert "batched" in run.result("model.stress:chain")["stress"]["batch_sizes"]


def test_one_wrong_answer_in_150_is_found_with_its_sample(run):
    result = run.result("model.stress:rare")

    assert result["symptom"] == "wrong values"
    assert "log.jsonl, line" in result["message"]
    assert run.result("model.limits:rare")["outcome"] == "failed"


def test_a_leak_fails_with_no_baseline_and_a_cache_that_fills_does_not(run):
    [trace] = assert_fails_once(run, "leaky", "leak")["memory"]

    assert trace["leak"] == pytest.approx(600_000, rel=0.1)
    assert outcomes_of(run, "ring")["leak"] == "passed", run


def test_turning_requests_away_is_no_fault_and_meets_no_limit(run):
    assert_fails_once(run, "shedding", "limits", "got an error")
    assert "turned away" in run.result("model.stress:shedding")["warnings"][0]


def test_a_rate_that_it_cannot_keep_up_with_misses_the_limit(run):
    assert_fails_once(run, "arriving", "limits", "100 requests/s", "p95 is")


@pytest.mark.docker
@pytest.mark.matrix
def test_a_container_shows_a_leaks_size_and_none_of_our_own(tmp_path):
    write_project(
        tmp_path, {"leaky": MODELS["leaky"], "sound": model(f"time.sleep(0.002){DOUBLE}")}
    )
    options = (f"--servecheck-target={CONTAINER}", "--servecheck-stress=2")

    run = check_models(project_in(tmp_path), "--servecheck-rule=model.leak", *options)

    [leaky], [sound] = (run.result(f"model.leak:{name}")["memory"] for name in ("leaky", "sound"))
    assert leaky["leak"] == pytest.approx(600_000, rel=0.03)
    assert sound["points"][-1][1] - sound["points"][2][1] < 300_000, run


@pytest.mark.parametrize("side_by_side", ["true", pytest.param("false", marks=pytest.mark.matrix)])
def test_a_loss_of_capacity_blocks_by_default(tmp_path, side_by_side):
    def with_instances(count):
        return model(f"time.sleep(0.01){DOUBLE}", more=f"instance_group {{ count: {count} }}")

    settings = f"stress = {{ callers = 4, side-by-side = {side_by_side}, decide-within = 300 }}\n"
    write_project(tmp_path, {"m": with_instances(1)}, settings)
    write_files(tmp_path / "old/m", with_instances(3))
    rules = ("--servecheck-rule=model.outputs", "--servecheck-rule=model.speed")

    run = check_models(
        tmp_path, *rules, "--servecheck-baseline-models=old", "--servecheck-stress=1"
    )

    assert [each["rule"] for each in run.report["verdicts"][0]["blocking"]] == ["model.speed"], run
    speed = run.result("model.speed", "triton+local:2.51")["speed"]
    assert speed["side_by_side"] == (side_by_side == "true")
    assert any(each["low"] > 1.5 for each in speed["ratios"] if each["figure"] != "alone")
