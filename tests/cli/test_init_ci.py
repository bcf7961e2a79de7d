"""The jobs that `init --ci` writes, run by a shell as their service would run them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from string import Template
from xml.etree import ElementTree

import pytest
import yaml

from pytest_servecheck.cli import main
from pytest_servecheck.cli.ci import writing
from pytest_servecheck.harness.plan import make_plan
from tests.committing import commit, git
from tests.environments.package_index import write_wheel
from tests.running import PROJECT, run_command, write_files

SCORER = PROJECT / "examples/downstream/models/scorer"
BASE = "FROM nvcr.io/nvidia/tritonserver:24.10-py3\n"
MODEL = {"models/m/config.pbtxt": "", "models/m/1/model.py": ""}
# Neither YAML, a shell nor the service may take any of it for its own.
ODD = "it's: #1 ${{ x }} $[[ y ]] $(touch made) é"
SERVICES = ["github", "gitlab"]
RECORDER = """#!/bin/sh
printf '%s\\n' "$(basename "$0")" "$PWD" "$(head -n 1 Dockerfile 2>&1)" "$@" '' >> "$CALLS"
"""


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return commit(tmp_path / "repo", {"README.md": ""})


@pytest.fixture
def init(repo, monkeypatch):
    def run(service, files, within=""):
        monkeypatch.chdir(write_files(repo / within, files))
        assert main(["init", f"--ci={service}"]) == 0

    return run


def jobs_of(service, repo):
    if service == "gitlab":
        jobs = yaml.safe_load((repo / ".gitlab/servecheck.yml").read_bytes())
        return {name.removeprefix("servecheck-"): job for name, job in jobs.items()}
    files = (yaml.safe_load(each.read_bytes()) for each in repo.glob(".github/workflows/*"))
    return {name: job for each in files for name, job in each["jobs"].items()}


def run_job(service, repo, name, stubs=(), env=None):
    """With `stubs` in place of those programs. Returns the run, and its summary's file."""
    temp, job = repo.parent / "temp", jobs_of(service, repo)[name]
    for each in write_files(
        temp / "bin", dict.fromkeys(("pip", "python3", *stubs), RECORDER)
    ).iterdir():
        each.chmod(0o755)
    summary = temp / "summary.md"
    path = os.pathsep.join(
        [str(temp / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    env = {"PATH": path, "CALLS": temp / "calls", "GITHUB_STEP_SUMMARY": summary, **(env or {})}
    if service == "gitlab":
        write_files(repo, {".servecheck/venv/bin/activate": ""})
        given = {"CI_PROJECT_DIR": repo, "CI_JOB_ID": "7"}
        given["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = git(repo, "rev-parse", "HEAD^")
        own = given | {k: Template(v).substitute(given) for k, v in job["variables"].items()}
        scripts = [job["before_script"] + job["script"], job["after_script"]]
        steps = [("\n".join(lines), own) for lines in scripts]
        summary = repo / job["artifacts"]["paths"][0] / "summary.md"
    else:
        text = json.dumps(job["steps"]).replace("${{ runner.temp }}", str(temp))
        text = text.replace("${{ github.run_id }}", "7")
        steps = [(each["run"], each.get("env", {})) for each in json.loads(text) if "run" in each]
    runs = []
    for script, own in steps:
        assert not re.search(r"\$\{\{|\$\[\[", script)
        # The server's installation is shared with the other tests.
        own.pop("SERVECHECK_CACHE_DIR", None)
        runs.append(run_command(repo, ["bash", "-e", "-c", script], env=env | own))
    return runs[-2], summary


def calls_of(program, repo):
    """Each as its folder, the first line of the Dockerfile there, and its arguments."""
    calls = (each.split("\n") for each in (repo.parent / "temp/calls").read_text().split("\n\n"))
    return [(Path(each[1]), each[2], each[3:]) for each in calls if each[0] == program]


def plan_of(folder, arguments):
    pairs = (each.removeprefix("--servecheck-").partition("=") for each in arguments)
    keys = ("target", "baseline", "baseline-models", "gpu")
    return make_plan({key: value for key, _, value in pairs if key in keys}, folder)


@pytest.mark.slow
@pytest.mark.parametrize("service", ["github", pytest.param("gitlab", marks=pytest.mark.matrix)])
def test_the_job_on_a_cpu_blocks_a_change_that_only_bumps_a_package(service, repo, init):
    home = repo / "a project"
    code = shutil.copytree(SCORER, home / "models/scorer") / "1/model.py"
    code.write_text("import factor\n" + code.read_text().replace("[2.0]", "[float(factor.SAYS)]"))
    for version in ("2.0", "2.1"):
        write_wheel(home / "wheels", "factor", version)
    files = {"Dockerfile": f"{BASE}RUN pip install -r r.txt", "test_own.py": "import absent"}
    pins = "numpy>=2\n./wheels/factor-%s-py3-none-any.whl"
    init(service, files | {"r.txt": pins % "2.0"}, within=home.name)
    commit(commit(repo), {f"{home.name}/r.txt": pins % "2.1"})

    short = {"PYTEST_ADDOPTS": "-k saved --servecheck-stress=0"}
    run, summary = run_job(service, repo, "cpu", env=short)

    assert run.exit_code == 1, run
    said = summary.read_text(encoding="utf-8")
    assert "1 of 1 models compared. BLOCKED" in said.splitlines()[0]
    assert "score drifted" in said
    [junit] = repo.parent.rglob("junit.xml")
    cases = ElementTree.parse(junit).iter("testcase")
    properties = [{p.get("name"): p.get("value") for p in each.iter("property")} for each in cases]
    assert [(each["outcome"], each.get("change")) for each in properties] == [
        ("passed", None),
        ("failed", "regressed"),
    ]


@pytest.mark.parametrize("service", SERVICES)
def test_the_job_on_a_gpu_builds_each_commits_image_whatever_the_paths(service, repo, init):
    dockerfile = f"{BASE}CMD tritonserver --http-max-input-size=99\n"
    init(service, MODEL | {"Dockerfile": dockerfile}, within=ODD)
    commit(commit(repo), {f"{ODD}/Dockerfile": dockerfile.replace("24.10", "25.01")})

    run, _ = run_job(service, repo, "gpu", stubs=("docker", "pytest"))

    assert run.exit_code == 0, run
    old, new, removal = calls_of("docker", repo)
    assert [old[1], new[1]] == [BASE.strip(), BASE.strip().replace("24.10", "25.01")]
    [(folder, _, arguments)] = calls_of("pytest", repo)
    plan = plan_of(folder, arguments)
    tags = [each[2][-1].removeprefix("--tag=") for each in (old, new)]
    assert [each.what for each in plan.targets] == tags == removal[2][-2:]
    assert {each.settings.arguments for each in plan.targets} == {("--http-max-input-size=99",)}
    assert (folder, plan.settings.gpu) == (repo / ODD, "require")
    assert git(repo, "rev-parse", plan.committed.ref) == git(repo, "rev-parse", "HEAD^")
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert not list(repo.rglob("made"))


@pytest.mark.parametrize("service", SERVICES)
def test_each_server_has_a_job_with_its_own_models(service, repo, init):
    others = {
        "ml/m/model-settings.json": "{}",
        "Dockerfile": BASE,
        "l.yaml": "image: ollama/ollama",
    }
    init(service, MODEL | others | {"llm/Modelfile": "FROM ./x.gguf"})
    commit(commit(repo), {"README.md": "More."})

    for name in (each for each in jobs_of(service, repo) if each.startswith("cpu")):
        run_job(service, repo, name, stubs=["pytest"])

    targets = [plan_of(repo, each[2]).targets[1] for each in calls_of("pytest", repo)]
    assert {each.runs: each.settings.model_repository.name for each in targets} == {
        "triton+local:2.51": "models",
        "mlserver+local:1.7.1": "ml",
        "ollama+local:0.24.0": "llm",
    }


def test_the_filter_has_all_that_the_settings_name(repo, init):
    settings = (
        '[tool.servecheck]\nmodel-repository = "models"\nrequirements = "r.txt"\n'
        'models.m = { samples = ["data/*.json"], reference = "train.py:truth" }'
    )
    files = {
        "pyproject.toml": settings,
        "r.txt": "-c pins [1].txt",
        "pins [1].txt": "",
        "w.bin": "",
    }
    (write_files(repo, MODEL) / "models/m/1/weights").symlink_to(repo / "w.bin")

    init("gitlab", files)

    assert set(jobs_of("gitlab", repo)["cpu"]["rules"][0]["changes"]) == {
        *("models", "models/**/*", "pyproject.toml", "r.txt", "pins *1*.txt", "w.bin"),
        *("data/*.json", "train.py", "requirements-servecheck.txt", ".gitlab/servecheck.yml"),
    }


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint(repo, init):
    write_files(repo, {".gitattributes": "*.onnx filter=lfs", ".gitmodules": ""})
    compose = "services: {s: {build: .}}"
    others = {"ml/m/model-settings.json": "{}", "Dockerfile": BASE, "compose.yaml": compose}
    init("github", MODEL | others, within=ODD)

    run = run_command(repo, ["actionlint", "-verbose"])

    assert run.exit_code == 0, run
    assert "Found 0 errors in 2 files" in run.output


@pytest.mark.parametrize("service", SERVICES)
def test_no_file_of_the_users_is_changed(service, repo, init, capsys):
    own = (".github/workflows/servecheck.yml", ".gitlab-ci.yml", "requirements-servecheck.txt")

    init(service, MODEL | dict.fromkeys(own, "# Mine."))

    assert {(repo / each).read_text() for each in own} == {"# Mine."}
    assert ("local: .gitlab/servecheck.yml" in capsys.readouterr().out) == (service == "gitlab")


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (None, "pytest-servecheck==1.2"),
        ({"url": "file:///src"}, "./vendor/pytest_servecheck-1.2-py3-none-any.whl"),
        (
            {"url": "https://me:pw@git.example/s", "vcs_info": {"vcs": "git", "commit_id": "0a"}},
            "pytest-servecheck @ git+https://git.example/s@0a",
        ),
    ],
)
def test_the_jobs_get_servecheck_from_where_this_one_came(
    repo, init, monkeypatch, origin, requirement
):
    class Installed:
        version = "1.2"
        read_text = {"INSTALLER": "pip", "direct_url.json": origin and json.dumps(origin)}.get

    monkeypatch.setattr(writing, "distribution", lambda name: Installed)

    init("github", MODEL)

    assert (repo / "requirements-servecheck.txt").read_text() == f"{requirement}\n"
