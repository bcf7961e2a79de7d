"""The whole suite on real servers: each failure is a listed defect, and the list is not stale."""

import os
import shlex
import subprocess

import pytest

from pytest_servecheck.core.waiting import wait_until
from pytest_servecheck.launchers.process import free_ports
from tests.running import SERVECHECK, run_command, run_servecheck, write_files
from tests.servers.text.support import LLAMA_CPP, OLLAMA, program_of, write_models

OLDER = [
    *(f"llamacpp+local:{each}" for each in (5649, 6441, 6999, 7423, 8224)),
    *(f"ollama+local:0.{each}" for each in ("5.12", "6.8", "9.0", "11.4", "12.10", "13.0", "17.7")),
]


def assert_conforms(run):
    assert run.exit_code == 0, run
    assert sum(each["exercised"] for each in run.results) == len(run.results) >= 60
    assert {each["outcome"] for each in run.results} == {"passed", "known"}


@pytest.fixture(scope="module")
def empty_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.slow
@pytest.mark.parametrize("target", [LLAMA_CPP, OLLAMA])
def test_a_default_run_from_an_empty_cache(tmp_path, empty_cache, target):
    home = tmp_path / "home"
    # Were these to reach a server, it would want a key, or keep its models in the user's home.
    env = {"LLAMA_API_KEY": "k", "OLLAMA_MODELS": home / "models", "HOME": home}
    home.mkdir()

    run = run_servecheck(
        tmp_path, f"--servecheck-target={target}", env={**env, "SERVECHECK_CACHE_DIR": empty_cache}
    )

    assert_conforms(run)
    assert "from conda-forge (once)" in run.output
    assert [each.name for each in home.iterdir()] == []


@pytest.mark.matrix
@pytest.mark.parametrize("target", OLDER)
def test_an_older_release(tmp_path, target):
    assert_conforms(run_servecheck(tmp_path, f"--servecheck-target={target}"))


@pytest.mark.slow
def test_a_running_server(tmp_path):
    """It has the zoo's generator and wants a key. Nothing is known of it, so a defect fails."""
    assert run_command(tmp_path, [*SERVECHECK, "zoo", "zoo", "--server=llamacpp"]).exit_code == 0
    [port], name = free_ports(1), "servecheck-generator"
    flags = f"-m zoo/{name}/model.gguf -a {name} -t 1 --port {port} --api-key sesame-1234 --offline"
    settings = f"""
        [tool.servecheck]
        target = "openai+url:http://127.0.0.1:{port}/v1"
        headers = {{ Authorization = "Bearer sesame-1234" }}
        pace = 0
        [tool.servecheck.models.{name}]
        [tool.servecheck.models.mistyped]
    """
    test = f"""
def test_mine(servecheck_serve):
    served = servecheck_serve("{name}")
    assert served.base_url == "http://127.0.0.1:{port}/v1"
    assert served.complete({{"prompt": "?", "temperature": 0}}).text == "Nothing was asked."
"""
    write_files(tmp_path, {"pyproject.toml": settings, "test_mine.py": test})
    rules = (
        "generation.answers generation.tool-choice-named generation.malformed embeddings.pooling"
    )
    rules += " model.loads model.streams model.stress"
    command = ["timeout", "120", program_of(LLAMA_CPP), *shlex.split(flags)]

    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, stderr=log) as server,
    ):
        try:
            assert wait_until(lambda: "is listening" in (tmp_path / "log").read_text(), 60)
            run = run_servecheck(tmp_path, *(f"--servecheck-rule={each}" for each in rules.split()))
        finally:
            server.terminate()

    outcomes = run.outcomes()
    assert outcomes["generation.answers:stream"] == outcomes[f"model.streams:{name}"] == "passed"
    assert outcomes["generation.tool-choice-named"] == outcomes["model.loads:mistyped"] == "failed"
    assert outcomes["generation.malformed:no-messages"] == "not-run"
    assert outcomes[f"model.stress:{name}"] == outcomes["model.streams:mistyped"] == "not-run"
    assert "servecheck zoo" in run.result("embeddings.pooling")["message"]
    assert "test_mine.py ." in run.output
    assert "sesame-1234" not in run.output


@pytest.mark.slow
def test_the_users_models_fail_for_their_own_faults(tmp_path):
    models = write_models(tmp_path / "models")
    write_files(models, {"cut.gguf": (models / "chat/model.gguf").read_bytes()[:-9000]})
    test = """
def test_two_at_once(servecheck_serve):
    chat, embed = servecheck_serve("chat"), servecheck_serve("models/embed/model.gguf")
    assert chat.base_url != embed.base_url
    assert chat.complete({"prompt": "?", "temperature": 0}).text == "Nothing was asked."
    assert len(embed.embed({"input": "fox"}).vectors[0]) == 128
"""
    write_files(tmp_path, {"test_mine.py": test})
    options = ("--servecheck-models=models", "--servecheck-only=model")

    run = run_servecheck(tmp_path, f"--servecheck-target={LLAMA_CPP}", *options)

    failed = {name for name, outcome in run.outcomes().items() if outcome == "failed"}
    assert failed == {"model.files:cut", "model.loads:cut"}, run
    assert "cut.gguf is cut off" in run.result("model.files:cut")["message"]
    assert (
        run.outcomes()["model.stops:chat"] == run.outcomes()["model.batch-rows:embed"] == "passed"
    )
    assert run.report["problems"] == [f"These models answered no request on {LLAMA_CPP}: 'cut'."]
    assert "test_mine.py ." in run.output


@pytest.mark.matrix
def test_a_server_that_leaks(tmp_path):
    """A library makes the real server keep memory whenever it accepts a connection."""
    source = """
        #include <dlfcn.h>
        #include <cstdlib>
        #include <cstring>
        extern "C" int accept4(int socket, void *address, void *size, int flags) {
            memset(malloc(200000), 1, 200000);
            return ((decltype(&accept4)) dlsym(RTLD_NEXT, "accept4"))(socket, address, size, flags);
        }
    """
    settings = f'[tool.servecheck]\npreload = "{tmp_path}/leak.so"'
    write_files(tmp_path, {"leak.cc": source, "pyproject.toml": settings})
    assert run_command(tmp_path, shlex.split("g++ -shared -fPIC -o leak.so leak.cc")).exit_code == 0
    model = write_models(tmp_path / "models") / "chat"
    options = (
        f"--servecheck-models={model}",
        "--servecheck-rule=model.leak",
        "--servecheck-stress=2",
    )

    run = run_servecheck(tmp_path, f"--servecheck-target={LLAMA_CPP}", *options)

    assert run.result("model.leak")["symptom"] == "leak", run


@pytest.mark.docker
@pytest.mark.matrix
@pytest.mark.parametrize("target", [OLLAMA, LLAMA_CPP])
def test_in_a_container(tmp_path, target):
    """The image has conda-forge's build, and starts the program as the maker's image does."""
    program, spec = program_of(target), target.replace("+local", "")
    place = "/app" if program.name == "llama-server" else "/usr/bin"
    recipe = f"""
        FROM servecheck-test/base:bookworm
        COPY . /opt/server
        RUN mkdir -p {place} && ln -s /opt/server/bin/{program.name} {place}/
        ENTRYPOINT ["{place}/{program.name}"]
    """
    image = f"servecheck-test/{spec.partition(':')[0]}:{{release}}"
    settings = f'[tool.servecheck]\nimage = "{image}"'
    write_files(tmp_path, {"Dockerfile": recipe, "pyproject.toml": settings})
    tag = f"--tag={image.format(release=spec.partition(':')[2])}"
    build = ["docker", "build", "--network=none", tag, "--file=Dockerfile", program.parents[1]]
    assert (built := run_command(tmp_path, build)).exit_code == 0, built
    rules = ("generation.answers", "generation.tool-choice-named", "embeddings.pooling")

    run = run_servecheck(
        tmp_path, f"--servecheck-target={spec}", *(f"--servecheck-rule={each}" for each in rules)
    )

    assert list(run.outcomes().values()) == ["passed", "passed", "known", "passed"], run
    assert run.report["targets"][0]["stack"]["image"].startswith("servecheck-test/")


@pytest.mark.matrix
@pytest.mark.skipif("SERVECHECK_VLLM_BIN" not in os.environ, reason="set SERVECHECK_VLLM_BIN")
def test_vllm(tmp_path):
    write_files(tmp_path, {"pyproject.toml": "[tool.servecheck]\nrequest-timeout = 180"})
    target = f"--servecheck-target=vllm+local:{os.environ['SERVECHECK_VLLM_BIN']}"

    assert_conforms(run_servecheck(tmp_path, target, timeout_s=1800))
