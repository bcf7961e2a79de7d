from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.outcome import CheckFailed, NotRun
from pytest_servecheck.core.tensors import as_tensor, to_raw
from pytest_servecheck.harness.saved_tensors import load_tensors, save_tensors
from pytest_servecheck.harness.search import Search
from pytest_servecheck.protocols.messages import NoReply

NUMBERS = strategies.integers(0, 10**6).map(lambda number: {"x": np.int64([number])})


@pytest.fixture
def search(check, tmp_path):
    """Runs `trial(number)`, where the symptom "listed" is a known defect."""

    def run(trial, replay=None, **options):
        def is_known(failure):
            return failure.symptom == "listed"

        searcher = Search(check, is_known, tmp_path / "inputs", tmp_path / "scratch", replay)
        searcher(NUMBERS, lambda inputs: trial(inputs["x"].item()), **options)

    return run


def saved_number(check):
    [option] = check.repeat_options
    return load_tensors(Path(option.removeprefix("--servecheck-replay=")))["x"].item()


def fail_from_1000(number):
    if number >= 1000:
        raise CheckFailed("wrong values", f"{number} is wrong.")


def test_draws_are_the_same_each_time(search, check):
    first, second = [], []

    search(first.append, count=20)
    search(second.append, count=20)

    assert first == second
    assert len(set(first)) == 20
    assert check.repeat_options == []


def test_a_failure_is_shrunk_and_saved(search, check):
    with pytest.raises(CheckFailed, match=r"^1000 is wrong"):
        search(fail_from_1000)

    assert saved_number(check) == 1000


def test_a_replay_tries_the_saved_input_alone(search):
    tried = []

    search(tried.append, replay={"x": np.int64([42])}, examples=[{"x": np.int64([1])}])

    assert tried == [42]


def test_a_known_symptom_is_counted_and_hides_no_other(search):
    def only_known(number):
        raise CheckFailed("listed", "As listed.")

    def known_first(number):
        fail_from_1000(number)
        only_known(number)

    with pytest.raises(CheckFailed, match="11 of the inputs failed in a known way"):
        search(only_known, count=10, examples=[{"x": np.int64([1])}])
    with pytest.raises(CheckFailed, match=r"^1000 is wrong"):
        search(known_first, examples=[{"x": np.int64([1])}])


@pytest.mark.parametrize("error", [CheckFailed("wrong values", "Once."), KeyError("Once.")])
def test_what_goes_wrong_only_once_is_no_pass(search, error):
    errors = [error]

    def trial(number):
        if errors:
            raise errors.pop()

    with pytest.raises(Exception) as raised:  # noqa: PT011
        search(trial)

    assert error in getattr(raised.value, "exceptions", [raised.value])


def test_a_hung_server_is_asked_only_once(search, check):
    tried = []

    def trial(number):
        tried.append(number)
        raise NoReply("hang", "No reply.")

    with pytest.raises(NoReply):
        search(trial)

    assert tried == [saved_number(check)]


def test_a_trial_that_cannot_run_is_no_pass(search):
    def trial(number):
        raise NotRun("No GPU.")

    with pytest.raises(NotRun):
        search(trial)


def test_saved_tensors_are_exact_to_the_bit(tmp_path):
    tensors = {
        "é": np.uint32([0x7FC00123, 0x80000000]).view(np.float32),
        "text": as_tensor([[b"\xff\0", b""]]),
        "empty": np.empty((3, 0), np.float16),
        "scalar": np.array(True),
    }

    save_tensors(tensors, tmp_path / "saved.json")

    def bits(arrays):
        return {name: (each.dtype, each.shape, to_raw(each)) for name, each in arrays.items()}

    assert bits(load_tensors(tmp_path / "saved.json")) == bits(tensors)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: No such file"),
        ('{"schema": 1, "tens', "is not a saved input, or is cut off"),
        ('{"schema": 1, "results": []}', "is not a saved input"),
        ('{"schema": 2}', "from a newer servecheck"),
    ],
)
def test_a_file_that_cannot_be_replayed_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "saved.json").write_text(content)

    with pytest.raises(BadInput, match=message):
        load_tensors(tmp_path / "saved.json")
