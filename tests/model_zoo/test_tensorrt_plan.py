"""The model that runs trtexec inside the server. No GPU is needed to see what it passes on."""

import os

from pytest_servecheck.model_zoo.dense import DENSE
from pytest_servecheck.model_zoo.tensorrt_plan import plan_builder
from pytest_servecheck.protocols.messages import Request
from tests.launchers.booting import booted

# Its "plan" is its arguments, less the paths, and the size of the ONNX file.
RECORDER = """#!/bin/sh
onnx=${1#--onnx=} plan=${2#--saveEngine=}
shift 2
echo "$@" $(wc -c < "$onnx") > "$plan"
"""


def test_the_builder_returns_what_trtexec_wrote(tmp_path):
    program, source = tmp_path / "trtexec", DENSE["onnx"]
    env = {"PATH": os.pathsep.join([str(tmp_path), os.defpath])}

    with booted(tmp_path, "triton+local:2.51", env=env, frameworks=("onnx",)) as server:
        request = Request.of(server.load(plan_builder(source)), {"start": [True]})
        without = server.client().send(request)
        program.write_text(RECORDER)
        program.chmod(0o755)
        built = server.client().send(request)
        program.write_text("#!/bin/sh\necho no CUDA device")
        failed = server.client().send(request)

    assert without.require_ok()["plan"].size == 0
    size = source.files["model.onnx"].stat().st_size
    assert built["plan"].tobytes().decode() == (
        f"--minShapes=x:1x4 --optShapes=x:8x4 --maxShapes=x:8x4 {size}\n"
    )
    assert "trtexec failed: no CUDA device" in failed.status.message
