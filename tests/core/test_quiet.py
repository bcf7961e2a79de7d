"""Each Quiet stands for one worker."""

import threading
from concurrent.futures import wait

from pytest_servecheck.core.quiet import Quiet
from pytest_servecheck.core.waiting import in_background


def test_a_measurement_waits_for_all_other_work_and_holds_up_the_next(tmp_path):
    ours, theirs, late = (Quiet(tmp_path) for _ in range(3))
    ends = {name: threading.Event() for name in ("ours", "theirs", "measuring")}
    is_measuring = threading.Event()

    def measure():
        with ours.in_test():
            ours.in_background(ends["ours"].wait)
            with ours.measuring(), ours.measuring():
                is_measuring.set()
                ends["measuring"].wait()

    def begin_a_test():
        with late.in_test():
            return ends["measuring"].is_set()

    # This work outlasts the test that began it.
    with theirs.in_test():
        theirs.in_background(ends["theirs"].wait)
    measured = in_background(measure)
    for name in ("ours", "theirs"):
        assert not is_measuring.wait(0.2)
        ends[name].set()
    assert is_measuring.wait(30)
    began = in_background(begin_a_test)
    assert wait([began], 0.2).not_done
    ends["measuring"].set()

    assert (measured.result(30), began.result(30)) == (None, True)


def test_workers_that_all_measure_take_turns(tmp_path):
    inside, most = [], []

    def work():
        quiet = Quiet(tmp_path)
        for _ in range(3):
            with quiet.in_test(), quiet.measuring():
                inside.append(None)
                threading.Event().wait(0.01)
                most.append(len(inside))
                inside.pop()

    for each in [in_background(work) for _ in range(3)]:
        each.result(60)

    assert most == [1] * 9
