"""What each target runs, and what is refused."""

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.suite import all_rules
from pytest_servecheck.servers.base import server_kind
from tests.running import write_files


@pytest.mark.parametrize(
    ("spec", "image"),
    [
        ("llamacpp:b9222", "ghcr.io/ggml-org/llama.cpp:server-cuda-b9222"),
        ("llamacpp:server-vulkan", "ghcr.io/ggml-org/llama.cpp:server-vulkan"),
        ("ollama:v0.99.0", "ollama/ollama:0.99.0"),
        ("vllm:0.32.0", "vllm/vllm-openai:v0.32.0"),
        ("vllm:latest", "vllm/vllm-openai:latest"),
        ("ollama+image:my/own:1", "my/own:1"),
    ],
)
def test_the_image(tmp_path, spec, image):
    [target] = make_plan({"target": [spec]}, tmp_path).targets

    assert target.kind.image(target) == image


@pytest.mark.parametrize(
    ("spec", "settings", "says"),
    [
        ("ollama+local:0.13", "", "Write it in full"),
        ("ollama+local:0.14.0..0.13.0", "", "runs backwards"),
        ("llamacpp+local:./nothing", "", "no program"),
        ("vllm+local:0.32.0", "", "cannot install vLLM"),
        ("vllm:0.31.0..0.32.0", "", "no list"),
        ("openai:1", "", "cannot start it"),
        ("llamacpp+local:9222", 'arguments = ["--host=0.0.0.0"]', "names the address"),
        ("llamacpp+local:9222", 'models = "s3://a/b"', "Download"),
    ],
)
def test_a_target_that_cannot_run(tmp_path, spec, settings, says):
    write_files(tmp_path, {"pyproject.toml": f"[tool.servecheck]\n{settings}"})

    with pytest.raises(BadInput, match=says):
        make_plan({"target": [spec]}, tmp_path)


def test_a_defect_may_begin_with_a_patch_release():
    def is_listed(version):
        defects = server_kind("ollama").defects()
        return any(each.covers(version, "embeddings.tokenisation", "accents") for each in defects)

    assert [*map(is_listed, ("0.13.0", "0.13.4", "0.13.5", "0.14.0"))] == [False, False, True, True]


@pytest.mark.parametrize("server", ["llamacpp", "ollama", "vllm"])
def test_each_defect_names_a_rule(server):
    named = {each.rule for each in server_kind(server).defects()}

    assert set() < named <= {rule.id for rule in all_rules()}
