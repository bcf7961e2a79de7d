"""The search itself. `test_live_gate.py` runs it on real releases."""

import math

import numpy as np
import pytest

from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.gate.bisection import bisect
from pytest_servecheck.gate.probing import releases_between
from pytest_servecheck.report.records import Report
from tests.gate.recorded import answers, check, conclude, side

RESULTS = {"g": check(), "b": check("known", "hang"), "n": check("not-run"), "x": check("failed")}


def search(history, results=RESULTS, folder=None):
    """`history` has a letter for each release: good, bad, not-run, or x for one that is dead."""
    probed = []

    def probe(release, rules):
        letter = history[int(release)]
        probed.append(release)
        version = None if letter == "x" else "2.51.0"
        sides = (
            side("0", folder, [results["g"]]),
            side(release, folder, [results[letter]], version=version),
        )
        verdict, result = conclude(*sides)
        # The good end runs alone, in no gate.
        result = results[letter] if release == "0" else result
        fields = {"servecheck": "", "created": "", "passed": False, "problems": [], "targets": []}
        return Report(**fields, results=[result], verdicts=[verdict])

    return bisect([str(number) for number in range(len(history))], probe, print), probed


@pytest.mark.parametrize("first_bad", [1, 2, 17, 38, 39])
def test_the_first_bad_release_is_found_in_a_logarithm_of_starts(first_bad):
    culprit, probed = search("g" * first_bad + "b" * (40 - first_bad))

    assert (culprit.last_good, culprit.first_bad) == (str(first_bad - 1), str(first_bad))
    assert len(probed) <= 2 + math.ceil(math.log2(39))


@pytest.mark.parametrize(
    ("history", "found"),
    [("gggxgbb", ("4", "5", [])), ("ggxxbbb", ("1", "4", ["2", "3"])), ("gggngbb", ("4", "5", []))],
)
def test_a_release_that_cannot_be_judged_is_stepped_over(history, found):
    culprit, _ = search(history)

    assert (culprit.last_good, culprit.first_bad, culprit.skipped) == found


def test_lost_coverage_can_be_bisected_too():
    assert search("ggnnn")[0].first_bad == "2"


def test_a_model_that_no_release_can_compare_blames_none(tmp_path):
    noisy = answers(tmp_path, np.ones(3), noise={"y": 0.5})

    with pytest.raises(SetupError, match="no worse than on the good one"):
        search("ggbb", {"g": noisy, "b": noisy}, tmp_path)


def test_a_release_where_the_model_is_silent_says_nothing_of_its_device(tmp_path):
    good, bad = (answers(tmp_path, np.ones(3), device=each) for each in ("gpu", "cpu"))
    silent = check("not-run", rule="model.outputs", case="m", model="m")

    culprit, _ = search("gbnbb", {"g": good, "b": bad, "n": silent}, tmp_path)

    assert (culprit.last_good, culprit.first_bad) == ("0", "1")


def test_both_ends_are_confirmed():
    assert search("gbg")[0] is None
    for history, says in (("bbb", "0 is not good"), ("ggx", "bad end cannot be confirmed")):
        with pytest.raises(SetupError, match=says):
            search(history)


@pytest.mark.parametrize(
    ("good", "bad", "says"),
    [
        ("triton:24.01", "triton+local:2.51", "run the same way"),
        ("triton+image:a", "triton+image:b", "no releases between"),
        ("triton:24.10", "triton:2.51", "the same release"),
        ("triton:24.10", "triton:24.01", "runs backwards"),
    ],
)
def test_ends_with_no_releases_between_are_refused(good, bad, says):
    with pytest.raises(BadInput, match=says):
        releases_between(good, bad)
