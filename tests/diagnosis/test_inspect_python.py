"""Python models, their environments, and compiled libraries."""

import pickle

import pytest

from tests.artifacts.libraries import build_library
from tests.diagnosis.support import CODE, PYTHON, inspect, only, python_model, write_model
from tests.diagnosis.triton_cases import PACKED, archive, environment

WARNING = {"severity": "warning"}
MEGABYTE = 2**20


def packed_model(
    root, code="", python="3.10", packages=("numpy-1.26.4.dist-info", "numpy"), **more
):
    names = [f"lib/python{python}/site-packages/{each}" for each in packages]
    files = {"1/model.py": code + CODE, "env.tar.gz": archive("bin/activate", *names), **more}
    return python_model(root, PACKED, files)


def test_an_environment_has_what_the_code_imports(tmp_path):
    optional = "import json, numpy\ntry:\n    import scipy, helper\nexcept ImportError:\n    pass\n"

    assert inspect(packed_model(tmp_path / "a", optional, **{"1/helper.py": "import scipy"})) == []
    only(inspect(packed_model(tmp_path / "b", "import scipy.io\n")), "model.missing-import", "py:1")
    indirect = packed_model(
        tmp_path / "c", "import tools.io\n", **{"tools/__init__.py": "import cv2"}
    )
    only(inspect(indirect), "model.missing-import", "'cv2'", "tools/__init__.py:1")
    only(
        inspect(packed_model(tmp_path / "d", packages=["six.py"])), "model.missing-import", "numpy"
    )


def test_an_import_is_only_suspect_where_the_search_path_is_unknown(tmp_path):
    plain = python_model(tmp_path / "a", files={"1/model.py": f"import torch\n{CODE}"})
    extended = packed_model(tmp_path / "b", "import sys\nsys.path.append('/x')\nimport torch\n")

    only(inspect(plain), "model.missing-import", "promises only NumPy", **WARNING)
    assert inspect(plain, stock_image=False) == []
    only(inspect(extended), "model.missing-import", **WARNING)


def test_an_environment_must_suit_the_stub(tmp_path):
    newer = packed_model(tmp_path / "a", python="3.12")
    numpy_2 = {"packages": ("numpy-2.1.0.dist-info", "numpy")}

    only(inspect(newer, "24.10"), "model.environment", "Python 3.12", "built for 3.10")
    assert inspect(newer, "24.11") == []
    only(inspect(packed_model(tmp_path / "b", **numpy_2), "24.10"), "model.numpy-2", "numpy<2")
    assert inspect(packed_model(tmp_path / "c", python="3.12", **numpy_2), "24.11") == []


def test_the_path_of_an_environment(tmp_path):
    one_sign = python_model(tmp_path / "a", environment("$TRITON_MODEL_DIRECTORY/env.tar.gz"))
    elsewhere = python_model(tmp_path / "b", environment("/opt/absent/env.tar.gz"))

    only(inspect(one_sign), "model.environment", "with both signs")
    only(inspect(elsewhere), "model.unread", "not on this machine", **WARNING)


def test_code_is_parsed_by_the_grammar_of_the_images_python(tmp_path):
    folder = python_model(tmp_path, files={"1/model.py": f"match 1:\n    case _: pass\n{CODE}"})

    only(inspect(folder, "23.04"), "model.python-code", "not valid Python 3.8")
    assert inspect(folder, "23.05") == []


def test_code_that_calls_an_absent_model(tmp_path):
    code = f"{CODE}        InferenceRequest(model_name='other')\n"
    folder = python_model(tmp_path, files={"1/model.py": code})

    only(inspect(folder), "model.missing-dependency", "'other'", **WARNING)
    python_model(tmp_path, name="other")
    assert inspect(folder) == []


def test_pickles_beside_the_code(tmp_path):
    def found(content):
        return inspect(python_model(tmp_path, files={"1/state.pkl": content}))

    assert found(pickle.dumps({"a": [1.5]})) == []
    only(found(pickle.dumps({"a": [1.5]})[:-3]), "model.damaged-file", "cut off")
    only(found(b"\x80\x02c__main__\nScaler\n."), "model.missing-import", "'Scaler'", **WARNING)
    only(found(b"\x80\x02csklearn.svm\nSVC\n."), "model.unread", "'sklearn'", **WARNING)


def test_instances_against_shared_memory(tmp_path):
    for name in "ab":
        python_model(tmp_path, "instance_group { count: 2 kind: KIND_CPU }", name=name)

    too_small = inspect(tmp_path, "23.08", shm_size=200 * MEGABYTE)
    assert only(too_small, "model.shared-memory", "reserve 256 MB", "200 MB").model is None
    only(inspect(tmp_path / "a", "23.08"), "model.shared-memory", "64 MB by default", **WARNING)
    assert inspect(tmp_path, "23.08", shm_size=512 * MEGABYTE) == []
    assert inspect(tmp_path, "23.09") == []


@pytest.mark.parametrize(
    ("backend", "release", "says"),
    [
        ("python", "20.09", "it came in 20.10"),
        ("vllm", "24.10", "-vllm-"),
        ("pyhton", "24.10", "'python'?"),
    ],
)
def test_a_backend_that_the_image_lacks(tmp_path, backend, release, says):
    folder = write_model(tmp_path, PYTHON.replace("python", backend), {"1/model.py": CODE})

    (finding,) = [each for each in inspect(folder, release) if each.rule == "model.backend"]

    assert says in f"{finding.cause} {finding.fix}"
    assert finding.severity == ("error" if backend == "python" else "warning")


def test_a_library_built_against_another_version_of_its_neighbour(tmp_path):
    folder = python_model(tmp_path)
    build_library(folder / "libcore.so", "int core_old(void) { return 1; } int core_new;")
    source = "extern int core_new; int op(void) { return core_new; }"
    build_library(folder / "op.so", source, "-lcore", "-Wl,-rpath,$ORIGIN")
    assert inspect(folder, None) == []

    build_library(folder / "libcore.so", "int core_old(void) { return 1; }")
    only(inspect(folder, None), "model.library", "needs the symbol 'core_new'")
    (folder / "libcore.so").unlink()
    assert [each.rule for each in inspect(folder, None)] == ["model.library", "model.unread"]


def test_a_library_that_needs_a_newer_glibc(tmp_path):
    folder = python_model(tmp_path)
    # This function came in glibc 2.30.
    build_library(folder / "op.so", "int gettid(void); int op(void) { return gettid(); }")

    only(inspect(folder, "20.11"), "model.library", "needs glibc 2.30", "has 2.27")
    assert inspect(folder, "20.12") == []


def test_a_preloaded_library_with_its_own_re2(tmp_path):
    library = build_library(tmp_path / "text.so", "int _ZN3re23RE24InitEv(void) { return 0; }")
    folder = python_model(tmp_path)

    only(inspect(folder, preload=(str(library),)), "model.symbol-clash", "RE2", **WARNING)
