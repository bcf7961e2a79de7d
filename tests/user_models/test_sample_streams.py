"""Files of many requests, folders and globs."""

import base64
import io
import json
import random
import struct
import sys

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from onnx.numpy_helper import from_array

from pytest_servecheck.core.model_settings import Sample
from pytest_servecheck.core.signature import Signature
from pytest_servecheck.user_models.samples import input_specs, json_stream, stream_sample
from tests.running import write_files
from tests.user_models.sample_files import as_lists, inputs_in, refusal_of, requests_in, spec

X, Y, TEXT = "x FP32 [2]", "y FP32 [1]", "text BYTES [1]"
ROWS = [[n + 0.5, -n] for n in range(1500)]


def lines(documents):
    return "".join(f"{json.dumps(each)}\n" for each in documents)


def parquet(columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO(), row_group_size=400)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def proto(values, name=""):
    return from_array(np.float32(values), name).SerializeToString()


def both_sides(requests):
    return [(as_lists(each.inputs), each.expected and as_lists(each.expected)) for each in requests]


MANY = {
    "a.jsonl": (lines({"x": row} for row in ROWS), "line"),
    "a.json": (json.dumps([{"instances": [row]} for row in ROWS]), "item"),
    "perf.json": (json.dumps({"data": [{"x": row} for row in ROWS]}, indent=1), "item"),
    "a.csv": ("".join(f"{a},{b}\n" for a, b in ROWS), "line"),
    "lists.parquet": (parquet({"x": ROWS}), "row"),
    "a.parquet": (parquet({"height": [a for a, _ in ROWS], "age": [b for _, b in ROWS]}), "row"),
}


@pytest.mark.parametrize("name", MANY)
def test_every_request_of_a_long_file_is_read_with_its_origin(tmp_path, name):
    content, unit = MANY[name]

    requests = requests_in(tmp_path, {name: content}, [X])

    assert [each.inputs["x"].tolist() for each in requests] == [[row] for row in ROWS]
    assert requests[1234].origin == f"{name}, {unit} 1235"


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.jsonl", "[1, 2]\n" * 1200 + '[1, "2\n[1, 2]\n', "line 1201"),
        ("a.jsonl", b"[1, 2]\n" * 12000 + b'["\xe9"]\n', "line 12001 is not UTF-8"),
        ("a.json", json.dumps([{"x": [1, 2]}] * 1200 + [{"x": [1]}]), "item 1201"),
        ("a.json", json.dumps([{"x": [1, 2]}] * 1200, indent=0)[:-3], "is not JSON"),
        ("a.csv", "5,2\n" * 1200 + "1,two\n", "'two' in line 1201"),
        ("a.csv", "5,2\n" * 1200 + "1,2,3\n", "line 1201 has 3 cells"),
        ("a.csv", "5.5;2\n" * 1200 + "1,5;2\n", "'1,5' in line 1201 has a decimal comma"),
        ("a.parquet", parquet({"x": [[1, 2]] * 1200 + [None]}), "row 1201"),
        ("a.json", '{"data": [{"x": [1, 2]}, {"x": [1, 2, 3]}]}', "item 2"),
        ("a.json", '{"data": [[{"x": [1, 2]}, {"x": [1, 2]}]]}', "a sequence of 2"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_request_is_named_wherever_it_stands(tmp_path, name, content, says):
    assert says in refusal_of(tmp_path, {name: content}, [X])


def test_json_is_read_alike_wherever_its_blocks_end(monkeypatch):
    rng = random.Random(0)
    words = ["é\n", '"\\', "😀", "a" * 50]
    items = [[rng.random() * 10**n, rng.choice(words), None, {"k": -n}] for n in range(40)]
    items += [1234567.25e-9, True, "z" * 200]
    for block in range(1, 60):
        monkeypatch.setattr(json_stream, "_BLOCK", block)
        stream = json_stream.JsonStream(io.StringIO(text := json.dumps(items, indent=1)))

        assert list(stream.items()) == items
        assert stream.line == text.count("\n") + 1


@pytest.mark.parametrize(
    "document",
    [
        {"time": "noon", "request": {"x": [1, 2]}, "response": {"y": [3]}},
        {"request": '{"instances": [[1, 2]]}', "response": '{"predictions": [[3]]}'},
        {"x": [1, 2], "y": 3},
        {"instances": [[1, 2]], "predictions": [3]},
        {
            "inputs": [{"name": "x", "shape": [1, 2], "data": [1, 2]}],
            "outputs": [{"name": "y", "shape": [1, 1], "data": [3]}],
        },
    ],
)
def test_a_recorded_response_is_the_expected_one(tmp_path, document):
    others = [{"request": [5, 6], "response": {"error": "busy"}}, {"x": [5, 6]}]
    files = {"a.jsonl": lines([document, *others])}

    found = both_sides(requests_in(tmp_path, files, [X], [Y]))

    assert found == [({"x": [[1, 2]]}, {"y": [[3]]}), *[({"x": [[5, 6]]}, None)] * 2]
    assert not any(each.expected for each in requests_in(tmp_path, files, [X], [Y], expected=False))


def test_a_parquet_log_of_bodies_is_read_as_its_lines_would_be(tmp_path):
    log = parquet({"at": [7], "request": ['{"x": [1, 2]}'], "response": ['{"y": [3]}']})

    found = both_sides(requests_in(tmp_path, {"a.parquet": log}, [X], [Y]))

    assert found == [({"x": [[1, 2]]}, {"y": [[3]]})]


def test_parquet_names_its_extra_where_pyarrow_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)

    assert "servecheck[parquet]" in refusal_of(tmp_path, {"a.parquet": MANY["a.parquet"][0]}, [X])


def test_perf_analyzer_data_has_flat_values_shapes_bytes_and_answers(tmp_path):
    def encoded(raw):
        return {"b64": base64.b64encode(raw).decode()}

    first = {"data": {"content": [1, 2, 3, 4], "shape": [2, 2]}, "text": ["a"]}
    second = {"data": encoded(np.int32([5, 6]).tobytes()), "text": encoded(b"\2\0\0\0hi")}
    document = {"validation_data": [{"y": [1]}, {"y": [2]}], "data": [first, [second]]}

    found = requests_in(
        tmp_path, {"a.json": json.dumps(document)}, ["data INT32 [-1,2]", TEXT], [Y]
    )

    assert both_sides(found) == [
        ({"data": [[[1, 2], [3, 4]]], "text": [[b"a"]]}, {"y": [[1]]}),
        ({"data": [[[5, 6]]], "text": [[b"hi"]]}, {"y": [[2]]}),
    ]


def test_a_folder_of_perf_analyzer_has_a_file_for_each_tensor(tmp_path):
    files = {"d/x": np.float32([1, 2]).tobytes(), "d/text": "hi\n", "d/y": np.float32(3).tobytes()}

    found = requests_in(tmp_path, files, [X, TEXT], [Y], inputs="d")

    assert both_sides(found) == [({"x": [[1, 2]], "text": [[b"hi"]]}, {"y": [[3]]})]


def test_onnx_test_data_is_a_request_for_each_folder(tmp_path):
    files = {"zoo/model.onnx": b"\x08\x07"}
    for n in (10, 2):
        tensors = {"input_0": [[n, 1]], "input_1": [[7]], "output_0": [[-n]]}
        files |= {f"zoo/test_data_set_{n}/{k}.pb": proto(v) for k, v in tensors.items()}

    found = requests_in(tmp_path, files, [X, "k FP32 [1]"], [Y], inputs="zoo")

    assert both_sides(found) == [({"x": [[n, 1]], "k": [[7]]}, {"y": [[-n]]}) for n in (2, 10)]
    assert found[0].origin == "zoo/test_data_set_2"
    assert "several inputs would fit" in refusal_of(
        tmp_path, files, [X, "k FP32 [2]"], inputs="zoo"
    )


# Written by TensorFlow's TFRecordWriter from tensorflow-serving-api's PredictionLog.
WARM_UP = base64.b64decode(
    "dQAAAAAAAADX2UF4MnMKcQoDCgFtEh0KAWsSGAgJEggSAggBEgIIAVIK/f//////////ARIXCgR0ZXh0Eg8IBxIIEgII"
    "ARICCAFCAWESGwoBeBIWCAESCBICCAESAggCIggAAIA/AAAAQBIVCgFoEhAIExIIEgIIARICCAFqAoBwuftde5sAAAAA"
    "AAAAGTVWADKYAQp7ChQKAW0aD3NlcnZpbmdfZGVmYXVsdBIZCgFrEhQICRIIEgIIARICCAFSBoCAgICAIBIXCgR0ZXh0"
    "Eg8IBxIIEgIIARICCAFCAf8SFwoBeBISCAESCBICCAESAggCKgQAAOBAEhYKAWgSEQgTEggSAggBEgIIAWoDgIADEhkK"
    "FwoBeRISCAESCBICCAESAggBKgQAABBBKHo1Zg=="
)


def test_warm_up_records_give_requests_and_their_responses(tmp_path):
    takes = [X, TEXT, "k INT64 [1]", "h FP16 [1]"]
    name = "assets.extra/tf_serving_warmup_requests"

    found = requests_in(tmp_path, {name: WARM_UP}, takes, [Y])

    assert both_sides(found) == [
        ({"x": [[1, 2]], "text": [[b"a"]], "k": [[-3]], "h": [[0.5]]}, None),
        ({"x": [[7, 7]], "text": [[b"\xff"]], "k": [[2**40]], "h": [[-2]]}, {"y": [[9]]}),
    ]
    assert "record 2, the file is cut off" in refusal_of(tmp_path, {name: WARM_UP[:-9]}, takes)
    damaged = struct.pack("<Q", 5) + WARM_UP[8:]
    assert "not that of a TFRecord" in refusal_of(tmp_path, {name: damaged}, takes)


@pytest.mark.parametrize("source", ["[logs]", "[logs]/**/*.json*", "[logs]/**", "[logs]/*"])
def test_a_folder_or_a_glob_gives_each_file_once_and_in_order(tmp_path, source):
    files = {"10.json": "[4, 0]", "2.jsonl": "[1, 0]\n[2, 0]", "3/a.json": "[3, 0]", ".a.json": "?"}

    found = requests_in(tmp_path, {f"[logs]/{k}": v for k, v in files.items()}, [X], inputs=source)

    assert [each.inputs["x"][0, 0] for each in found] == [1, 2, 3, 4]
    assert [each.origin for each in found][1:3] == ["[logs]/2.jsonl, line 2", "[logs]/3/a.json"]


def test_no_file_of_a_folder_is_passed_over(tmp_path):
    files = {"d/1.json": "[1, 2]", "d/README.md": "These are the requests of Monday."}

    assert "README.md cannot be used" in refusal_of(tmp_path, files, [X], inputs="d")
    assert "no file is found" in refusal_of(tmp_path, files, [X], inputs="d/*.csv")


def test_the_files_of_a_glob_pair_with_the_rows_of_their_answers(tmp_path):
    files = {"a1.txt": "one", "a2.txt": "two", "y.csv": "y\n1\n2\n"}

    found = requests_in(tmp_path, files, [TEXT], [Y], inputs="a*.txt", expected="y.csv")

    assert both_sides(found)[1] == ({"text": [[b"two"]]}, {"y": [[2]]})


@pytest.mark.parametrize("name", ["a.npy", "a.csv"])
def test_each_row_parts_what_would_be_one_request(tmp_path, name):
    files = {name: npy(ROWS[:3]) if name == "a.npy" else "0.5,0\n1.5,-1\n2.5,-2\n"}
    matrix = {"takes": ["x FP32 [-1, 2]"], "batch": 0}

    assert inputs_in(tmp_path, files, **matrix) == [{"x": ROWS[:3]}]
    assert inputs_in(tmp_path, files, **matrix, each_row=True) == [{"x": [r]} for r in ROWS[:3]]


def test_a_late_line_shows_an_axis_of_an_undeclared_input_to_vary(tmp_path):
    write_files(tmp_path, {"a.jsonl": '{"x": [[1]]}\n' * 1200 + '{"x": [[1.5, 2]]}'})

    assert input_specs(tmp_path / "*.jsonl") == [spec("x FP64 [1, -1]")]


def test_a_narrowed_sample_gives_just_the_named_requests(tmp_path):
    write_files(tmp_path, {"a.jsonl": MANY["a.jsonl"][0]})
    sample = Sample.model_validate("a.jsonl", context={"folder": tmp_path})

    found = stream_sample(sample.narrowed_to(("a.jsonl, line 1400",)), Signature((spec(X),), ()))

    assert [each.inputs["x"].tolist() for each in found] == [ROWS[1399]]
