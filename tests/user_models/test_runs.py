"""The user's models on each kind of target, and in each way that pytest is run."""

import json
import sys

import pytest

from tests.artifacts.onnx_files import onnx_bytes
from tests.images import IMAGE
from tests.launchers.booting import booted
from tests.launchers.forwarder import forwarding
from tests.launchers.places import CONTAINER, PROCESS
from tests.running import PROJECT, run_pytest, run_servecheck, write_files
from tests.user_models.faulty_models import FAULTY
from tests.user_models.sound_models import MERGED
from tests.user_models.test_sound_models import snapshot
from tests.user_models.writing import (
    QUICK,
    assert_fails_once,
    calling,
    check_models,
    config,
    ensemble,
    model,
    outcomes_of,
    write_project,
)

ANSWERS = "--servecheck-rule=model.answers"
# Stands where the program would: it notes how it was started, and gives Triton a folder.
_IN_PLACE_OF_THE_CLOUD = """#!{python}
import json, os, sys
with open("{folder}/started.json", "w") as file:
    json.dump([sys.argv, sorted(name for name in os.environ if name.startswith("AWS_"))], file)
if "--model-repository=s3://bucket/absent" in sys.argv:
    sys.exit("error: creating server: Internal - Could not get MetaData for bucket")
arguments = [each.replace("s3://bucket", "{folder}") for each in sys.argv[1:]]
os.execve({command[0]!r}, [*{command!r}, *arguments], {{**os.environ, **{env!r}}})
"""


def test_a_folder_that_pytest_takes_for_its_root_is_neither_collected_nor_written(tmp_path):
    models = write_project(tmp_path / "data", {"double": model()}) / "models"
    write_files(models, {"double/test_it.py": "raise SystemExit", "setup.py": ""})
    (tmp_path / "data/pyproject.toml").unlink()
    before = snapshot(models)

    # pytest's first look at its arguments takes the value for a test path.
    run = run_pytest(tmp_path, "--servecheck", "--servecheck-models", models, ANSWERS)

    assert f"rootdir: {models}" in run.output
    assert run.exit_code == 0, run
    assert "= 1 passed in" in run.output
    assert snapshot(models) == before


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--servecheck-only=model"], "none are named. Pass --servecheck-models=DIR"),
        (["--servecheck-models=absent"], "absent does not exist"),
        (["--servecheck-models=models", "--servecheck-report=models/out"], "among the models"),
        (["--servecheck-models=models", f"{ANSWERS}:dobule"], "Did you mean 'double'?"),
    ],
)
def test_bad_usage_ends_the_run_at_once(tmp_path, options, says):
    write_project(tmp_path, {"double": model()})

    run = run_pytest(tmp_path, "--servecheck", *options)

    assert run.exit_code == pytest.ExitCode.USAGE_ERROR, run
    assert says in run.output
    assert "Traceback" not in run.output
    assert [each.name for each in (tmp_path / "models").iterdir()] == ["double"]


def test_a_model_that_could_not_be_tried_fails_the_run_unless_it_is_waived(tmp_path):
    plan = {"config.pbtxt": 'platform: "tensorrt_plan"', "1/model.plan": "ftrt"}
    write_project(tmp_path, {"double": model(), "plan": plan})

    run = check_models(tmp_path, ANSWERS)
    write_project(tmp_path, {}, 'models.plan.waive = "it needs a GPU"')
    waived = check_models(tmp_path, ANSWERS)

    assert run.outcomes() == waived.outcomes()
    assert run.outcomes() == {"model.answers:double": "passed", "model.answers:plan": "not-run"}
    assert "no tensorrt backend" in run.result("model.answers:plan")["message"]
    assert run.report["problems"] == [f"These models answered no request on {PROCESS}: 'plan'."]
    assert (run.exit_code, waived.exit_code) == (1, 0)


def test_links_that_lead_nowhere_are_named_and_the_other_models_are_checked(tmp_path):
    models = write_project(tmp_path, {"double": model(), "locked": model()}) / "models"
    (models / "double/1/data").symlink_to("..")
    (models / "double/1/.#model.py").symlink_to("me@host.1234")
    (models / "locked/.#config.pbtxt").symlink_to("me@host.1234")
    (models / "__pycache__").mkdir()
    (models / "unmounted").symlink_to(tmp_path / "absent")
    (models / ".ipynb_checkpoints").mkdir()

    run = check_models(tmp_path, ANSWERS, "--servecheck-rule=model.together")

    assert run.result("model.answers:double")["outcome"] == "passed"
    assert "model.answers:__pycache__" not in run.outcomes()
    failure = assert_fails_once(run, "locked", "answers", "locked/.#config.pbtxt is an editor's")
    assert "Unknown" not in failure["message"]
    assert_fails_once(run, "", "together", "unmounted")
    assert "hidden folder .ipynb_checkpoints" in run.output.partition("Warnings:")[2]


def test_a_response_cache_hides_no_randomness(tmp_path):
    cached = "response_cache { enable: true }"
    models = {
        "random": model('return {"y": np.random.rand(*x.shape).astype("f")}', more=cached),
        "steady": model(more=cached),
        "chain": ensemble("steady"),
    }
    write_project(tmp_path, models)
    settings = QUICK.replace('["', '["--cache-config=local,size=1048576", "')
    write_files(tmp_path, {"pyproject.toml": settings})

    run = check_models(tmp_path, "--servecheck-rule=model.repeatable")

    assert [each["outcome"] for each in run.results] == ["passed", "passed", "failed"], run
    assert_fails_once(run, "random", "repeatable", "another answer")


def test_models_that_fit_in_memory_only_one_at_a_time_fail_together(tmp_path):
    heavy = model(at_load="self.weights = np.ones(300 * 2**20, np.uint8); time.sleep(1)")
    write_project(tmp_path, dict.fromkeys("abc", heavy), 'memory = "800m"')

    run = check_models(tmp_path, ANSWERS, "--servecheck-rule=model.together")

    assert [each["outcome"] for each in run.results] == ["passed"] * 3 + ["failed"], run
    assert_fails_once(run, "", "together", "more than its memory cap")


def test_workers_share_out_named_targets_with_models_of_their_own(tmp_path):
    settings = f"""
        targets.one = {{ spec = "{PROCESS}", model-repository = "models" }}
        targets.two = {{ spec = "{PROCESS}", model-repository = "other/models" }}
    """
    write_project(tmp_path, {"double": model(more=MERGED)}, settings)
    write_project(tmp_path / "other", {"double": FAULTY["swaps_callers"].files, "more": model()})

    run = run_servecheck(tmp_path, "-n", "2", "--servecheck-rule=model.concurrent", ANSWERS)

    assert [each["target"] for each in run.results] == ["one"] * 2 + ["two"] * 4, run
    assert assert_fails_once(run, "double", "concurrent")["target"] == "two"
    assert run.report["problems"] == []


def test_a_running_server_gets_only_well_formed_requests_to_the_models_that_it_has(tmp_path):
    models = write_project(tmp_path, {"there": model(more=MERGED), "absent": model()}) / "models"
    with booted(tmp_path / "server", PROCESS) as server:
        server.load(models / "there")
        http, grpc = server.endpoints["http"], server.endpoints["grpc"]
        settings = f'grpc = "{grpc.address}"\npace = 0\n'
        with forwarding((http.host, http.port)) as front:
            target = f"--servecheck-target=triton+url:http://127.0.0.1:{front.port}"
            write_project(tmp_path, {}, settings)
            careful = check_models(tmp_path, target, "--servecheck-stress=1")
            posted = {
                line.split()[1] for line in front.sent.split(b"\r\n") if line.startswith(b"POST /")
            }
            write_project(tmp_path, {}, f'{settings}allow = ["load", "malformed"]')
            allowed = check_models(tmp_path, target, "--servecheck-stress=1")
        left = {entry.name for entry in server.index() if entry.state == "READY"}

    assert posted == {b"/v2/models/there/infer"}
    skipped = {
        rule for rule, outcome in outcomes_of(careful, "there").items() if outcome != "passed"
    }
    not_allowed = {"concurrent", "largest-request", "edge-inputs", "varied-inputs"}
    not_allowed |= {"stress", "limits", "leak", "speed"}
    assert skipped == {"expected", "reference", "hidden-batch", "padding", *not_allowed}, careful
    assert "does not have absent ready" in careful.result("model.loads:absent")["message"]
    assert (careful.exit_code, allowed.exit_code) == (1, 0), allowed
    assert outcomes_of(allowed, "absent")["edge-inputs"] == "passed"
    assert outcomes_of(allowed, "there")["stress"] == "not-run"
    assert left == {"there"}


def test_a_running_server_gets_no_extreme_text_and_no_command_from_its_code(tmp_path):
    heard = tmp_path / "heard"
    code = f"""
        with open({str(heard)!r}, "ab") as file:
            file.writelines(text.replace(b"\\n", b" ") + b"\\n" for text in x.flat)
        assert x.flat[0] != b"reset"
        return {{"y": x}}
    """
    echo = model(code, inputs=("x STRING [1]",), outputs=("y STRING [1]",))
    models = write_project(tmp_path, {"echo": echo}) / "models"
    texts = []
    with booted(tmp_path / "server", PROCESS) as server:
        server.load(models / "echo")
        http, grpc = server.endpoints["http"], server.endpoints["grpc"]
        for allowed in ("", 'allow = ["malformed"]'):
            write_project(tmp_path, {}, f'grpc = "{grpc.address}"\npace = 0\n{allowed}')
            check_models(tmp_path, f"--servecheck-target=triton+url:http://{http.address}")
            texts.append(set(heard.read_text(encoding="utf-8").splitlines()))

    careful, bold = texts
    assert len(careful) > 4
    assert all(each.replace(" ", "").isalpha() and each.isascii() for each in careful)
    assert max(map(len, careful)) < 300 < max(map(len, bold))
    assert "reset" in bold - careful


def test_a_remote_repository_goes_to_the_server_with_only_the_named_variables(tmp_path):
    models = {
        "double": model(versions=(1, 2), more="version_policy { all {} }"),
        "outer": calling('"double"'),
    }
    write_project(tmp_path, models, 'env = { AWS_DEFAULT_REGION = "${REGION}" }')
    env = {"REGION": "north", "AWS_SECRET_ACCESS_KEY": "not for the server"}
    with booted(tmp_path / "server", PROCESS) as real:
        wrapper = _IN_PLACE_OF_THE_CLOUD.format(
            python=sys.executable,
            folder=tmp_path,
            command=[real.spec.command[0], *(f for f in real.spec.command if "backend-dir" in f)],
            env=dict(real.spec.env),
        )
        (write_files(tmp_path, {"triton": wrapper}) / "triton").chmod(0o755)
        rules = (f"--servecheck-rule=model.{each}" for each in ("files", "answers", "together"))
        options = ("--servecheck-target=triton+local:./triton", "--servecheck-only=model")
        run = run_servecheck(
            tmp_path, *options, *rules, "--servecheck-models=s3://bucket/models", env=env
        )
        arguments, variables = json.loads((tmp_path / "started.json").read_text())
        absent = run_servecheck(
            tmp_path, *options, "--servecheck-models=s3://bucket/absent", env=env
        )

    assert run.exit_code == 0, run
    for name in models:
        outcomes = outcomes_of(run, name)
        assert (outcomes["files"], outcomes["answers"]) == ("not-run", "passed")
    assert run.result("model.together")["outcome"] == "passed"
    assert [each for each in arguments if "--model-repo" in each] == [
        "--model-repository=s3://bucket/models"
    ]
    assert variables == ["AWS_DEFAULT_REGION"]
    assert absent.exit_code == 1
    assert "Could not get MetaData for bucket" in absent.result("model.together")["message"]


@pytest.mark.docker
@pytest.mark.matrix
def test_models_run_in_a_container_with_the_releases_defaults(tmp_path):
    weights = {"1/weights.bin": bytes(range(256)) * 2**14}
    at_load = 'self.last = open(os.path.dirname(__file__) + "/weights.bin", "rb").read()[-1]'
    models = {
        "heavy": {
            **model('assert self.last == 255; return {"y": x}', at_load=at_load, more=MERGED),
            **weights,
        },
        "chain": ensemble("heavy"),
        "crop": FAULTY["crop"].files,
    }
    write_project(tmp_path, models)
    write_files(tmp_path, {"pyproject.toml": f'[tool.servecheck]\nimage = "{IMAGE}"'})
    before = snapshot(tmp_path / "models")

    run = check_models(tmp_path, f"--servecheck-target={CONTAINER}")

    assert [each["case"] for each in run.results if each["outcome"] == "failed"] == ["crop"], run
    assert_fails_once(run, "crop", "edge-inputs", "zero-size axis", "box INT32[2] [0, 0]")
    assert list(outcomes_of(run, "chain").values()).count("passed") == 14
    assert "Unread: heavy/1/weights.bin" in run.result("model.files:heavy")["message"]
    assert run.result("model.together")["message"] == "3 of 3 models answered."
    assert snapshot(tmp_path / "models") == before


def test_a_file_name_that_a_hosted_backend_cannot_take_is_not_the_models_fault(tmp_path):
    files = {
        "config.pbtxt": config(backend="onnxruntime") + '\ndefault_model_filename: "my model.onnx"',
        "1/my model.onnx": (PROJECT / "model_zoo/dense/model.onnx").read_bytes(),
    }

    run = check_models(write_project(tmp_path, {"spaced": files}, "load-timeout = 10\n"), ANSWERS)

    result = run.result("model.answers:spaced")
    assert (run.exit_code, result["outcome"]) == (1, "not-run"), run
    assert "'my model.onnx'" in result["message"]


def test_what_a_hosted_backend_cannot_do_is_not_the_models_fault(tmp_path):
    files = {
        "config.pbtxt": config(("x STRING [4]",), ("y BF16 [4]",), backend="onnxruntime"),
        "1/model.onnx": onnx_bytes(
            "y = Cast<to = 16>(x)", "(string[n, 4] x) => (bfloat16[n, 4] y)", opset=13
        ),
    }

    run = check_models(write_project(tmp_path, {"half": files}), ANSWERS)

    result = run.result("model.answers:half")
    assert (run.exit_code, result["outcome"]) == (1, "not-run"), run
    assert "cannot return TYPE_BF16 for a string input. Use Triton's image" in result["message"]
