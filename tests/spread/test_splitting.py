import random
import socket
from collections import Counter
from contextlib import closing

import pytest

from pytest_servecheck.core.errors import BadInput, SetupError
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.launchers.run_folder import RunFolder
from pytest_servecheck.plugin import worker
from pytest_servecheck.plugin.identity import identity_of
from pytest_servecheck.plugin.link import Link
from pytest_servecheck.plugin.manifest import Entry
from pytest_servecheck.plugin.sharding import parse_shard
from pytest_servecheck.plugin.splitting import shard_numbers, worker_groups
from pytest_servecheck.plugin.state import Run
from pytest_servecheck.report.shard_records import differing_parts
from tests.running import write_files
from tests.user_models.writing import model, write_project

GATE = {"baseline": "triton+local:2.49", "target": ["triton+local:2.51"]}
THREE = {"target": ["triton+local:2.46..2.51"]}
CALLS = {"m00": ("m07",), "m07": ("m21",)}


def collected(plan, models=30):
    tests = {}
    for spec in (target.spec for target in plan.targets):
        for area in ("protocol", "tensors", "batching"):
            tests |= {
                f"{spec} {area}{n}": Entry(spec, f"{area}.r{n // 4}", str(n)) for n in range(20)
            }
        for name in (f"m{n:02}" for n in range(models)):
            for rule in (f"model.r{n}" for n in range(20)):
                tests[f"{spec} {rule} {name}"] = Entry(
                    spec, rule, name, name, True, CALLS.get(name, ())
                )
        tests |= {f"{spec} together": Entry(spec, "model.together")} if models else {}
        tests |= {f"test_{n % 2}.py::test_{n}[{spec}]": Entry(spec) for n in range(4)}
    return tests


@pytest.mark.parametrize("given", [GATE, THREE, {}], ids=["gate", "three", "one"])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_shards_are_even_whatever_the_order_of_the_tests(tmp_path, given, count):
    plan = make_plan(given, tmp_path)
    tests = collected(plan)

    numbers = shard_numbers(tests, plan, count)

    shuffled = dict(random.Random(0).sample(list(tests.items()), len(tests)))
    assert numbers == shard_numbers(shuffled, plan, count)
    loads = Counter(numbers.values())
    loads.update(n for nodeid, n in numbers.items() if "together" in nodeid for _ in range(240))
    assert sorted(loads) == list(range(1, count + 1))
    assert max(loads.values()) < 1.1 * min(loads.values())


def test_both_sides_of_a_check_and_models_that_call_each_other_stay_together(tmp_path):
    plan = make_plan(GATE, tmp_path)
    tests = collected(plan)
    groups = worker_groups(tests, plan, 4, 4)
    by_worker = {nodeid: n for n, group in enumerate(groups) for nodeid in group.tests}

    for places in (by_worker, shard_numbers(tests, plan, 4)):
        found = {(e.model or e.rule, places[nodeid]) for nodeid, e in tests.items() if e.rule}
        assert (places.keys(), len(found)) == (tests.keys(), len(dict(found)))
        assert len({dict(found)[name] for name in ("m00", "m07", "m21")}) == 1
    assert [group.tests for group in groups] == [
        [nodeid for nodeid in tests if by_worker[nodeid] == n] for n in range(4)
    ]


@pytest.mark.parametrize(
    ("given", "models", "workers", "hosts", "groups", "with_models"),
    [
        ({}, 30, 4, 4, 4, 4),
        ({}, 30, 4, 1, 4, 1),
        (GATE, 30, 4, 2, 2, 2),
        (THREE, 0, 2, 2, 3, 0),
        (THREE, 30, 2, 2, 6, 6),
        ({"target": ["triton+url:http://localhost:1"]}, 30, 4, 4, 1, 0),
        ({**GATE, "baseline": "triton+url:http://localhost:1"}, 30, 4, 4, 1, 0),
    ],
)
def test_the_number_of_groups(tmp_path, given, models, workers, hosts, groups, with_models):
    plan = make_plan(given, tmp_path)

    found = worker_groups(collected(plan, models), plan, workers, hosts)

    assert (len(found), sum(each.has_models for each in found)) == (groups, with_models)


@pytest.mark.parametrize(("text", "number"), [("1/3", 1), ("3/3", 3), ("0+1/3", 1), ("2+1/3", 3)])
def test_a_shard_counts_from_one(text, number):
    assert parse_shard(text) == (number, 3)


@pytest.mark.parametrize("text", ["0/3", "4/3", "3+1/3", "1/0", "", "/3", "+1/3", "$(INDEX)+1/3"])
def test_a_shard_that_does_not_exist_is_refused(text):
    with pytest.raises(BadInput):
        parse_shard(text)


@pytest.mark.parametrize(
    ("gpus", "settings", "group", "hosts"),
    [
        (0, "", "", 4),
        (2, "", "", 2),
        (2, 'gpu = "off"', "", 4),
        (2, 'gpus = ["0", "1"]', "", 1),
        (2, "", "instance_group { kind: KIND_GPU gpus: [1] }", 1),
    ],
)
def test_no_two_workers_serve_models_on_one_gpu(
    tmp_path, monkeypatch, gpus, settings, group, hosts
):
    monkeypatch.setattr(worker, "usable_host_gpus", lambda: list(map(str, range(gpus))))
    write_project(tmp_path, {"m": model(more=group)}, f'models = "models"\n{settings}')
    plan = make_plan({}, tmp_path)

    assert sum(worker.has_room(plan.targets[0], plan, seat) for seat in range(4)) == hosts


def test_workers_of_a_machine_share_a_folder_that_the_last_one_tidies(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(RunFolder.create()) as own:
        beside, _ = RunFolder.join(own.path, socket.gethostname())
        (first, zero), (second, one) = (RunFolder.join(own.path, "elsewhere") for _ in range(2))
        scratch = first.workspace("a").scratch
        first.leave()
        third, again = RunFolder.join(own.path, "elsewhere")
        second.leave()

        assert own.path == beside.path != first.path == second.path
        assert (zero, one, again, scratch.exists()) == (0, 1, 0, True)
        third.leave()
        beside.leave()
        assert (scratch.exists(), third.is_live(), own.is_live()) == (False, False, True)


class Loop:
    """A channel whose other end is itself."""

    largest = 0

    def setcallback(self, callback, endmarker):
        self.take = callback

    def send(self, message):
        self.largest = max(self.largest, len(message[3]))
        self.take(message)


@pytest.mark.parametrize("size", [0, 2**20, 3 * 2**20 + 5])
def test_a_file_goes_in_pieces(tmp_path, size):
    content, channel = random.Random(0).randbytes(size), Loop()
    link = Link(channel)
    link.listen({"there": tmp_path / "there"})

    link.send_file(write_files(tmp_path, {"file": content}) / "file", "there")

    assert {each.name: each.read_bytes() for each in (tmp_path / "there").iterdir()} == {
        "file": content
    }
    assert channel.largest <= 2**20


def test_a_file_that_cannot_be_kept_is_not_passed_over(tmp_path):
    link, file = Link(Loop()), write_files(tmp_path, {"file": "x"}) / "file"
    link.listen({"there": file / "below"})

    link.send_file(file, "there")

    with pytest.raises(SetupError, match="cannot be written"):
        link.require_whole()


@pytest.mark.parametrize(
    ("files", "given", "differs"),
    [
        ({"models/m/.DS_Store": "x", "models/m/1/__pycache__/a.pyc": "x"}, {"lanes": 0}, ""),
        ({"models/m/1/weights": "b"}, {}, "models"),
        ({"rows.json": "[2]"}, {}, "samples"),
        ({"truth.py": "b"}, {}, "samples"),
        ({}, {"strict": True}, "settings"),
        ({}, {"target": ["triton+local:2.49"]}, "targets"),
    ],
)
def test_two_checkouts_are_one_run_unless_what_counts_differs(tmp_path, files, given, differs):
    settings = 'model-repository = "models"\n[tool.servecheck.models.m]\nsamples = "rows.json"\n'
    settings += 'reference = "truth.py:f"\n'
    usual = {"models/m/1/weights": "a", "rows.json": "[1]", "truth.py": "a"}

    def identity(name, files, given):
        home = write_project(tmp_path / name, {"m": model()}, settings, {**usual, **files})
        with closing(RunFolder.create(parent=tmp_path)) as folder:
            return identity_of(Run(make_plan({**given, "report": name}, home), folder, None), home)

    assert differing_parts(identity("one", {}, {}), identity("other", files, given)) == differs
