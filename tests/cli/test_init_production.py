"""`init` carries over what production does, and its next command makes a plan that can run."""

import os
import shlex
from pathlib import Path

import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.launchers.container import daemon, images
from tests.running import write_files

BASE = "FROM nvcr.io/nvidia/tritonserver:24.10-py3\n"
MODEL = {"models/m/config.pbtxt": "", "models/m/1/model.py": ""}
MLSERVER = {"ml/m/model-settings.json": '{"name": "churn", "implementation": "a.B"}'}
SECRET = "q8Zr4LmX2vTb9Kw1"
SHM = "--backend-config=python,shm-default-byte-size=4194304"


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Returns the targets of the next command, and those of the settings."""

    def no_daemon():
        raise SetupError("No container daemon answers.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(daemon, "connect", no_daemon)

    def run(files, *arguments):
        write_files(tmp_path, files)
        assert main(["init", *arguments]) == 0
        run.said = capsys.readouterr().out
        words = shlex.split(run.said.rpartition("Next: ")[2])
        first = [each.partition("=")[2] for each in words if "-target=" in each]
        return [
            make_plan(given, tmp_path).targets for given in ({"target": first} if first else {}, {})
        ]

    return run


def served(targets):
    return {each.runs: os.path.relpath(each.settings.model_repository) for each in targets}


@pytest.mark.parametrize("arguments", [[], ["--models=models"], ["--models=ml"]])
def test_each_server_gets_its_own_models_and_settings(init, arguments):
    dockerfile = f'{BASE}CMD ["tritonserver", "{SHM}"]'
    files = {"Dockerfile": dockerfile, "ml/Dockerfile": "FROM seldonio/mlserver:1.7.1-sklearn"}

    first, production = init(files | MODEL | MLSERVER, *arguments)

    assert served(first) == {"triton+local:2.51": "models", "mlserver+local:1.7.1": "ml"}
    assert list(served(production).values()) == ["models", "ml"]
    assert [each.settings.arguments for each in (*first, *production)] == [(SHM,), ()] * 2


def test_models_with_no_image_get_a_local_server_of_their_kind(init):
    first, production = init({"requirements.txt": "scipy==1.13.1\n"} | MODEL | MLSERVER)

    assert served(first) == served(production)
    assert {each.server: each.settings.requirements for each in first} == {
        "triton": ("scipy==1.13.1",),
        "mlserver": (),
    }


@pytest.mark.parametrize(
    ("tag", "local"), [("21.08", "2.36"), ("24.01", "2.43"), ("24.05", "2.46"), ("25.06", "2.51")]
)
def test_an_image_that_cannot_run_here_gets_the_nearest_local_server(init, tag, local):
    first, production = init({"Dockerfile": BASE.replace("24.10", tag)} | MODEL)

    assert [first[0].runs, production[0].runs] == [f"triton+local:{local}", f"triton:{tag}"]


def test_an_image_that_is_here_is_used_unless_it_lacks_the_packages(init, monkeypatch):
    monkeypatch.setattr(daemon, "connect", lambda: None)
    monkeypatch.setattr(images, "find_image", lambda *_: True)

    [plain], _ = init({"Dockerfile": BASE} | MODEL)
    Path("pyproject.toml").unlink()
    [extended], _ = init({"Dockerfile": f"{BASE}RUN pip install scipy"})

    assert [plain.runs, extended.runs] == ["triton:24.10", "triton+local:2.51"]


@pytest.mark.parametrize(
    ("lines", "packages"),
    [
        ('RUN pip3 install --no-cache-dir -U pip "a>=1,<2" \\\n  b[x]==2', ["a>=1,<2", "b[x]==2"]),
        ("RUN apt-get install -y gcc && python3 -m pip install a; rm -rf /x", ["a"]),
        ("COPY deploy/pins.txt /tmp/\nRUN pip install -r /tmp/pins.txt b", ["pinned==1", "b"]),
        ('RUN ["uv", "pip", "install", "--timeout", "60", "a"]', ["a"]),
        ("ARG V=3\nRUN pip install a==${V} b==$UNSET . -e src > /dev/null", ["a==3"]),
        ("RUN <<END\nset -e\npip install a\nEND", ["a"]),
        ("RUN pip install numpy==2.1.0 a", ["a"]),
        (f"RUN pip install a\n{BASE}RUN pip install b", ["b"]),
    ],
)
def test_what_the_dockerfile_installs_goes_to_the_local_server(init, lines, packages):
    [local], _ = init({"Dockerfile": BASE + lines, "deploy/pins.txt": "pinned==1\n"} | MODEL)

    assert list(local.settings.requirements) == packages


FLAGS = f"--model-repository /models --http-port=9000 {SHM} --http-max-input-size 99"
PRELOAD = "/ops/libop.so"


@pytest.mark.parametrize(
    "files",
    [
        {"Dockerfile": f"{BASE}ENV A=1 LD_PRELOAD={PRELOAD}\nCMD tritonserver {FLAGS}"},
        {
            "Dockerfile": f'{BASE}ENV A 1\nENTRYPOINT ["/app/start.sh"]',
            "bin/start.sh": f"echo tritonserver\nLD_PRELOAD={PRELOAD} "
            f"tritonserver \\\r\n {FLAGS} &",
        },
        {
            "Dockerfile": f"{BASE}ENV A=0\nCMD tritonserver --log-verbose=1",
            "compose.yaml": f"services:\n s:\n  build: .\n"
            f"  command: bash -c 'tritonserver {FLAGS}'\n"
            f"  environment: [A=1, LD_PRELOAD={PRELOAD}]",
        },
        {
            "pod.yaml": f"image: {BASE[5:]}command: [tritonserver]\nargs: {FLAGS.split()}\n"
            f"env: [{{name: A, value: '1'}}, {{name: LD_PRELOAD, value: {PRELOAD}}}]"
        },
    ],
    ids=["dockerfile", "script", "compose", "kubernetes"],
)
def test_arguments_variables_and_preloads(init, files):
    [local], [image] = init(files | MODEL)

    assert image.settings.arguments == (SHM, "--http-max-input-size=99")
    assert (image.settings.env, image.settings.preload) == ({"A": "1"}, (PRELOAD,))
    assert (local.settings.arguments, local.settings.env) == ((SHM,), {"A": "1"})
    assert not local.settings.preload
    assert PRELOAD in init.said.partition("is not given")[2]


@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        {"Dockerfile": f"{BASE}ENV HF_TOKEN={SECRET} B=x{SECRET}"},
        {"Dockerfile": f"{BASE}ARG HF_TOKEN={SECRET}\nENV B=a-$HF_TOKEN"},
        {"Dockerfile": f"{BASE}ENV B=postgres://me:{SECRET}@db/x"},
        {"Dockerfile": f"{BASE}CMD tritonserver --cache-config=redis,password={SECRET}"},
        {"Dockerfile": f"{BASE}RUN pip install -i https://me:{SECRET}@pkg.example/simple a"},
        {
            "Dockerfile": f"{BASE}RUN pip install -r r.txt",
            "r.txt": f"numpy>=2\na @ https://{SECRET}@pkg.example/a.whl",
        },
        {
            "compose.yaml": f"services:\n s:\n  image: {BASE[5:]}  environment: {{B: '${{B}}'}}",
            ".env": f"B={SECRET}",
        },
    ],
)
def test_no_secret_is_copied_or_shown(init, monkeypatch, files, is_exported):
    if is_exported:
        monkeypatch.setenv("HF_TOKEN", SECRET)
        monkeypatch.setenv("B", SECRET)

    init(files | MODEL)

    assert SECRET not in Path("pyproject.toml").read_text() + init.said


def test_a_file_stays_the_source_when_one_of_its_packages_does_not_fit(init):
    init({"Dockerfile": f"{BASE}RUN pip install -r r.txt", "r.txt": "numpy>=2\na==1"} | MODEL)
    Path("r.txt").write_text("numpy>=2\na==2")

    [local] = make_plan({"target": "triton+local:2.51"}, Path.cwd()).targets

    assert local.settings.requirements == ("a==2",)


def test_each_folder_of_models_gets_a_target_with_the_files_that_lie_with_it(init):
    settings = MLSERVER["ml/m/model-settings.json"]
    files = {f"{each}/model-settings.json": settings for each in ("a", "deep/b", "deep/er/c")}
    files |= {"deep/b/Dockerfile": "FROM seldonio/mlserver:1.6.1\nRUN pip install x"}

    first, _ = init(files | {"a/requirements.txt": "y", "src/train.py": ""})

    assert {
        os.path.relpath(each.settings.model_repository): (each.what, each.settings.requirements)
        for each in first
    } == {"a": ("1.7.1", ("y",)), "deep/b": ("1.6.1", ("x",)), "deep/er": ("1.7.1", ())}


def test_the_report_of_a_model_at_the_top_lies_outside_it(init, tmp_path):
    init({"model-settings.json": "{}"})

    assert not Path(init.said.split("report=")[-1].strip()).absolute().is_relative_to(tmp_path)


FOLDER = ("config.json", "tokenizer_config.json")
WEIGHTS = {f"llm/smol/{name}": "" for name in (*FOLDER, "model.safetensors")}
TOKENIZER = {f"tokenizer/{name}": "" for name in FOLDER}
LLAMA = "services:\n s:\n  image: ghcr.io/ggml-org/llama.cpp:server-cuda-b9000\n"


@pytest.mark.parametrize(
    ("files", "first", "production"),
    [
        ({"m/a.gguf": "", "m/b.gguf": ""}, {"llamacpp+local:9222": "m"}, None),
        ({"a.gguf": "", "Modelfile": "FROM ./a.gguf"}, {"ollama+local:0.24.0": "."}, None),
        (WEIGHTS | TOKENIZER, {"vllm:0.32.0": "llm"}, None),
        ({"c.yaml": LLAMA, "m/a.gguf": ""}, {"llamacpp+local:9222": "m"}, {"llamacpp:9000": "m"}),
        (
            {"Dockerfile": "FROM ollama/ollama:0.13.0", "m/a.gguf": ""},
            {"ollama+local:0.24.0": "m"},
            {"ollama:0.13.0": "m"},
        ),
        (MODEL | WEIGHTS | {"models/m/1/a.gguf": ""}, {"triton+local:2.51": "models"}, None),
    ],
)
def test_a_text_model_gets_a_text_server(init, files, first, production):
    assert list(map(served, init(files))) == [first, production or first]


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        (
            {
                "c.yaml": f"{LLAMA}  command: -m /m/a.gguf --port 80 -c 4096 -n -1 --jinja "
                f"--api-key {SECRET}\n  environment: [LLAMA_ARG_HOST=0.0.0.0]",
                "m/a.gguf": "",
            },
            ("-c", "4096", "-n", "-1", "--jinja"),
        ),
        (
            {
                "k.yaml": "image: vllm/vllm-openai:v0.30.0\n"
                "args: [org/smol, --max-model-len, '512', --served-model-name, a, b]",
                **WEIGHTS,
            },
            ("--max-model-len", "512"),
        ),
    ],
)
def test_a_text_server_gets_its_flags_word_by_word(init, files, arguments):
    for [target] in init(files):
        assert (target.settings.arguments, target.settings.env) == (arguments, {})
