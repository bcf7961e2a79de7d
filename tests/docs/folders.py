"""What a reader has in their folder when they type the commands of a page."""

import re
import shutil

from tests.artifacts.onnx_files import onnx_model
from tests.committing import commit
from tests.diagnosis.support import EXAMPLES, write_model
from tests.docs.pages import blocks_of
from tests.report.building import plain_report, store
from tests.running import PROJECT, write_files
from tests.servers.text.support import write_models
from tests.user_models.faulty_models import FAULTY
from tests.user_models.writing import config, model, write_project

_TODAY_AND_NEXT = """
[tool.servecheck.targets]
today = { spec = "triton+local:2.51", model-repository = "models" }
next = { spec = "triton+local:2.51", model-repository = "next/models" }
"""
_LOAD_ERROR = (
    "E0101 10:00:00.000000 1 model_lifecycle.cc:642] failed to load 'ranker' version 1: Internal: "
    "onnx runtime error 7: Load model from /models/ranker/1/model.onnx failed:"
    "Protobuf parsing failed."
)
_LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1024\n"


def file_of(block):
    """The file that a block is, if its first line names one."""
    named = re.match(r"# (\S+\.\w+)(, continued)?\n", block.text)
    return named and named[1]


def empty(folder):
    pass


def a_model(folder):
    shutil.copytree(EXAMPLES / "quickstart/models", folder / "models")


def downstream(folder):
    """Without its limit on latency, which would make this a timed test."""
    shutil.copytree(EXAMPLES / "downstream", folder, dirs_exist_ok=True)
    settings = folder / "pyproject.toml"
    settings.write_text(re.sub(r"(?m)^max-ratio.*\n", "", settings.read_text()))


def a_deployment(folder):
    a_model(folder)
    service = "services:\n  triton:\n    image: nvcr.io/nvidia/tritonserver:24.10-py3\n"
    write_files(folder, {"compose.yaml": service})
    for job in ("l4", "h100"):
        store(folder / "reports" / job, plain_report(job))


def own_tests(folder):
    blocks = blocks_of(PROJECT / "docs/guides/own-tests.md")
    write_files(folder, {file_of(block): block.text for block in blocks if file_of(block)})


def a_crop_model(folder):
    write_project(folder, {"crop": FAULTY["crop"].files})


def an_upgrade(folder):
    write_project(folder, {"shifted": model(), "unloadable": model()})
    changed = {
        "shifted": model('return {"y": 2.02 * x}'),
        "unloadable": model(at_load="import a_package_that_is_not_there"),
    }
    write_project(folder / "next", changed)
    with (folder / "pyproject.toml").open("a") as settings:
        settings.write('target = "triton+local:2.51"\n' + _TODAY_AND_NEXT)
    commit(folder)


def a_report_of_releases(folder):
    store(folder / "build/matrix", plain_report("matrix"))


def two_faulty_models(folder):
    """`kubectl` stands in for a cluster, and prints one line of a pod's log."""
    export = onnx_model(ir=10)
    export.producer_name, export.producer_version = "pytorch", "2.5.0"
    signature = config(backend="onnxruntime", batch=0, inputs=(), outputs=())
    for repository, content in (("export", export.SerializeToString()), ("models", _LFS_POINTER)):
        write_model(folder / repository, signature, {"1/model.onnx": content}, "ranker")
    write_files(folder, {"bin/kubectl": f'#!/bin/sh\necho "{_LOAD_ERROR}"\n'})
    (folder / "bin/kubectl").chmod(0o755)


def a_misplaced_batch(folder):
    example = EXAMPLES / "serving-request"
    shutil.copytree(example / "models/series", folder / "models/series")
    shutil.copy(example / "broken/series.log", folder / "error.json")
    shutil.copy(example / "broken/series.json", folder / "body.json")


def a_scikit_learn_model(folder):
    pickled = (PROJECT / "model_zoo/regression/model.joblib").read_bytes()
    write_files(folder, {"models/prices/model.joblib": pickled})


def text_models(folder):
    write_models(folder / "models", "ollama")
