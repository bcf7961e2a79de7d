"""The part of a GPU run that takes place in its own environment."""

import json
import os
import platform
import subprocess
import sys
from collections import Counter
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path

from pytest_servecheck.harness.plan import DEFAULT_TARGET
from pytest_servecheck.launchers.gpus import host_gpus, usable_host_gpus
from tests.gpu.borrowing import FRAMEWORKS, borrow
from tests.gpu.verdict import judge
from tests.running import write_files
from tests.user_models.writing import model

_ONE_CHECK = "--servecheck-rule=protocol.all-outputs:grpc-raw"


def settings_for(triton, first_python, scratch, extras):
    """And what to say about the frameworks. An installed server has its own."""
    if triton:
        return {"target": f"triton+local:{triton}"}, []
    wheels = sorted(extras.glob("*.whl"))
    fetched = [name for name in FRAMEWORKS if any(each.name.startswith(name) for each in wheels)]
    borrowed, notes = borrow(first_python, scratch, but=fetched)
    return {
        "target": DEFAULT_TARGET,
        "python": sys.executable,
        # The hosted backends run on the CPU, and each would need a large package.
        "frameworks": [],
        "requirements": [str(each) for each in [*wheels, borrowed] if each],
    }, notes


def write_project(folder, settings):
    """With a user's model that loads only if the server has every GPU of the machine."""
    numbers = list(range(len(usable_host_gpus()) or 1))
    on_all = model(
        at_load='assert args["model_instance_kind"] == "GPU"',
        more=f"instance_group {{ kind: KIND_GPU gpus: {numbers} }}",
    )
    write_files(folder / "models/on_every_gpu", on_all)
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    return write_files(folder, {"pyproject.toml": "\n".join(["[tool.servecheck]", *lines, ""])})


def pytest_in(project, report, *options):
    """Its exit status, and the report if it wrote one."""
    command = [sys.executable, "-m", "pytest", "--servecheck", f"--servecheck-report={report}"]
    (report / "report.json").unlink(missing_ok=True)
    # The options of another project's tests could narrow this run.
    env = {**os.environ, "PYTEST_ADDOPTS": ""}
    code = subprocess.run([*command, *options], cwd=project, env=env).returncode
    file = report / "report.json"
    return code, json.loads(file.read_bytes()) if file.exists() else None


def check(project, out, options):
    print("First a server on the CPU, to tell a fault of the set-up from the GPU's.", flush=True)
    code, report = pytest_in(project, out / "report", "--servecheck-gpu=off", "-q", _ONE_CHECK)
    if not code:
        # Last, so that no option can undo it.
        options = [*options, "--servecheck-gpu=require", "--servecheck-models=models"]
        result = judge(*pytest_in(project, out / "report", *options))
        return {**result, "stack": result["stack"] or report["targets"][0]["stack"]}
    return {**judge(code, report), "problems": ["The server does not even run on the CPU."]}


def show(result):
    for gpu in result["hardware"]:
        print(f"GPU {gpu['index']}: {gpu['name']}, driver {gpu['driver']}")
    if not result["hardware"]:
        print("This machine has no GPU: nvidia-smi is missing, or lists none.")
    for note in result["notes"]:
        print(note)
    for reason, count in Counter(result["left_out"].values()).items():
        print(f"{count} GPU checks did not run: {reason}")
    counts = ", ".join(f"{count} {outcome}" for outcome, count in result["gpu_checks"].items())
    print(f"GPU checks: {counts or 'none'}")
    print("GPU run", "PASSED" if result["passed"] else f"FAILED: {' '.join(result['problems'])}")


def main(first_python, scratch, out, extras, triton, *options):
    scratch, out = Path(scratch), Path(out)
    out.mkdir(parents=True, exist_ok=True)
    settings, notes = settings_for(triton, first_python, scratch, Path(extras))
    result = {
        **check(write_project(scratch / "project", settings), out, options),
        "hardware": [asdict(gpu) for gpu in host_gpus()],
        "system": platform.platform(),
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "options": options,
        "notes": notes,
    }
    (out / "result.json").write_text(json.dumps(result, indent=2) + "\n")
    print(f"\nThe result is in {out / 'result.json'}.")
    show(result)
    return 0 if result["passed"] else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
