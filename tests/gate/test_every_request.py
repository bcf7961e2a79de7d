"""How a gate judges the samples beyond the few that were repeated."""

import numpy as np
import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.report.tensor_store import copy_files
from tests.gate.recorded import answers_to_each, judge, with_traffic

TRUE = np.random.default_rng(0).normal(size=(200, 1, 64)).astype(np.float32)


def recorded(folder, answers, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)

    def drawn(values):
        return values + rng.normal(0, noise, values.shape).astype("f") if noise else values

    few = [[drawn(values) for _ in range(16)] for values in answers[:4]]
    result = answers_to_each(folder, few, samples={f"sample {n}": n for n in range(4)})
    return with_traffic(result, folder, list(map(drawn, answers)))


def changed(by_line):
    return [by_line.get(n, values) for n, values in enumerate(TRUE)]


@pytest.mark.parametrize(
    ("answer", "says"),
    [
        (TRUE[150] * np.float32(1.02), "cosine 1.000000, and values differ"),
        (-TRUE[150], "cosine -1.000000"),
        (TRUE[150] * np.float32("nan"), "NaN or infinity on one side"),
        (TRUE[150][:, :3], "it was FP32 [1, 64], and is FP32 [1, 3]"),
        (TRUE[150].astype(np.float64), "and is FP64"),
        ("HTTP 500", "answered, and now HTTP 500"),
    ],
)
def test_any_change_of_one_request_blocks(tmp_path, answer, says):
    old, new = recorded(tmp_path, TRUE), recorded(tmp_path, changed({150: answer}))

    verdict, result = judge(tmp_path, old, new)

    assert not verdict.safe
    assert [each.origin for each in result.by_request.worst] == ["line 150"]
    assert says in result.by_request.worst[0].difference


def test_rounding_and_a_refusal_on_both_sides_are_safe(tmp_path):
    old = changed({9: "HTTP 400"})
    new = [y if isinstance(y, str) else np.nextafter(y, np.float32(9)) for y in old]

    verdict, result = judge(tmp_path, recorded(tmp_path, old), recorded(tmp_path, new))

    assert verdict.safe
    assert (result.by_request.compared, result.by_request.changed) == (200, 0)
    assert any("both sides refuse" in line for line in verdict.holds_for)


def test_the_worst_requests_come_first(tmp_path):
    new = changed({n: TRUE[n] + np.float32(n / 1000) for n in range(100, 120)})

    _, result = judge(tmp_path, recorded(tmp_path, TRUE), recorded(tmp_path, new))

    sizes = {f"line {n}": n / np.linalg.norm(TRUE[n]) for n in range(100, 120)}
    assert result.by_request.changed == 20
    assert len(result.by_request.worst) == 5
    assert result.by_request.worst[0].origin == max(sizes, key=sizes.get)
    assert result.drift[0].drifted
    assert result.drift[0].top_class_changed is None


@pytest.mark.parametrize(("new", "count"), [(TRUE, 0), (changed({150: TRUE[150] + 0.1}), 1)])
def test_noise_is_no_change_and_hides_no_larger_one(tmp_path, new, count):
    old, new = recorded(tmp_path, TRUE, 2e-3), recorded(tmp_path, new, 2e-3, seed=1)

    verdict, result = judge(tmp_path, old, new)

    assert (verdict.safe, result.by_request.changed) == (not count, count)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [(199, 200, "never saw line 199"), (200, 150, "not sent line 150 and 49 more")],
)
def test_a_request_that_one_side_lacks_is_never_safe(tmp_path, old, new, says):
    verdict, _ = judge(tmp_path, recorded(tmp_path, TRUE[:old]), recorded(tmp_path, TRUE[:new]))

    assert says in verdict.blocking[0].text


def test_a_baseline_with_its_samples_among_the_saved_requests_still_gates(tmp_path):
    names = {f"sample 1, line {n}": n for n in range(50)}
    old = answers_to_each(tmp_path, [[y] for y in TRUE[:50]], samples=names)

    for answers, is_safe in ((TRUE[:50], True), (changed({40: -TRUE[40]})[:50], False)):
        new = answers_to_each(tmp_path, [[y] for y in answers], samples={"sample 1, line 0": 0})
        verdict, result = judge(tmp_path, old, with_traffic(new, tmp_path, answers))

        assert (verdict.safe, result.by_request.compared) == (is_safe, 50)


def test_a_rare_answer_among_the_samples_shows_that_the_model_is_reached(tmp_path):
    classes = [np.int64([[n == 150]]) for n in range(200)]

    verdict, _ = judge(tmp_path, recorded(tmp_path, classes), recorded(tmp_path, classes))

    assert verdict.safe


def test_a_damaged_file_of_answers_is_refused(tmp_path):
    name = recorded(tmp_path, TRUE).recording.traffic
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-1])

    with pytest.raises(BadInput, match="cut off or changed"):
        copy_files([name], tmp_path, tmp_path / "copy")
