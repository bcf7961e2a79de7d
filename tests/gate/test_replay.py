"""A gate on many samples, against a real server: every one is compared, and the worst are shown."""

import json
import re
import shlex

import pyarrow.parquet
import pytest

from tests.running import run_pytest, run_servecheck, write_files
from tests.servers.packaged.repositories import MLSERVER, settings
from tests.user_models.writing import check_models, model, write_project

COUNT, ODD = 300, 207
SECRET = "the patient in room"
SIGNATURE = {
    "inputs": ("x STRING [1]",),
    "outputs": ("embedding FP32 [3]", "probs FP32 [2]", "reply STRING [1]"),
}
ANSWER = """
texts = [each.decode(errors="replace") for each in x.ravel()]
with open(os.environ["SEEN"], "a", errors="replace") as file:
    print(*texts, sep="\\n", file=file)
sizes = np.float32([[sum(map(ord, each)) % 97 + 1, len(each), -5] for each in texts])
probs = np.float32([[0.75, 0.25]] * len(texts))
replies = [f"it says {each} today" for each in texts]
if CHANGED:
    sizes[:, 2], probs = 50, probs[:, ::-1].copy()
    replies = [each.replace("says", "said") for each in replies]
replies = np.array([[each.encode()] for each in replies], object)
return {"embedding": sizes, "probs": probs, "reply": replies}
"""
GATE = ("--servecheck-baseline=triton+local:2.51", "--servecheck-baseline-models=old")
OUTPUTS = "--servecheck-rule=model.outputs:m"


def text_of(line):
    return f"{SECRET} {line} <b>"


def project(folder, settings=""):
    old, new = (
        model(ANSWER.replace("CHANGED", condition), **SIGNATURE)
        for condition in ("False", f"texts == [{text_of(ODD)!r}]")
    )
    log = "".join(f"{json.dumps({'x': text_of(n)})}\n" for n in range(1, COUNT + 1))
    own = f'env.SEEN = "{folder}/seen"\n[tool.servecheck.models.m]\nsamples = "log.jsonl"\n'
    write_files(folder / "old/m", old)
    return write_project(folder, {"m": new}, own + settings, {"log.jsonl": log})


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    folder = project(tmp_path_factory.mktemp("replay"))
    run = check_models(folder, *GATE, OUTPUTS, report="out")
    return folder, run, (folder / "seen").read_text().splitlines()


def test_one_changed_request_blocks_and_is_shown_by_each_measure(gated):
    folder, run, _ = gated

    found = run.result("model.outputs:m", "triton+local:2.51")["by_request"]
    assert (run.exit_code, found["compared"], found["changed"]) == (1, COUNT, 1), run
    [worst] = found["worst"]
    assert worst["origin"] == f"log.jsonl, line {ODD}"
    assert "embedding: cosine 0." in worst["difference"]
    assert "probs: the top class changed" in worst["difference"]
    assert worst["diff"].startswith("it [-says-]{+said+} the patient")
    assert f"the top class agrees in {COUNT - 1} of {COUNT} requests" in found["measures"][1]
    page, summary = ((folder / "out" / name).read_text() for name in ("report.html", "summary.md"))
    for shown in (run.output, summary, page.replace("&lt;b&gt;", "<b>")):
        assert text_of(ODD) in shown
        assert re.search(r"(?s)class 0\W[^\n]*?0\.75.*class 1\W[^\n]*?0\.75", shown)
    assert "<del>says</del><ins>said</ins>" in page
    assert text_of(ODD) not in page
    assert run.output.count("changed: log.jsonl") == 1


def test_most_requests_are_sent_once_to_each_side(gated):
    _, _, seen = gated

    counts = [seen.count(text_of(n)) for n in range(1, COUNT + 1)]

    assert min(counts) == 2
    assert counts.count(2) > COUNT - 40


def test_a_report_holds_no_input_beside_the_few(gated):
    folder, _, _ = gated
    views = [folder / "out" / name for name in ("report.html", "report.json", "summary.md")]

    assert not any(f"{SECRET} 100 " in each.read_text() for each in views)
    for log in (logs := list(folder.glob("out/recordings/*.sqlite"))):
        # The model's reply quotes its input.
        assert log.read_bytes().count(b"room 100 ") == 1
    assert len(logs) == 2


@pytest.mark.slow
def test_the_repeat_line_replays_just_the_changed_request(gated):
    folder, run, _ = gated
    message = run.result("model.outputs:m", "triton+local:2.51")["message"]
    (folder / "seen").unlink()

    again = run_pytest(folder, *shlex.split(message.partition("\nRepeat ")[2])[1:])

    assert again.exit_code == 1, again
    assert f"1 of 1 request changed: log.jsonl, line {ODD}." in again.output
    assert text_of(1) not in (folder / "seen").read_text()


@pytest.mark.slow
def test_a_private_model_leaves_no_value_in_the_output_or_the_report(tmp_path):
    project(tmp_path, "private = true\n")
    expected = {"request": {"x": text_of(0)}, "response": {"reply": f"{SECRET} is well"}}
    with (tmp_path / "log.jsonl").open("a") as log:
        print(json.dumps(expected), file=log)

    run = check_models(tmp_path, *GATE, OUTPUTS, "--servecheck-rule=model.expected", report="out")

    assert f"1 of {COUNT + 1} requests changed: log.jsonl, line {ODD}." in run.output, run
    assert run.result("model.expected:m", "triton+local:2.51")["outcome"] == "failed"
    files = [each for each in (tmp_path / "out").rglob("*") if each.is_file()]
    assert "patient" not in run.output + "".join(each.read_text() for each in files)
    assert not list(tmp_path.glob("out/recordings/*"))


@pytest.mark.slow
def test_a_stored_baseline_gates_the_same_requests_in_any_order_and_no_others(tmp_path):
    project(tmp_path)
    log = (tmp_path / "log.jsonl").read_text().splitlines(keepends=True)
    flags = ("--servecheck-gpu=off", OUTPUTS)
    assert not run_servecheck(tmp_path, "--servecheck-models=old", *flags, report="b").exit_code

    write_files(tmp_path, {"log.jsonl": "".join([*log[:0:-1], '{"x": "new"}'])})
    run = check_models(tmp_path, "--servecheck-baseline=b", OUTPUTS)

    [said] = [each["text"] for each in run.report["verdicts"][0]["blocking"]]
    assert f"1 of {COUNT - 1} requests changed: log.jsonl, line {COUNT + 1 - ODD}." in said
    assert f"The baseline never saw log.jsonl, line {COUNT}." in said


@pytest.mark.matrix
def test_a_late_request_fails_each_check_that_it_would_fail_as_the_only_sample(tmp_path):
    late = {"refused": "1 / 0", "nan": "x * np.nan", "shape": "x[:, :2]", "expected": "3 * x"}
    code = 'return {"y": %s if x[0, 0] == 50 else 2 * x}'
    models = {name: model(code % wrong) for name, wrong in late.items()}
    models["bad-line"] = model()
    log = "".join(f'{{"x": {[n, 1, 2, 3]}, "y": {[2 * n, 2, 4, 6]}}}\n' for n in range(1, 1101))
    settings = "".join(f'models.{name}.samples = "log.jsonl"\n' for name in late)
    settings += 'models.bad-line.samples = "bad.jsonl"\n'
    files = {"log.jsonl": "".join(log.splitlines(True)[:100]), "bad.jsonl": f"{log}[1, 2\n"}
    write_project(tmp_path, models, settings, files)
    rules = ("answers", "as-declared", "no-nan", "expected", "outputs")

    run = check_models(tmp_path, *(f"--servecheck-rule=model.{rule}" for rule in rules))

    failed = {(r["case"], r["rule"]): r["message"] for r in run.results if r["outcome"] == "failed"}
    assert "1 of 100 requests was refused: log.jsonl, line 50" in failed["refused", "model.answers"]
    assert "log.jsonl, line 50" in failed["nan", "model.no-nan"]
    assert "log.jsonl, line 50" in failed["shape", "model.as-declared"]
    assert "--servecheck-request=log.jsonl, line 50" in failed["expected", "model.expected"]
    assert "line 1101 is not JSON" in failed["bad-line", "model.answers"]
    assert run.result("model.outputs:bad-line")["outcome"] == "not-run"
    assert run.result("model.outputs:refused")["outcome"] == "passed"


RUNTIME = """
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Scorer(MLModel):
    async def predict(self, payload):
        x = NumpyCodec.decode_input(payload.inputs[0])
        y = np.where(x[:, :1] == ODD, -x, x) / 2
        outputs = [NumpyCodec.encode_output("logits", y)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
"""


@pytest.mark.matrix
def test_mlserver_is_gated_on_each_row_of_a_parquet_file(tmp_path):
    rows = {"age": [float(n) for n in range(1, COUNT + 1)], "height": [0.5] * COUNT}
    pyarrow.parquet.write_table(pyarrow.table(rows), tmp_path / "rows.parquet")
    files = {"pyproject.toml": '[tool.servecheck.models.m]\nsamples = "*.parquet"\n'}
    for side, odd in (("old", 0), ("models", ODD)):
        files[f"{side}/m/model-settings.json"] = settings("runtime.Scorer")
        files[f"{side}/m/runtime.py"] = RUNTIME.replace("ODD", str(odd))
    sides = (f"--servecheck-target={MLSERVER}", f"--servecheck-baseline={MLSERVER}", GATE[1])

    run = check_models(write_files(tmp_path, files), *sides, OUTPUTS)

    assert f"1 of {COUNT} requests changed: rows.parquet, row {ODD}." in run.output, run
    assert "logits: the top class changed" in run.output
