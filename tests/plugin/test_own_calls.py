"""Users' own tests of ensembles, streams, sequences and loads, on real servers."""

from xml.etree import ElementTree

import pytest

from tests.running import run_servecheck, write_files
from tests.servers.packaged.repositories import MLSERVER, settings
from tests.user_models.writing import QUICK, calling, ensemble, model

pytestmark = pytest.mark.slow

DOUBLE = '\nreturn {"y": 2 * x}'
STREAM = """
for request in requests:
    sender, x = request.get_response_sender(), tensors_of(request)["x"]
    sender.send(response({"y": x + request.flags()}))
    if x.min() < 0:
        error = pb_utils.TritonError("no negatives")
        sender.send(pb_utils.InferenceResponse([], error))
    sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""
DECOUPLED = "model_transaction_policy { decoupled: true }\n"
# An open sequence would hold the only slot for a minute.
ONE_SLOT = "sequence_batching { max_sequence_idle_microseconds: 60000000 }"
TEXT_IDS = """sequence_batching { control_input {
  name: "id" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING } } }"""
MODELS = {
    "mine/outer": ensemble("inner", "shared", "far"),
    "mine/inner": ensemble("double", "caller"),
    "mine/caller": calling('"double"'),
    "mine/double": model(),
    "models/shared": model('return {"y": x + 100}'),
    "models/double": model('return {"y": 0 * x}'),
    "further/far": model('return {"y": -x}'),
    "stand-ins/double": model('return {"y": 3 * x}'),
    "mine/lame": ensemble("broken"),
    "mine/broken": model(at_load="import absent_package"),
    "mine/picky": model(f"{{}}['key'] if x.min() < 0 else 0{DOUBLE}"),
    "mine/talk": model(execute=STREAM, batch=1, more=DECOUPLED + ONE_SLOT),
    "mine/named": model(more=TEXT_IDS),
    "mine/leaky": model(f"self.kept.append(b'x' * int(x.max())){DOUBLE}", at_load="self.kept = []"),
    "mine/shedding": model(
        f"time.sleep(0.02){DOUBLE}",
        batch=1,
        more="dynamic_batching { default_queue_policy { max_queue_size: 1 } }",
    ),
}
TESTS = """
import shutil

import numpy as np
import pytest

def x(value=1):
    return {"x": np.full((1, 4), value, np.float32)}

@pytest.fixture
def server(servecheck_server):
    return servecheck_server

def test_steps_come_from_every_place(server):
    assert (server.infer(server.load("mine/outer"), x())["y"] == -105).all()

def test_a_stand_in_stays(server):
    server.load("stand-ins/double")
    assert (server.infer(server.load("mine/inner"), x())["y"] == 10).all()

def test_the_next_test_gets_the_real_step(server):
    assert (server.infer(server.load("mine/inner"), x())["y"] == 5).all()
    server.unload("double")
    assert (server.infer(server.load("mine/inner"), x())["y"] == 5).all()

def test_a_sequence_has_its_flags_and_frees_its_slot(server):
    talk = server.load("mine/talk")
    with server.sequence(talk) as left_open:
        left_open.stream(x())
    with server.sequence(talk) as own:
        seen = [own.stream(x(0), last=n == 2, timeout_s=20) for n in range(3)]
    assert [[reply["y"].max() for reply in each] for each in seen] == [[1], [0], [2]]

def test_an_id_has_the_models_type(server):
    assert type(server.sequence(server.load("mine/named")).id) is str

def test_a_load_has_its_figures(server):
    name, sent = server.load("mine/shedding"), []
    def send(number):
        sent.append(number)
        server.infer(name, x())
    load = server.stress(send, callers=1, seconds=0, requests=5)
    assert (load.requests, load.errors, sent) == (5, 0, list(range(6)))
    assert 0.02 <= load.percentile(0) <= load.p50 <= load.p95 <= load.p99 <= load.percentile(100)
    assert load.throughput == 5 / load.seconds <= 50
    assert server.stress(send, seconds=0.1, max_errors=0.9999).errors > 0

def test_a_leak_is_measured(server, monkeypatch):
    monkeypatch.setattr("pytest_servecheck.stress.leaks._FOLLOW_S", 0)
    monkeypatch.setattr("pytest_servecheck.harness.own_stress._TELLING_REQUESTS", 200)
    name = server.load("mine/leaky")
    load = server.stress(lambda _: server.infer(name, x(200_000)), seconds=0)
    assert load.memory_growth() == pytest.approx(200_000, rel=0.2)

def test_no_sequence_model(server):
    server.sequence(server.load("mine/double"))

def test_async_function(server):
    async def send(_): ...
    server.stress(send)

def test_own_assertion(server):
    def send(number):
        assert number != 20
    server.stress(send, seconds=0)

def test_runaway(server):
    name = server.load("mine/leaky")
    server.stress(lambda _: server.infer(name, x(1_000_000)), seconds=2, requests=1500)

def test_full_queue(server):
    name = server.load("mine/shedding")
    server.stress(lambda _: server.infer(name, x()), seconds=0.1)

def test_error_in_a_stream(server):
    with server.sequence(server.load("mine/talk")) as own:
        own.stream(x(-1))

def test_error_under_load(server):
    name = server.load("mine/picky")
    server.stress(lambda n: server.infer(name, x(-(n == 20))), seconds=0)

def test_removed_folder(server, tmp_path):
    name = server.load(shutil.copytree("mine/double", tmp_path / "gone"))
    shutil.rmtree(tmp_path / "gone")
    server.infer(name, {"x": np.int32([[1, 2, 3, 4]])})

def test_broken_step(server):
    server.load("mine/lame")
"""
STREAMING_RUNTIME = """
from mlserver import MLModel
from mlserver.codecs import StringCodec
from mlserver.types import InferenceResponse

class Words(MLModel):
    async def predict_stream(self, payloads):
        async for payload in payloads:
            for word in StringCodec.decode_input(payload.inputs[0])[0].split():
                share = 1 / (word != "!!")
                output = StringCodec.encode_output("word", [word], use_bytes=True)
                yield InferenceResponse(model_name=self.name, outputs=[output])
"""
MLSERVER_TESTS = """
def test_streams(servecheck_server):
    name = servecheck_server.load("models/words")
    def send(_):
        replies = servecheck_server.stream(name, {"text": ["a große fox"]})
        assert [each["word"].item().decode() for each in replies] == ["a", "große", "fox"]
    assert servecheck_server.stress(send, seconds=0).requests == 16

def test_error_in_a_stream(servecheck_server):
    servecheck_server.stream(servecheck_server.load("models/words"), {"text": ["a !!"]})

def test_sequence(servecheck_server):
    servecheck_server.sequence("words")
"""


def endings_of(home, *options):
    """For each test, how it ended and the lines of its error."""
    run = run_servecheck(home, "-k", "test_mine.py", "--junitxml=out.xml", "--tb=short", *options)
    cases = list(ElementTree.parse(home / "out.xml").iter("testcase"))
    assert cases, run
    return {
        case.get("name").partition("[")[0]: next(
            ((each.tag, each.text) for each in case), ("passed", "")
        )
        for case in cases
    }


@pytest.fixture(scope="module")
def endings(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    for folder, files in MODELS.items():
        write_files(home / folder, files)
    tables = QUICK.replace('"]', f'", "--model-repository={home}/further"]')
    write_files(home, {"pyproject.toml": tables, "test_mine.py": TESTS})
    return endings_of(home, "--servecheck-models=models", "--servecheck-gpu=off")


@pytest.mark.parametrize(
    "test",
    [
        "test_steps_come_from_every_place",
        "test_a_stand_in_stays",
        "test_the_next_test_gets_the_real_step",
        "test_a_sequence_has_its_flags_and_frees_its_slot",
        "test_an_id_has_the_models_type",
        "test_a_load_has_its_figures",
        "test_a_leak_is_measured",
    ],
)
def test_a_sound_test_passes(endings, test):
    assert endings[test] == ("passed", "")


@pytest.mark.parametrize(
    ("test", "shown"),
    [
        ("test_no_sequence_model", ["takes no sequences"]),
        ("test_async_function", ["returned a coroutine"]),
        ("test_own_assertion", ["assert 20 != 20"]),
        ("test_runaway", ["ended early", "with each request"]),
        ("test_full_queue", ["turned away"]),
        ("test_error_in_a_stream", ["no negatives"]),
        ("test_error_under_load", ["1 of 16 requests failed", "KeyError at picky/1/model.py"]),
        ("test_removed_folder", ["INT32"]),
        ("test_broken_step", ["broken, which lame needs", "absent_package", "requirements"]),
    ],
)
def test_a_failure_names_its_cause(endings, test, shown):
    ending, text = endings[test]

    assert ending == "failure"
    assert "pytest_servecheck/" not in text
    assert [each for each in shown if each not in text] == [], text


@pytest.mark.matrix
@pytest.mark.parametrize("target", [MLSERVER, "mlserver+local:1.6.1"])
def test_mlserver_streams(tmp_path, target):
    files = {"model-settings.json": settings("own.Words"), "own.py": STREAMING_RUNTIME}
    write_files(tmp_path / "models/words", files)
    write_files(
        tmp_path,
        {"test_mine.py": MLSERVER_TESTS, "models/settings.json": '{"parallel_workers": 0}'},
    )

    options = (f"--servecheck-target={target}", "--servecheck-models=models")

    endings = endings_of(tmp_path, *options)

    assert endings["test_streams"] == ("passed", "")
    assert "ZeroDivisionError at " in endings["test_error_in_a_stream"][1]
    assert endings["test_sequence"][0] == "skipped"
    suite = run_servecheck(tmp_path, *options, "--servecheck-only=model", "-k", "not test_mine.py")
    assert [each["message"] for each in suite.results if each["outcome"] == "failed"] == []
    assert suite.result("model.answers")["outcome"] == "passed"
