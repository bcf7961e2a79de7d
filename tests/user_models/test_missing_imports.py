"""A module that a load will miss is named before a server starts, and no other module is."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.user_models.catalog import read_catalog
from pytest_servecheck.user_models.missing_imports import missing_imports
from tests.running import PROJECT, run_servecheck, write_files

CONFIG = 'backend: "python"\n' + "".join(
    f'{kind} {{ name: "{kind}" data_type: TYPE_FP32 dims: [1] }}\n' for kind in ("input", "output")
)
CLASS = "class TritonPythonModel:\n  def execute(self, requests): pass\n"
INSTALLED = {
    "there.py": "def prepare(): pass",
    "vendoring.py": "import sys\nsys.path.append(__file__[:-3] + '_own')",
    "vendoring_own/vendored.py": "",
    "crashing.py": "import os\nos._exit(3)",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    write_files(home / f"lib/python{sysconfig.get_python_version()}/site-packages", INSTALLED)
    return home / "bin/python"


@pytest.fixture
def found(tmp_path, python):
    def find(files, **settings):
        target = make_plan({"models": "models", **settings}, write_files(tmp_path, files)).targets[
            0
        ]
        return missing_imports(target, read_catalog(target).checked[0], lambda: python)

    return find


def triton(code, config="", **beside):
    others = {f"models/m/1/{name.replace('_S_', '/')}.py": text for name, text in beside.items()}
    return {"models/m/config.pbtxt": CONFIG + config, "models/m/1/model.py": code, **others}


def mlserver(code, parameters="{}"):
    settings = f'{{"implementation": "runtime.Model", "parameters": {parameters}}}'
    return {"models/m/model-settings.json": settings, "models/m/runtime.py": code}


def test_all_are_named_at_once_with_their_lines_and_packages(found):
    code = (
        "import there, triton_python_backend_utils\nfrom PIL import Image\nimport tools.text\n"
        f"{CLASS}  def initialize(self, args):\n    import gone.inner\n"
    )

    [finding] = found(triton(code, tools_S___init__="", tools_S_text="\nimport yaml"))

    assert finding.evidence.splitlines() == [
        "m/1/model.py:2 imports PIL",
        "m/1/tools/text.py:2 imports yaml",
        "m/1/model.py:7 imports gone",
    ]
    assert '"pillow" and "pyyaml" and the package that provides gone' in finding.fix


@pytest.mark.parametrize(
    ("files", "target"),
    [
        (mlserver("import shared") | {"models/shared.py": "import gone"}, "mlserver+local:1.7.1"),
        (mlserver("class Model:\n async def load(self):\n  import gone"), "mlserver+local:1.7.1"),
        ({"models/m/model.py": "import gone"}, "kserve+local:0.21.0"),
    ],
)
def test_on_the_other_servers(found, files, target):
    assert found(files, target=target)[0].evidence.endswith("imports gone")


IN_DOUBT = {
    "try": triton("try:\n  import gone\nexcept ImportError:\n  pass"),
    "if": triton("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n  import gone"),
    "function": triton("def train():\n  import gone"),
    "after a return": triton(f"{CLASS}  def initialize(s, a):\n    if a: return\n    import gone"),
    "decorated": triton(f"{CLASS}  @forgiving\n  def initialize(s, a):\n    import gone"),
    "optional own module": triton("try:\n  import own\nexcept: pass", own="import gone"),
    "shadowed own module": triton("import there", there="import gone"),
    "member of a package": triton("from p import a", p_S___init__="a = 1", p_S_a="import gone"),
    "copy of the server's": triton(
        "import triton_python_backend_utils", triton_python_backend_utils="import gone"
    ),
    "above the version": triton("import own") | {"models/m/own.py": ""},
    "misplaced": triton("import own", lib_S_own=""),
    "sys.path": triton("import own, gone", own="import sys\nsys.path.append('/opt')"),
    "from sys": triton("from sys import path\npath.append('/opt')\nimport gone"),
    "pip": triton("import os\nos.system('pip install gone')\nimport gone"),
    "a stranger's call": triton("import there\nthere.prepare()\nimport gone"),
    "vendored": triton("import vendoring, vendored"),
    "vendored by an optional one": triton("try:\n  import vendoring\nexcept: 0\nimport vendored"),
    "no answer": triton("import crashing, gone"),
    "unread": triton("import own, gone", own="def ("),
    "gpu": triton("import cupy"),
    "own stub": triton("import gone") | {"models/m/triton_python_backend_stub": ""},
    "packed": triton(
        "import gone", 'parameters { key: "EXECUTION_ENV_PATH" value { string_value: "e" } }'
    ),
    "unserved version": triton("import gone") | {"models/m/2/model.py": ""},
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_what_may_be_found_or_never_be_imported_is_left_to_the_load(found, case):
    assert found(IN_DOUBT[case]) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "triton:24.10"},
        {"target": "triton+url:http://127.0.0.1:1"},
        {"target": f"triton+local:{Path(sys.executable)}"},
        {"env": {"PYTHONPATH": "/opt"}},
    ],
)
def test_nothing_is_said_of_packages_that_we_cannot_see(found, settings):
    assert found(triton("import gone"), **settings) == []


def test_nor_of_an_mlserver_model_with_its_own_environment(found):
    files = mlserver("import gone", '{"environment_tarball": "e.tar.gz"}')

    assert found(files, target="mlserver+local:1.7.1") == []


def test_a_run_starts_no_server_for_the_model_or_its_caller(tmp_path):
    caller = {
        "models/outer/config.pbtxt": CONFIG,
        "models/outer/1/model.py": f"{CLASS}def call(pb): pb.InferenceRequest(model_name='m')",
    }
    write_files(tmp_path, triton(f"import numpy, gone\nimport lost\n{CLASS}") | caller)

    run = run_servecheck(
        tmp_path, "--servecheck-models=models", "--servecheck-only=model", report="r"
    )

    failed = [name for name, outcome in run.outcomes().items() if outcome == "failed"]
    assert (run.exit_code, failed) == (1, ["model.files:m"]), run
    assert "The model imports gone, lost, which" in run.output
    assert run.outcomes()["model.loads:outer"] == "not-run"
    assert not list(tmp_path.glob("r/**/*.log"))
    assert not run.report["targets"][0].get("version")


@pytest.mark.matrix
def test_a_gate_whose_only_model_misses_one_is_blocked(tmp_path):
    write_files(
        tmp_path,
        {"models/scorer/config.pbtxt": CONFIG, "models/scorer/1/model.py": f"import gone\n{CLASS}"},
    )
    old = f"--servecheck-baseline-models={PROJECT}/examples/downstream/models"

    run = run_servecheck(tmp_path, "--servecheck-models=models", "--servecheck-only=model", old)

    assert run.exit_code == 1, run
    assert "BLOCKED" in run.output, run
