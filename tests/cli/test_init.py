from pathlib import Path

import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.core.settings import find_settings
from tests.running import write_files

TRITON = "nvcr.io/nvidia/tritonserver"
IMAGE = f"{TRITON}:24.10-py3"
MODEL = {"models/m/config.pbtxt": ""}
STAGES = f"""\
# FROM {TRITON}:22.01-py3
ARG REGISTRY=nvcr.io/nvidia YEAR="24"
ARG TAG=${{YEAR}}.10
FROM {TRITON}:23.10-py3 AS builder
ARG TAG=23.01
from --platform=linux/amd64 \\
  # the server
  $REGISTRY/tritonserver:${{TAG}}-${{FLAVOUR:-py3}} as Server
RUN <<END
FROM {TRITON}:22.02-py3
END
FROM server
"""
WORKLOADS = f"""\
kind: Service
---
---
kind: Deployment
spec:
  containers:
    - image: envoyproxy/envoy:v1.30
    - image: {TRITON}:24.10-py3-sdk
    - {{name: server, image: "{IMAGE}"}}  # pinned
"""
TEMPLATE = "{{- if .Values.on }}\ncontainers:\n  - image: {{ .Values.image.repository }}\n"
SERVICE = f"services:\n  s:\n    ports: !reset []\n    image: {TRITON}:${{TAG:-24.10}}-py3\n"
BUILT = "services:\n  s:\n    build: {context: server, args: [TAG=24.08]}\n"
KUSTOMIZATION = f"images:\n  - {{name: {TRITON}, newTag: 25.02-py3}}\n"
VALUES = "image: {registry: r.io, repository: ml/triton, tag: %s}"


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments):
        write_files(tmp_path, files)
        return main(["init", *arguments])

    return run


def written():
    return find_settings(Path.cwd())[0]


@pytest.mark.parametrize(
    ("files", "targets"),
    [
        ({"Dockerfile": STAGES}, ["triton:24.10"]),
        ({"a é/gpu.Dockerfile": "\ufeff" + STAGES.replace("\n", "\r\n")}, ["triton:24.10"]),
        ({"Containerfile": STAGES.encode("utf-16")}, ["triton:24.10"]),
        ({"Dockerfile": f"# escape=`\nFROM `\n {IMAGE}\n\\\n"}, ["triton:24.10"]),
        ({"Dockerfile": f"FROM {IMAGE}@sha256:0a"}, [f"triton+image:{IMAGE}@sha256:0a"]),
        ({"Dockerfile": "FROM docker.io/tensorflow/serving:2.19.0"}, ["tfserving:2.19.0"]),
        ({"Dockerfile": "FROM seldonio/mlserver:1.7.1"}, ["mlserver:1.7.1"]),
        ({"Dockerfile": "# ==========\n" * 40 + STAGES}, ["triton:24.10"]),
        ({"Dockerfile": STAGES, "dockerfile.py": "from triton import x"}, ["triton:24.10"]),
        ({"compose.yaml": SERVICE}, ["triton:24.10"]),
        ({"compose.yaml": SERVICE, ".env": "export TAG='24.08' # old"}, ["triton:24.08"]),
        ({"compose.yaml": BUILT, "server/Dockerfile": STAGES}, ["triton:24.08"]),
        ({"k8s/all.yml": WORKLOADS}, ["triton:24.10"]),
        ({"base/all.yml": WORKLOADS, "kustomization.yaml": KUSTOMIZATION}, ["triton:25.02"]),
        ({"pod.yaml": "image: r:5000/x:1\nargs: [tritonserver]"}, ["triton+image:r:5000/x:1"]),
        (
            {"t.yaml": TEMPLATE, "values.yaml": VALUES % "24.10"},
            ["triton+image:r.io/ml/triton:24.10"],
        ),
        (
            {"Chart.yaml": "appVersion: v2", "values.yaml": VALUES % "''"},
            ["triton+image:r.io/ml/triton:v2"],
        ),
        ({"t.yaml": f"{TEMPLATE}  - image: '{IMAGE}'\n"}, ["triton:24.10"]),
        ({"Dockerfile": STAGES, "tests/k.yaml": KUSTOMIZATION}, ["triton:24.10"]),
        (
            {"Dockerfile": STAGES, "k.yaml": f"image: {TRITON}:24.08-py3"},
            ["triton:24.08", "triton:24.10"],
        ),
    ],
)
def test_the_servers_image_becomes_the_target(init, files, targets):
    assert init(files) == 0
    assert list(written().target) == targets


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (
            {"Dockerfile": f"ARG TAG\nFROM {TRITON}:$TAG"},
            "tritonserver:<TAG>, in which a part has no",
        ),
        (
            {"k.yaml": f"a:\n\timage: {IMAGE}"},
            "k.yaml was not read: it is not valid YAML, at line 2",
        ),
        ({"k.yaml": b" " * (2**21 + 1)}, "k.yaml was not read: it is over 2 MiB"),
    ],
)
def test_an_image_that_cannot_be_read_is_named_and_not_guessed(init, files, says, capsys):
    assert init(files | MODEL) == 0
    assert written().target == ()
    assert says in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        (["my models é/a/config.pbtxt", "my models é/b/1/model.onnx"], "my models é"),
        (["export/m/17/saved_model.pb", "tests/models/m/config.pbtxt"], "export"),
        (["m/model-settings.json", "env/pyvenv.cfg", "env/x/m/config.pbtxt", "src/model.py"], "m"),
    ],
)
def test_the_models_are_found(init, files, folder):
    assert init(dict.fromkeys(files, "")) == 0
    assert written().model_repository == Path.cwd() / folder


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_only_grows_and_a_second_run_changes_nothing(init, newline, capsys):
    before = f"\ufeff# Ours.{newline}[tool.ruff]{newline}line-length  =  99  # wide"
    added = [
        "",
        "",
        "[tool.servecheck]",
        'target = "triton:24.10"',
        'model-repository = "models"',
        "",
    ]
    after = (before + newline.join(added)).encode()

    assert init({"pyproject.toml": before, "Dockerfile": STAGES, **MODEL}) == 0
    assert Path("pyproject.toml").read_bytes() == after
    assert init({"Dockerfile": f"FROM {TRITON}:25.02-py3"}) == 0
    assert Path("pyproject.toml").read_bytes() == after
    assert "Its targets do not include triton:25.02." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "arguments", "says"),
    [
        ({}, [], "No server's image and no models"),
        ({f"f{n}/m/config.pbtxt": "" for n in range(11)}, [], "11 folders hold models: f0, f1"),
        ({**MODEL, "pyproject.toml": "[tool"}, [], "pyproject.toml cannot be read"),
        ({**MODEL, "pyproject.toml": "tool = {a = 1}"}, [], "Add these settings yourself"),
        (MODEL, ["--models=modles"], "modles is no folder"),
        (MODEL, ["--target=triton:99"], "is no Triton release"),
    ],
)
def test_what_cannot_be_settled_is_refused_with_nothing_written(
    init, files, arguments, says, capsys
):
    files = {"pyproject.toml": "", **files}

    assert init(files, *arguments) == 2
    assert says in capsys.readouterr().err
    assert Path("pyproject.toml").read_text() == files["pyproject.toml"]


def test_options_settle_what_the_files_leave_open(init):
    files = {**MODEL, "old/m/config.pbtxt": "", "Dockerfile": STAGES}

    assert init(files, "--models=old", "--target=triton:24.08") == 0
    assert (written().target, written().model_repository.name) == (("triton:24.08",), "old")
