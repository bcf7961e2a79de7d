"""What is done with each command of the docs, page by page and in the page's order."""

from dataclasses import dataclass

from tests.docs import folders


@dataclass(frozen=True)
class Runs:
    # Some of the command's text, to tie this entry to it.
    words: str
    # Options for PYTEST_ADDOPTS, which keep the run short.
    narrowed: str = ""
    exit_code: int = 0
    leaves: tuple[str, ...] = ()
    # Why only `-m matrix` runs it. Elsewhere it is parsed, like a command that is not run.
    slow: str = ""


@dataclass(frozen=True)
class Parsed:
    words: str
    reason: str


def rules(*selectors):
    return " ".join(f"--servecheck-rule={each}" for each in selectors)


LIVE = rules("protocol.server-live:http")
ONE_OF_EACH = f"{LIVE} -k 'server_is_live or test_refuses_integers'"
OUTPUTS = rules("model.outputs")
REPORT = tuple(f"report/{name}" for name in ("report.html", "report.json", "summary.md"))
IMAGE = "needs a maker's image"
FRAMEWORKS = "installs torch and TensorFlow"
RELEASES = "starts up to seven releases"
PACKAGED = "tests/servers/packaged starts these servers"
TEXT = "tests/servers/text starts these servers"
CLUSTER = "needs a maker's image, a registry and a cluster"
BINARY = "needs TensorFlow Serving's binary"
OWN_LOCK = "rewrites the pins of this project"
LARGE = "a benchmark, on gigabytes of files"

# By page: what prepares the folder, and an entry for each command.
COMMANDS = {
    "docs/contributing/development.md": (
        folders.empty,
        Parsed("export SERVECHECK_TRITON_BIN", BINARY),
        Parsed("export SERVECHECK_NATIVE_CASES", BINARY),
        Parsed("native_cases record", BINARY),
        Parsed("test_native_cases.py", "runs these very tests"),
        Parsed("export", BINARY),
        Parsed("test_live.py", BINARY),
        Parsed("tfserving.record", BINARY),
        Parsed("gpu -- fetch", "downloads 170 MiB; tests/gpu runs it under `-m matrix`"),
        Parsed("tests.gpu", "needs a GPU"),
        Parsed("uv pip compile", "needs an index that gives each file's date"),
        Parsed("tox -e lock", OWN_LOCK),
        Parsed("--upgrade", OWN_LOCK),
        Parsed("tox --recreate", "runs these very tests"),
    ),
    "docs/guides/bisect.md": (folders.empty, Runs("servecheck bisect", exit_code=1, slow=RELEASES)),
    "docs/guides/ci.md": (
        folders.a_deployment,
        Runs("servecheck init", leaves=("pyproject.toml",)),
        Runs("init --ci=github", leaves=(".github/workflows/servecheck.yml",)),
        Runs("servecheck report reports/l4", leaves=REPORT),
        Parsed("docker build", CLUSTER),
        Parsed("docker push", CLUSTER),
        Parsed("kubectl apply", CLUSTER),
    ),
    "docs/guides/find-a-cause.md": (
        folders.two_faulty_models,
        Runs("servecheck inspect", exit_code=1),
        Runs("servecheck explain -", exit_code=1),
    ),
    "docs/guides/gate.md": (
        folders.an_upgrade,
        Parsed("baseline=triton:24.10", IMAGE),
        Runs("models=git:HEAD", rules("model.outputs:shifted")),
        Runs("baseline=today", rules("model.loads", "model.outputs"), exit_code=1),
        Runs("report=baseline", rules("model.outputs:shifted")),
        Runs("git add"),
        Runs(
            "baseline=baseline", f"{rules('model.outputs:shifted')} --servecheck-report=candidate"
        ),
        Runs("servecheck compare", leaves=("verdict/report.html",)),
    ),
    "docs/guides/load.md": (folders.a_crop_model, Runs("only=model", rules("model.stress"))),
    "docs/guides/many-machines.md": (
        folders.empty,
        Runs("shard=1/2", LIVE),
        Runs("shard=2/2", LIVE),
        Runs("servecheck report", leaves=REPORT),
        Parsed("ssh=gpu1", "needs two machines; tests/spread runs workers on test hosts"),
    ),
    "docs/guides/models.md": (
        folders.a_crop_model,
        Runs("only=model", rules("model.answers")),
        Runs("model.edge-inputs:crop", exit_code=1),
    ),
    "docs/guides/own-tests.md": (
        folders.own_tests,
        Runs("pytest --servecheck", ONE_OF_EACH),
        Runs(
            "-m servecheck", f"{LIVE} -k 'server_is_live or countdown or test_total or test_load'"
        ),
        Runs("-k test_doubler.py"),
    ),
    "docs/guides/suite.md": (
        folders.a_report_of_releases,
        Runs("--junitxml", LIVE, leaves=(*REPORT, "report/junit.xml", "report/logs")),
        Runs("only=dlpack", rules("dlpack.empty-accepted:1x3x0x8")),
        Runs("strict", exit_code=1),
        Runs(
            "frameworks=",
            rules("dlpack.framework-accepted", "loading.format-answers"),
            slow=FRAMEWORKS,
        ),
        Runs("mlserver+local", slow=PACKAGED),
        Runs("2.36..2.51", LIVE, slow=RELEASES),
        Runs("--matrix=", leaves=("docs/reference/matrix.md",)),
    ),
    "docs/guides/text.md": (
        folders.text_models,
        Runs("llamacpp+local", slow=TEXT),
        Runs("baseline=ollama+local", exit_code=1, slow=TEXT),
        Runs("servecheck zoo", leaves=("zoo/servecheck-embedder/model.safetensors",)),
    ),
    "docs/reference/speed.md": (
        folders.empty,
        Parsed("inspect_large_model.py write", LARGE),
        Parsed("inspect_large_model.py measure", LARGE),
    ),
    "docs/servers/kserve.md": (
        folders.a_scikit_learn_model,
        Runs("kserve+local", rules("model.loads"), slow=PACKAGED),
    ),
    "docs/servers/mlserver.md": (folders.empty, Runs("mlserver+local", LIVE, slow=PACKAGED)),
    "docs/servers/tfserving.md": (
        folders.a_misplaced_batch,
        Parsed("pip install", "installs TensorFlow; tox installs this extra for the tests"),
        Parsed("target=tfserving:2.19.0", IMAGE),
        Runs("servecheck inspect"),
        Runs("servecheck explain", exit_code=1),
    ),
    "docs/servers/triton.md": (
        folders.empty,
        Runs("triton+local:2.51", LIVE),
        Parsed("triton:24.10", IMAGE),
    ),
    "examples/downstream/README.md": (
        folders.downstream,
        Runs("baseline=triton+local:2.43", OUTPUTS, leaves=REPORT),
    ),
}
