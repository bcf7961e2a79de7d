"""`inspect` and `explain`, held against what real Triton 2.51 does and writes."""

from dataclasses import dataclass

import numpy as np
import pytest

from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.diagnosis.explanation import UNKNOWN, explain
from pytest_servecheck.diagnosis.scan import scan_log
from pytest_servecheck.harness.boot import ExitedAtStart
from tests.diagnosis.support import errors, inspect, only, python_model, text_of, write_model
from tests.diagnosis.symptom_sources import FROM_TRITON
from tests.diagnosis.triton_cases import CASES, sequence

REFUSED = [name for name, case in CASES.items() if case.rule]
ROW = np.ones((1, 4), np.float32)
IMPORTS = "import numpy as np\nimport triton_python_backend_utils as pb\n"


def executing(*statements):
    body = "".join(f"        {each}\n" for each in statements)
    return f"{IMPORTS}class TritonPythonModel:\n    def execute(self, requests):\n{body}"


ECHO = executing(
    "x = [pb.get_input_tensor_by_name(each, 'x').as_numpy() for each in requests]",
    "return [pb.InferenceResponse([pb.Tensor('y', each)]) for each in x]",
)
# Name: the model's code, the rule, and what the cause says.
FAILING_CODE = {
    "absent_module": ("import absent_package\n", "model.missing-import", "absent_package"),
    "absent_name": ("from json import fly\n", "model.missing-import", "json has no fly"),
    "absent_class": (
        "import pickle\npickle.loads(b'cjson\\nScaler\\n.')\n",
        "model.missing-import",
        "A pickle needs Scaler",
    ),
    "absent_library": ("import ctypes\nctypes.CDLL('libnone.so.1')\n", "model.library", "libnone"),
    "no_execute": ("class TritonPythonModel: pass\n", "model.python-code", "no execute"),
    "raises": (executing("1 / 0"), "model.python-code", "ZeroDivisionError at "),
    "no_responses": (executing("return []"), "model.batch-responses", "one response for each"),
    "strings": (
        executing("pb.Tensor('y', np.array([b'a'], object)).to_dlpack()"),
        "model.dlpack",
        "BYTES",
    ),
    "dies": (executing("import os", "os._exit(1)"), "model.crash", "process died"),
}
# Name: the model, its inputs, and what the cause says.
BAD_REQUESTS = {
    "shape": ("echo", {"x": ROW[:, :3]}, "'x' as [1,3], and the model takes [-1,4]"),
    "datatype": ("echo", {"x": ROW.astype(np.int32)}, "'x' as INT32, and the model takes FP32"),
    "count": ("echo", {"x": ROW, "z": ROW}, "has 2 inputs"),
    "batch": ("echo", {"x": np.ones((5, 4), np.float32)}, "max_batch_size, which is 4"),
    "name": ("echo", {"z": ROW}, "input 'z'"),
    "model": ("nothing", {"x": ROW}, "not loaded"),
    "sequence": ("sequence", {"x": ROW}, "not open"),
}


@dataclass
class Seen:
    ok: bool
    # What the server logged meanwhile, and what the client was told.
    log: str
    reply: str


def watch(server, action, *arguments, **options):
    start = server.launcher.log_size()
    try:
        action(*arguments, **options)
    except CheckFailed as failure:
        return Seen(False, server.launcher.log(start), failure.evidence)
    return Seen(True, server.launcher.log(start), "")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for name, case in CASES.items():
        write_model(root, case.config, case.files, name)
    return root


@pytest.fixture(scope="module")
def loads(start_triton, repository):
    servers = {flag: start_triton(release_defaults=flag) for flag in (False, True)}
    return {
        name: watch(server, server.load, repository / name)
        for name, case in CASES.items()
        for server in [servers[case.auto_complete]]
    }


@pytest.fixture(scope="module")
def requests(start_triton, tmp_path_factory):
    root, server = tmp_path_factory.mktemp("served"), start_triton(arguments=("--log-verbose=1",))
    server.load(python_model(root, files={"1/model.py": ECHO}, name="echo"))
    for transport in ("http-json", "grpc-raw"):
        server.infer("echo", {"x": ROW}, transport=transport)
    seen = {"healthy": Seen(True, server.log(), "")}
    server.load(write_model(root, sequence(""), {"1/model.py": ECHO}, "sequence"))
    for name, (model, inputs, _) in BAD_REQUESTS.items():
        parameters = {"sequence_id": 7} if model == "sequence" else None
        seen[name] = watch(server, server.infer, model, inputs, parameters=parameters)
    region = {"key": "/servecheck-absent", "offset": 0, "byte_size": 8}
    status = server.http.post("/v2/systemsharedmemory/region/r/register", region).status
    seen["region"] = Seen(status.ok, "", str(status))

    def load_and_call(folder):
        server.infer(server.load(folder), {"x": ROW})

    for name, (code, _, _) in FAILING_CODE.items():
        seen[name] = watch(
            server, load_and_call, python_model(root, "", {"1/model.py": code}, name)
        )
    on_gpu = python_model(root, "instance_group { kind: KIND_GPU }", name="on_gpu")
    return {**seen, "on_gpu": watch(server, server.load, on_gpu)}


@pytest.mark.parametrize("name", CASES)
def test_inspect_calls_an_error_just_what_triton_refuses(name, repository, loads):
    case = CASES[name]
    arguments = () if case.auto_complete else ("--disable-auto-complete-config",)

    found = errors(inspect(repository / name, arguments=arguments))

    assert loads[name].ok == (not case.rule), loads[name]
    assert bool(found) == bool(case.rule), found
    assert not found or any(each.rule == case.rule and case.says in text_of(each) for each in found)


@pytest.mark.parametrize("name", REFUSED)
def test_the_log_of_a_refusal_gives_one_cause_of_that_kind(name, loads):
    only(explain(f"{loads[name].log}{loads[name].reply}"), CASES[name].rule)


def test_each_refusal_in_one_long_log_goes_to_its_model(loads):
    findings = explain("".join(each.log for each in loads.values()))

    by_model = {(each.model, each.rule) for each in findings if each.model}
    # Triton's message for a cycle is not one of a failed load.
    assert by_model == {(name, CASES[name].rule) for name in REFUSED if name != "itself"}
    assert [each.rule for each in findings if not each.model] == ["model.ensemble"]


def test_a_client_is_told_nothing_and_the_files_supply_the_cause(loads, repository):
    reply = loads["bom"].reply

    only(explain(reply), UNKNOWN, "says why only in its own log")
    only(explain(reply, repository), "model.config-syntax", "Likely, from the files", "BOM")
    only(explain(loads["bom"].log), "model.config-syntax", "starts with a byte order mark")


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_refused_request_is_explained(name, requests):
    (finding,) = explain(requests[name].reply)

    assert BAD_REQUESTS[name][2] in finding.cause


@pytest.mark.parametrize("name", FAILING_CODE)
def test_failing_code_is_explained(name, requests):
    _, rule, says = FAILING_CODE[name]

    # Not the log: a model's process writes to it late, so its lines can fall to the next model.
    only(explain(requests[name].reply), rule, says)


def test_a_healthy_log_has_no_cause(requests, loads):
    log = "".join(each.log for each in (requests["healthy"], *loads.values()) if each.ok)

    assert "successfully loaded 'echo'" in log
    only(explain(log), UNKNOWN, "no line of the log looks like an error", severity="warning")


def test_the_symptoms_credited_to_triton_came_from_it(loads, requests):
    everything = [f"{each.log}\n{each.reply}" for each in (*loads.values(), *requests.values())]

    assert {each.symptom.name for each in scan_log(everything).faults()} == FROM_TRITON


def test_a_hidden_folder_stops_a_server_that_loads_everything(start_triton, tmp_path):
    staged = {".git": {"HEAD": b"ref"}, "m": {".": python_model(tmp_path)}}
    write_model(tmp_path, None, {"HEAD": "ref"}, ".git")

    with pytest.raises(ExitedAtStart, match=r"\.git/config\.pbtxt, which is missing"):
        start_triton(arguments=("--load-model=*",), staged=staged)

    only(inspect(tmp_path), "model.layout", "hidden folder .git", severity="warning")
