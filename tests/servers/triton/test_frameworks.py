"""What a local server gets installed, and which frameworks a repository asks for."""

import pytest

from pytest_servecheck.servers.triton.frameworks import (
    frameworks_needed,
    frameworks_preloaded,
    requirements_for,
    runtime_of,
)
from tests.artifacts.libraries import build_library
from tests.launchers.booting import booted
from tests.launchers.places import PROCESS
from tests.running import write_files

PYTHON = 'backend: "python"'
PACKED = 'parameters { key: "EXECUTION_ENV_PATH" value { string_value: "env.tar.gz" } }'


@pytest.mark.parametrize(
    ("frameworks", "users_own", "expected"),
    [
        ([], [], ["numpy<2"]),
        (["onnx"], ["pillow"], ["numpy<2", "onnxruntime==1.32.0", "pillow"]),
        (["onnx"], ["NumPy==1.24.4"], ["numpy<2", "onnxruntime==1.32.0", "NumPy==1.24.4"]),
        (["onnx"], ["onnxruntime-gpu==1.19"], ["numpy<2", "onnxruntime-gpu==1.19"]),
        (["torch"], ["torch==2.4.1"], ["numpy<2", "torchvision", "torch==2.4.1"]),
        (["torch"], ["torchvision<0.20"], ["numpy<2", "torch", "torchvision<0.20"]),
        (
            ["tensorflow"],
            ["tensorflow_text==2.16"],
            ["numpy<2", "tensorflow", "tensorflow_text==2.16"],
        ),
        (
            ["onnx"],
            ["/w/onnxruntime-1.2-py3-none-any.whl"],
            ["numpy<2", "/w/onnxruntime-1.2-py3-none-any.whl"],
        ),
    ],
)
def test_the_users_pins_win(frameworks, users_own, expected):
    assert requirements_for(frameworks, users_own, "3.11") == expected


def test_an_older_python_gets_the_newest_that_it_can_have():
    assert requirements_for(["onnx"], [], "3.9") == ["numpy<2", "onnxruntime<=1.32.0"]


@pytest.mark.parametrize(
    ("files", "runtime", "needed"),
    [
        ({"1/model.onnx": ""}, "onnx", ("onnx",)),
        ({"config.pbtxt": 'platform: "pytorch_libtorch"\r\n'}, "torch", ("torch",)),
        ({"1/model.savedmodel/saved_model.pb": ""}, "tensorflow", ("tensorflow",)),
        ({"config.pbtxt": 'backend: "paddle"'}, "paddle", ("paddle",)),
        ({"config.pbtxt": 'backend: "fil"'}, "fil", ()),
        ({"1/weights.bin": ""}, None, ()),
        ({"1/model.py": "import numpy  # not torch"}, "python", ()),
        ({"1/model.py": "def f():\n  from torch.nn import Linear"}, "python", ("torch",)),
        (
            {"1/model.py": "import helper, tensorflow.io", "1/helper.py": "import onnxruntime"},
            "python",
            ("onnx", "tensorflow"),
        ),
        ({"config.pbtxt": f"{PYTHON} {PACKED}", "1/model.py": "import torch"}, "python", ()),
    ],
)
def test_a_model_brings_in_what_it_needs(tmp_path, files, runtime, needed):
    folder = write_files(tmp_path / "modèle 1", files)

    assert (runtime_of(folder), frameworks_needed([folder])) == (runtime, needed)


@pytest.mark.parametrize(
    ("preload", "expected"),
    [
        ("_regex_split_ops.so", {"tensorflow"}),
        ("./ops/op.so", {"torch"}),
        ("./ops/libc10.so", set()),
        ("libjemalloc.so.2", set()),
        ("./pointer.so", set()),
        ("./absent/_ops.so", set()),
    ],
)
def test_a_preload_brings_the_framework_that_it_needs(tmp_path, preload, expected):
    write_files(tmp_path, {"pointer.so": "version https://git-lfs"})
    build_library(tmp_path / "ops/libc10.so", "int part(void) { return 1; }")
    build_library(
        tmp_path / "ops/op.so", "int part(void); int op(void) { return part(); }", "-lc10"
    )

    assert frameworks_preloaded([preload], tmp_path) == expected


@pytest.mark.frameworks
@pytest.mark.matrix
def test_a_server_with_a_preload_starts_without_the_frameworks_setting(tmp_path):
    with booted(tmp_path, PROCESS, 'preload = "_regex_split_ops.so"') as server:
        assert server.spec.hosted == ("tensorflow",)
        assert server.http.live()
