"""Samples that are a server's own request bodies, one to a file or one to a line."""

import json

import pytest

from pytest_servecheck.core.tensors import TensorSpec
from pytest_servecheck.user_models.samples import input_specs
from tests.running import write_files
from tests.user_models.sample_files import as_lists, inputs_in, refusal_of, requests_in

X, IMAGE, Y = "x FP32 [2]", "image BYTES []", "y FP32 [1]"
ROWS = [[1, 2], [3, 4]]
ENTRY = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [1, 2, 3, 4]}
V2 = {"inputs": [ENTRY]}
B64 = {"b64": "/w=="}


def file_of(*documents, name="a.json"):
    return {name: "".join(f"{json.dumps(each)}\n" for each in documents)}


@pytest.mark.parametrize(
    "body",
    [
        {"instances": ROWS},
        {"instances": [{"x": row} for row in ROWS], "signature_name": "serving_default"},
        {"inputs": ROWS},
        {"inputs": [{**ENTRY, "shape": [2.0, 2.0]}]},
        {"inputs": {"x": ROWS}, "signature_name": ""},
        {"inputs": [{"x": row} for row in ROWS]},
        {"inputs": [{**ENTRY, "data": ROWS, "parameters": {"content_type": "np"}}], "id": "7"},
        {**V2, "parameters": {"binary_data_output": True, "headers": None}},
        {**V2, "outputs": [{"name": "y", "parameters": {"binary_data": False}}]},
        {**V2, "parameters": {"sequence_id": 7, "sequence_start": True}},
    ],
    ids=json.dumps,
)
def test_each_body_gives_the_same_request(tmp_path, body):
    assert inputs_in(tmp_path, file_of(body), [X], [Y]) == [{"x": ROWS}]
    assert inputs_in(tmp_path, file_of(body), [X], [Y], inputs={"x": "a.json"}) == [{"x": ROWS}]


@pytest.mark.parametrize(
    ("takes", "body", "sent"),
    [
        ([IMAGE], {"instances": [B64, "é"]}, {"image": [b"\xff", "é".encode()]}),
        ([IMAGE], {"inputs": [B64]}, {"image": [b"\xff"]}),
        ([IMAGE], B64, {"image": [b"\xff"]}),
        (
            [X, IMAGE],
            {"instances": [{"x": [1, 2], "image": B64}]},
            {"x": [[1, 2]], "image": [b"\xff"]},
        ),
        (["t BYTES [1]"], {"instances": ["a", "b"]}, {"t": [[b"a"], [b"b"]]}),
        (["inputs FP32 [2]"], {"inputs": {"inputs": ROWS}}, {"inputs": ROWS}),
        (
            ["inputs FP32 [2]", "id INT8 []"],
            {"inputs": [1, 2], "id": 3},
            {"inputs": [[1, 2]], "id": [3]},
        ),
        (["name BYTES []"], {"instances": [{"name": "a"}]}, {"name": [b"a"]}),
    ],
)
def test_names_rows_and_bytes_arrive_as_the_server_would_take_them(tmp_path, takes, body, sent):
    assert inputs_in(tmp_path, file_of(body), takes) == [sent]


@pytest.mark.parametrize(
    "answer",
    [
        {"predictions": [[5], [6]]},
        {"predictions": [5, 6], "model_name": "m"},
        {"predictions": [{"y": [5]}, {"y": [6]}]},
        {"outputs": {"y": [[5], [6]]}},
        {"outputs": [[5], [6]]},
        {"outputs": [{"name": "y", "shape": [2, 1], "data": [5, 6]}], "parameters": {"a": 1}},
    ],
    ids=json.dumps,
)
def test_each_response_gives_the_same_answer(tmp_path, answer):
    files = file_of(V2) | file_of(answer, name="y.json")

    [request] = requests_in(tmp_path, files, [X], [Y], expected="y.json")

    assert as_lists(request.expected) == {"y": [[5], [6]]}


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({**V2, "parameters": {"top_k": 3}}, "Set parameters = { top_k = 3 }"),
        ({**V2, "signature_name": "embed"}, 'parameters = { signature_name = "embed" }'),
        ({**V2, "parameters": {"sequence_id": 7}}, "continues a sequence"),
        ({"inputs": [{**ENTRY, "parameters": {"content_type": "str"}}]}, "model-settings.json"),
        ({**V2, "outputs": [{"name": "y", "parameters": {"classification": 2}}]}, "classification"),
        ({**V2, "outputs": [{"name": "predict_proba"}]}, "asks for predict_proba"),
        ({"instances": ROWS, "threshold": 0.5}, "'threshold' would not be sent"),
        ({"instances": ROWS, "inputs": ROWS}, "has both"),
        ({"inputs": [ENTRY, ENTRY]}, "'x' comes twice"),
        ({"inputs": [{"name": "x", "shape": [1, 2]}]}, "needs a name, a shape and data"),
        ({"inputs": [{**ENTRY, "shape": ["2", 2]}]}, "no list of whole numbers"),
        ({"inputs": [{**ENTRY, "name": None}]}, "a name that is no text"),
        ({"examples": [{"x": 1}]}, "classify or regress"),
        ({"instances": []}, "no list of rows"),
        ({"instances": [1, 2]}, "one more list"),
        ({"instances": [{"x": [1, 2]}, {"z": [1, 2]}]}, "do not all name the same"),
        ({"predictions": ROWS}, "has no 'inputs'"),
        ({"y": [1]}, "holds no tensor but y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nothing_that_would_change_the_answer_is_dropped(tmp_path, body, says):
    assert says in refusal_of(tmp_path, file_of(body), [X], [Y])


def test_a_body_may_repeat_what_the_settings_and_the_model_say(tmp_path):
    entry = {**ENTRY, "parameters": {"content_type": "str"}}
    files = file_of({"inputs": [entry], "parameters": {"top_k": 3}, "signature_name": "embed"})
    sent, declared = {"top_k": 3, "signature_name": "embed"}, {"x": {"content_type": "str"}}

    assert inputs_in(tmp_path, files, [X], sent=sent, declared=declared) == [{"x": ROWS}]
    assert "top_k = 3" in refusal_of(tmp_path, files, [X], sent={**sent, "top_k": 4})


@pytest.mark.parametrize(
    ("name", "content", "places"),
    [
        ("a.jsonl", '{"x": [1, 2]}\n{"instances": [[3, 4]]}', ["line 1", "line 2"]),
        ("a.ndjson", "\ufeff[1, 2]\r\n\r\n[3, 4]\r\n\r\n", ["line 1", "line 3"]),
        ("a.json", '{\n"x": [1, 2]\n}\n{\n"x": [3, 4]\n}\n', ["line 1", "line 4"]),
        ("a.json", '[{"x": [1, 2]}, {"x": [3, 4]}]', ["item 1", "item 2"]),
        ("a.jsonl", '[{"x": [1, 2]},\n{"x": [3, 4]}]', ["item 1", "item 2"]),
    ],
)
def test_each_document_is_a_request(tmp_path, name, content, places):
    requests = requests_in(tmp_path, {name: content}, [X])

    assert [each.inputs["x"].tolist() for each in requests] == [[row] for row in ROWS]
    assert [each.place for each in requests] == places


@pytest.mark.parametrize(
    "bad",
    [
        '{"x": [1, 2]',
        '{"x": [1]}',
        '{"x": ["a", 2]}',
        '{"z": 1}',
        "{}",
        '{"x": 1, "x": 2}',
        "[1] 2",
    ],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, bad):
    assert "line 3" in refusal_of(tmp_path, {"a.jsonl": f"[1, 2]\n\n{bad}\n[1, 2]\n"}, [X])


def test_a_log_of_requests_and_answers_is_both_sides(tmp_path):
    files = file_of({"x": [1, 2], "y": 3}, {"x": [3, 4], "y": 7}, name="a.jsonl")

    requests = requests_in(tmp_path, files, [X], [Y], expected="a.jsonl")

    assert [as_lists(each.expected) for each in requests] == [{"y": [[3]]}, {"y": [[7]]}]


@pytest.mark.parametrize(
    ("name", "content", "shown"),
    [
        ("a.json", json.dumps(V2), [("x", "FP32", (2, 2))]),
        ("a.json", '{"instances": [[1.5, 2]]}', [("input-0", "FP64", (1, 2))]),
        ("a.json", json.dumps({"instances": [B64]}), [("input-0", "BYTES", (1,))]),
        ("a.jsonl", '{"x": [[1]]}\n{"x": [[1.5, 2]]}', [("x", "FP64", (1, -1))]),
        ("a.csv", ",a,b\n0,1.5,2\n1,3,4\n", [("input-0", "FP64", (2, 2))]),
        ("a.csv", "city,age\nBern,3\n", [("city", "BYTES", (1,)), ("age", "INT64", (1,))]),
    ],
)
def test_a_sample_shows_the_inputs_of_a_model_that_declares_none(tmp_path, name, content, shown):
    specs = input_specs(write_files(tmp_path, {name: content}) / name)

    assert specs == [TensorSpec(*each) for each in shown]
    assert requests_in(tmp_path, {name: content}, specs, batch=0)
