"""`inspect` on GGUF files, Modelfiles and Hugging Face folders, and how models are found."""

import json
import random

import pytest

from pytest_servecheck.artifacts.errors import ReadError
from pytest_servecheck.artifacts.text_metadata import read_metadata
from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.diagnosis.inspection import inspect_path
from pytest_servecheck.diagnosis.subject import Setup
from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
from pytest_servecheck.model_zoo.scripted_llama.vocabulary import TEMPLATE
from pytest_servecheck.servers.base import server_kind
from pytest_servecheck.servers.ollama.modelfile import parse_modelfile
from tests.running import write_files
from tests.servers.text.support import rewrite_gguf, write_models

CHAT = "tokenizer.chat_template"


def found_in(path, server=None):
    return [f"{each.severity} {each.rule[6:]}" for each in inspect_path(path, Setup(server))]


@pytest.mark.parametrize("server", ["llamacpp", "ollama", "vllm"])
def test_the_zoo_is_sound_with_or_without_a_target(tmp_path, server):
    write_models(tmp_path, server)

    assert found_in(tmp_path) == found_in(tmp_path, server) == found_in(tmp_path / "chat") == []


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("chat", {CHAT: None}, "warning chat-template"),
        ("chat", {CHAT: None, "general.name": "Tiny Instruct"}, "error chat-template"),
        ("chat", {CHAT: "{{ bos_token }}" + TEMPLATE}, "error doubled-bos"),
        ("chat", {CHAT: TEMPLATE.replace("bos_token", "'<s>'")}, "warning doubled-bos"),
        ("chat", {CHAT: TEMPLATE.replace("<|im_end|>", "<|eot_id|>")}, "error stop-tokens"),
        ("chat", {"tokenizer.ggml.eos_token_id": 0}, "warning stop-tokens"),
        ("chat", {"llama.pooling_type": 2}, "error pooling"),
        ("embed", {"bert.pooling_type": None}, "error pooling"),
    ],
)
def test_a_fault_in_a_gguf_file(tmp_path, name, changes, expected):
    source = write_models(tmp_path) / name / "model.gguf"

    assert found_in(rewrite_gguf(source, tmp_path / "m.gguf", changes)) == [expected]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"chat/tokenizer_config.json": {"chat_template": None}}, "error chat-template"),
        (
            {
                "chat/tokenizer_config.json": {"eos_token": "<s>"},
                "chat/config.json": {"eos_token_id": 0},
            },
            "error stop-tokens",
        ),
        ({"chat/config.json": {"eos_token_id": [383, 9000]}}, "error stop-tokens"),
        ({"chat/config.json": {"architectures": 5}}, "error damaged-file"),
        ({"embed/1_Pooling/config.json": {"pooling_mode_mean_tokens": False}}, "error pooling"),
    ],
)
def test_a_fault_in_a_folder(tmp_path, changes, expected):
    for name, change in changes.items():
        file = (tmp_path if (tmp_path / name).exists() else write_models(tmp_path, "vllm")) / name
        file.write_text(json.dumps(json.loads(file.read_text()) | change))

    assert found_in(tmp_path) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FROM m.gguf", "warning chat-template"),
        ('FROM m.gguf\nTEMPLATE "{{ .System }}"', "error chat-template"),
        ('FROM m.gguf\nTEMPLATE "{% for m in x %}{{ .Prompt }}"', "error chat-template"),
        ('FROM m.gguf\nTEMPLATE "<s>{{ .Prompt }}"', "warning doubled-bos"),
        ('FROM m.gguf\r\nTEMPLATE """a\r\n{{ .Prompt }}"""\r\n', "warning chat-template"),
        ("FROM llama3", "error damaged-file"),
        ('FROM m.gguf\nTEMPLATE """{{ .Prompt }}', "error damaged-file"),
        ("FROM m.gguf\nPARAMETER temperature warm", "error damaged-file"),
        ("FROM m.gguf\nTEMPLATES x", "error damaged-file"),
    ],
)
def test_a_fault_in_a_modelfile(tmp_path, text, expected):
    write_files(tmp_path, {"m.gguf": GENERATOR.gguf(), "Modelfile": text})

    assert found_in(tmp_path / "Modelfile") == [expected]


def test_a_modelfile_becomes_a_request(tmp_path):
    text = '''# A comment
from ./m.gguf
SYSTEM """Say "hi".
# No comment
"""
parameter stop "<|a|>"
PARAMETER stop 5
PARAMETER num_ctx 512
PARAMETER top_p .5
MESSAGE user Is it "late"?
'''
    found = parse_modelfile(text.encode("utf-8-sig"), tmp_path)

    assert found.sources == ["./m.gguf"]
    assert found.request == {
        "system": 'Say "hi".\n# No comment\n',
        "parameters": {"stop": ["<|a|>", "5"], "num_ctx": 512, "top_p": 0.5},
        "messages": [{"role": "user", "content": 'Is it "late"?'}],
    }


@pytest.mark.parametrize(("server", "other"), [("llamacpp", "vllm"), ("vllm", "llamacpp")])
def test_a_format_that_the_server_does_not_read(tmp_path, server, other):
    assert found_in(write_models(tmp_path, other) / "embed", server) == ["error text-format"]


def test_a_damaged_header_is_never_a_crash(tmp_path):
    draw, whole, faults = random.Random(0), GENERATOR.gguf(), 0
    for _ in range(300):
        content = bytearray(whole[:14_000])
        for _ in range(3):
            content[draw.randrange(draw.choice([900, len(content)]))] = draw.randrange(256)
        try:
            read_metadata(write_files(tmp_path, {"m.gguf": bytes(content)}) / "m.gguf")
        except ReadError:
            faults += 1

    assert 0 < faults < 300


def test_how_models_are_named(tmp_path):
    names = "a.gguf b/x.gguf c/x.gguf c/y.gguf d-00001-of-00002.gguf d-00002-of-00002.gguf e/w.gguf"
    write_files(tmp_path, dict.fromkeys(names.split(), GENERATOR.gguf()))
    write_files(tmp_path, {"tuned.Modelfile": "FROM e/w.gguf"})
    rewrite_gguf(tmp_path / "a.gguf", tmp_path / "lora.gguf", {"general.type": "adapter"})

    plain, ollama = (server_kind(name).find_models(tmp_path) for name in ("llamacpp", "ollama"))

    assert sorted(plain) == ["a", "b", "c-x", "c-y", "d", "e"]
    assert sorted(ollama) == ["a", "b", "c-x", "c-y", "d", "tuned"]
    assert len(plain["d"].files) == 2
    assert sorted(ollama["tuned"].files) == ["Modelfile", "w.gguf"]


def test_a_folder_with_no_model(tmp_path):
    with pytest.raises(BadInput, match="holds no text model"):
        server_kind("ollama").find_models(tmp_path)
