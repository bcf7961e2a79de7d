"""The files that hold a text model's requests."""

import gzip

import pytest

from pytest_servecheck.core.model_settings import ModelSettings
from pytest_servecheck.core.outcome import CheckFailed
from pytest_servecheck.user_models.text.samples import read_samples
from tests.running import write_files


def read(folder, name, content):
    write_files(folder, {name: content})
    settings = ModelSettings.model_validate({"samples": name}, context={"folder": folder})
    return {each.origin: each.request["input"] for each in read_samples(settings, "embeddings")}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.txt",
            "\ufeff x \r\n\r\ny\u2028z",
            {"a.txt, line 1": " x ", "a.txt, line 3": "y\u2028z"},
        ),
        (
            "a.jsonl",
            '"x"\n{"body": {"input": ["y"]}}',
            {"a.jsonl, line 1": "x", "a.jsonl, line 2": ["y"]},
        ),
        ("a.json", '[{"input": "x"}]', {"a.json, entry 1": "x"}),
        ("a.json.gz", gzip.compress(b'{"input": "x"}', mtime=0), {"a.json.gz": "x"}),
    ],
    ids=range(4),
)
def test_each_format(tmp_path, name, content, expected):
    assert read(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.jsonl", '"x"\n{', "a.jsonl, line 2 is not JSON"),
        ("a.jsonl", '"\\ud800"', "a value that JSON does not allow"),
        ("a.jsonl", '{"messages": [1]}', "no request for embeddings"),
        ("a.txt", b"\xff\xfex\x00", "not UTF-8"),
        ("a.txt", "\n", "holds no request"),
        ("a.txt.gz", "x", "cannot be read"),
        ("a.csv", "x", "no format of text requests"),
    ],
)
def test_a_fault_is_named(tmp_path, name, content, says):
    with pytest.raises(CheckFailed, match=says):
        read(tmp_path, name, content)
