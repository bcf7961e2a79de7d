"""The `servecheck` command on files as people really have them, and past its limits."""

import gzip
import json
import os
import pickle
import sys
import tracemalloc
from pathlib import Path

import pytest

from pytest_servecheck.artifacts import files, packed_environment, pickles, python_source, wire
from pytest_servecheck.cli import main
from pytest_servecheck.diagnosis.explanation import explain
from pytest_servecheck.diagnosis.log import BLOCK
from tests.artifacts.mutations import mutations
from tests.artifacts.onnx_files import onnx_bytes
from tests.diagnosis.support import (
    CODE,
    EXAMPLES,
    PYTHON,
    inspect,
    only,
    python_model,
    run_json,
    write_model,
)
from tests.diagnosis.test_symptoms import CAPTURED, REPORTED
from tests.diagnosis.triton_cases import PACKED, archive
from tests.running import run_command, write_files

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
MAIN_FILES = {
    "onnxruntime": "model.onnx",
    "pytorch": "model.pt",
    "tensorflow": "model.savedmodel/saved_model.pb",
    "tensorrt": "model.plan",
    "paddle": "model.pdmodel",
}
MESSAGE = (
    "failed to load 'größe' version 1: Op type not registered 'RegexSplitWithOffsets' in binary"
)
LOG = f"I0101 10:00:00.000000 1 a.cc:1] starting\nE0101 10:00:00.000000 1 a.cc:1] {MESSAGE}\n"


def each_line(wrap):
    return "".join(f"{wrap(line)}\n" for line in LOG.splitlines()).encode()


SAVED_LOGS = {
    "crlf": LOG.replace("\n", "\r\n").encode(),
    "cr": LOG.replace("\n", "\r").encode(),
    "bom": LOG.encode("utf-8-sig"),
    "utf-16": LOG.encode("utf-16"),
    "utf-16 with no mark": LOG.encode("utf-16-le"),
    "gzip": gzip.compress(LOG.encode()),
    "pasted": LOG.replace(" '", " \u2018").replace("' ", "\u2019 ").replace(" ", "\xa0").encode(),
    "no last newline": LOG.strip().encode(),
    "cut while in use": bytes(5000) + LOG.encode(),
    "timestamps": each_line(lambda line: f"2024-01-01T10:00:00.1Z stderr F {line}"),
    "compose": each_line(lambda line: f"triton-1  | {line}"),
    "colour": each_line(lambda line: line.replace("type not", "\x1b[1;31mtype\x1b[0m not")),
    "docker json": each_line(lambda line: json.dumps({"log": f"{line}\n", "stream": "stderr"})),
    "json in json": each_line(lambda line: json.dumps({"log": json.dumps({"message": line})})),
    "escaped quotes": each_line(
        lambda line: json.dumps({"x": {"y": line}}).replace("'", "\\u0027")
    ),
    "indented json": json.dumps(
        [{"textPayload": each} for each in LOG.split("\n")], indent=2
    ).encode(),
    "one long line": f"{'x' * 3 * BLOCK} {MESSAGE} {'y' * BLOCK}".encode(),
    "across blocks": ("-\n" * (BLOCK // 2 - 50) + LOG).encode(),
}


def refusal(capsys, *arguments):
    assert main(list(map(str, arguments))) == 2
    return capsys.readouterr().err


@pytest.mark.parametrize("backend", MAIN_FILES)
@pytest.mark.parametrize(
    ("content", "says"),
    [(b"", "is empty"), (LFS, "Git LFS pointer"), (PNG, "a PNG image"), (b"<html>", "a web page")],
)
def test_a_file_that_stands_in_for_the_model(tmp_path, backend, content, says):
    file = f"1/{MAIN_FILES[backend]}"

    found = inspect(write_model(tmp_path, f'backend: "{backend}"', {file: content}), None)

    only(found, "model.damaged-file", f"m/{file} is", says)


def test_each_model_is_checked_whatever_is_wrong_with_the_others(tmp_path, capsys):
    root = tmp_path / "mes modèles"
    write_model(root, None, {"1/model.onnx": onnx_bytes()[:60]}, "a cut")
    write_model(root, PYTHON + "\n}", {"1/model.py": CODE}, "b config")
    (python_model(root, name="c loop") / "1/back").symlink_to("..")
    (write_model(root, PYTHON, {"1/a": ""}, "d link") / "1/model.py").symlink_to("model.py")
    os.mkfifo(write_model(root, PYTHON, {"1/a": ""}, "e pipe") / "1/model.py")
    (root / "f self").symlink_to("f self")
    write_model(root, PYTHON.replace("\n", "\r\n"), {"1/model.py": CODE}, "g sound")

    code, findings = run_json(capsys, "inspect", root)

    assert code == 1
    assert list(findings[0]) == ["rule", "severity", "model", "cause", "evidence", "fix"]
    said = {each["model"]: f"{each['cause']} {each['evidence']}" for each in findings}
    words = ["cut off", "config.pbtxt:6", "a loop", "a loop", "pipe", "a loop"]
    assert len(said) == len(words)
    assert all(word in said[model] for model, word in zip(sorted(said), words, strict=True)), said


def test_a_name_cannot_drive_the_terminal(tmp_path, capsys):
    write_model(tmp_path, PYTHON, name=os.fsdecode(b"m\x1b[2J\xff"))

    assert main(["inspect", str(tmp_path)]) == 1
    assert "\x1b" not in capsys.readouterr().out


def test_warnings_alone_exit_0_and_nothing_heavy_is_imported(tmp_path):
    write_model(tmp_path, None, {"1/model.plan": b"ftrt"})
    script = "import sys; from pytest_servecheck.cli import main; code = main(sys.argv[1:])\n"
    script += "print(code, {'numpy', 'grpc', 'pydantic', 'pytest', 'onnx'} & set(sys.modules))"

    run = run_command(
        tmp_path, [sys.executable, "-c", script, "inspect", ".", "--target=triton:24.10"]
    )

    assert "WARNING model.unread in m" in run.output
    assert run.output.endswith("0 set()\n")


def test_the_settings_apply_to_a_plain_release(tmp_path, monkeypatch, capsys):
    python_model(tmp_path / "models", "instance_group { count: 2 }")
    settings = '[tool.servecheck]\nshm-size = "64m"\n'
    monkeypatch.chdir(write_files(tmp_path, {"pyproject.toml": settings}) / "models")

    code, (finding,) = run_json(capsys, "inspect", ".", "--target=triton:23.08")

    assert (code, finding["rule"]) == (1, "model.shared-memory")
    write_files(tmp_path, {"pyproject.toml": f"{settings}["})
    assert "pyproject.toml" in refusal(capsys, "inspect", ".", "--target=triton:23.08")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["inspect", "absent"], "absent does not exist"),
        (["inspect", "CKPT_DIR/m"], "CKPT_DIR looks like an unexpanded placeholder"),
        (["inspect", "nothing"], "holds no model"),
        (["inspect", ".", "--target=triton:19.01"], "not one Triton release"),
        (["inspect", ".", "--target=tritn:24.10"], "Did you mean 'triton'?"),
        (["explain", "absent"], "cannot be opened"),
        (["explain", "nothing"], "Is a directory"),
        (["explain", "empty"], "is empty"),
        (["explain", "image"], "is a PNG image, not a log"),
        (["explain", "model.onnx"], "is a binary file, not a log"),
        (["explain", "cut.gz"], "cannot be read"),
        (["explain", "log", "--models=absent"], "absent does not exist"),
        (["explain", "log", "--request=log"], "log:1 is not JSON"),
        (["explain", "log", "--request=list"], "not an object with `instances` or `inputs`"),
        (["explain", "log", "--request=deep"], "limit of 32"),
        (["explain", "log", "--request=deeper"], "nests too deeply"),
    ],
)
def test_what_cannot_be_used_exits_2_with_its_cause(tmp_path, monkeypatch, capsys, arguments, says):
    nested = {"deep": 40, "deeper": 200_000}
    contents = {name: f'{{"inputs": {"[" * n}{"]" * n}}}' for name, n in nested.items()}
    contents |= {"log": LOG, "empty": "\n", "image": PNG, "list": "[1]", "nothing/notes.txt": "a"}
    contents |= {"cut.gz": gzip.compress(LOG.encode())[:30], "model.onnx": onnx_bytes()}
    monkeypatch.chdir(write_files(tmp_path, contents))

    assert says in refusal(capsys, *arguments)


@pytest.mark.parametrize("form", SAVED_LOGS)
def test_a_log_as_it_was_saved(tmp_path, capsys, form):
    log = write_files(tmp_path, {"log": SAVED_LOGS[form]}) / "log"

    code, (finding,) = run_json(capsys, "explain", log)

    assert (code, finding["rule"], finding["model"]) == (1, "model.missing-op", "größe")
    assert "Op type not registered 'RegexSplitWithOffsets'" in finding["evidence"]
    assert len(finding["evidence"]) < 1000


def test_a_log_on_standard_input(tmp_path):
    command = Path(sys.executable).with_name("servecheck")
    write_files(tmp_path, {"log": LOG})

    run = run_command(tmp_path, ["sh", "-c", 'cat log | "$0" explain -', command])

    assert (run.exit_code, run.output.partition("\n")[0]) == (1, "ERROR model.missing-op in größe")


def test_a_large_log_is_streamed_and_a_flood_hides_nothing(tmp_path, capsys):
    flood = "E0101 10:00:00.000000 1 a.cc:1] Request for unknown model: 'x' is not found\n" * 10_000
    with (tmp_path / "log").open("w") as log:
        log.writelines([flood] * 30 + [LOG] + [flood] * 2)

    tracemalloc.start()
    _, findings = run_json(capsys, "explain", tmp_path / "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert findings[0]["model"] == "größe"
    assert peak < (tmp_path / "log").stat().st_size * 2 // 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_as_windows_saves_it(tmp_path, capsys, encoding):
    body = json.dumps({"inputs": [{"a": "é", "b": "007"}]}, indent=1, ensure_ascii=False)
    request = write_files(tmp_path, {"r": body.replace("\n", "\r\n").encode(encoding)}) / "r"
    log = EXAMPLES / "serving-request/broken/pair.log"

    _, (finding,) = run_json(capsys, "explain", log, f"--request={request}")

    assert finding["fix"].endswith('{"instances": [{"a": "é", "b": "007"}]}')


def test_explain_survives_any_damage_to_a_message():
    texts = [*(each[0] for each in REPORTED.values()), *(each[0].read_text() for each in CAPTURED)]

    for text in texts:
        for changed in mutations(text.encode(), text, 15):
            assert all(each.cause for each in explain(changed.decode(errors="replace")))


def test_explain_survives_any_body():
    values = [
        None,
        1,
        "a",
        [],
        {},
        [[]],
        [{}],
        [[1], [[2]]],
        [{"a": 1}, {"b": [2]}],
        {"b64": "YQ=="},
    ]
    values += [{"steps": each} for each in values] + [
        [{"name": [], "shape": [None, {}], "data": 1}]
    ]
    logs = [EXAMPLES / f"serving-request/broken/{name}.log" for name in ("series", "pair")]
    log = "".join(each.read_text() for each in [*logs, EXAMPLES / "dlpack-crop/error.log"])

    for body in ({key: value} for key in ("instances", "inputs") for value in values):
        for models in (None, EXAMPLES / "serving-request/models/series"):
            assert len(explain(log, models, body)) == 3, body


def nested_graphs(depth):
    def field(number, payload):
        length = len(payload)
        return bytes([number << 3 | 2, length & 0x7F | 0x80, length >> 7]) + payload

    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return onnx_bytes() + field(7, graph)


@pytest.mark.parametrize(
    ("config", "contents", "says"),
    [
        (PYTHON + "#" * 2**20, {"1/model.py": CODE}, "over the limit of 1,048,576"),
        (PYTHON, {"1/model.py": CODE + "#" * 2**20}, "over the limit of 1,048,576"),
        (PYTHON, {"1/model.py": CODE, f"1/{'a/' * 33}b": ""}, "limit of 32 folders"),
        (None, {"1/model.onnx": nested_graphs(30)}, "nest deeper than 64"),
    ],
    ids=["config", "code", "folders", "messages"],
)
def test_a_file_past_a_limit_is_unread(tmp_path, config, contents, says):
    only(inspect(write_model(tmp_path, config, contents)), "model.unread", says, severity="warning")


@pytest.mark.parametrize(
    ("module", "limit", "more", "contents"),
    [
        (files, "MAX_ENTRIES", "", {"1/a": "", "1/b": ""}),
        (wire, "MAX_FIELDS", "", {"1/a.onnx": onnx_bytes()}),
        (pickles, "MAX_OPCODES", "", {"1/a.pkl": pickle.dumps([1, 2, 3])}),
        (packed_environment, "MAX_MEMBERS", PACKED, {"env.tar.gz": archive("a", "b", "c")}),
        (
            python_source,
            "MAX_MODULES",
            "",
            {"1/model.py": f"import a, b\n{CODE}", "a.py": "", "b.py": ""},
        ),
    ],
)
def test_a_count_past_a_limit_is_unread(tmp_path, monkeypatch, module, limit, more, contents):
    monkeypatch.setattr(module, limit, 2)

    only(inspect(python_model(tmp_path, more, contents)), "model.unread", severity="warning")
