"""Write what the real frameworks say of broken models: `python capture.py FRAMEWORK`.

Each file is named for the symptom that it shows. Needs tensorflow, torch or paddle.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FILES = HERE.parents[1] / "artifacts/files"
EXAMPLES = HERE.parents[2] / "examples"


def capture(name, action, *arguments):
    try:
        action(*arguments)
    except Exception as error:
        text = f"{type(error).__name__}: {getattr(error, 'message', error)}"
    else:
        raise AssertionError(f"{name} raised nothing.")
    # The frames of this script, and the name of this host, are no part of the message.
    text = re.sub(r'(?m)^ *File "/.*\n(?: {4}.*\n)*', "", text)
    text = re.sub(r"running on \S+?\.(?= Make sure)", "running on localhost.", text)
    (HERE / f"{name}.txt").write_text(f"{text.strip()}\n")


def copy(source):
    shutil.rmtree("model", ignore_errors=True)
    return Path(shutil.copytree(source, "model"))


def tensorflow():
    import tensorflow as tf
    from tensorflow.core.protobuf import saved_model_pb2

    def serve(folder, value=((1, 1, 1, 1),)):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
            signature = graph.signature_def["serving_default"]
            (source,), (result,) = signature.inputs.values(), signature.outputs.values()
            session.run(result.name, {source.name: value} if value else {})

    words = EXAMPLES / "tf-text/models/word_count/1/model.savedmodel"
    capture("tensorflow-op", serve, copy(words), [["a b"]])
    capture("tensorflow-variable", serve, copy(FILES / "tensorflow/untracked"))
    capture("tensorflow-placeholder", serve, copy(FILES / "tensorflow/dense"), None)
    data = copy(FILES / "tensorflow/dense") / "variables/variables.data-00000-of-00001"
    data.unlink()
    capture("tensorflow-checkpoint", serve, "model")
    data.write_bytes(b"\0" * 8)
    capture("tensorflow-checkpoint-cut", serve, "model")
    graph = saved_model_pb2.SavedModel.FromString(Path("model/saved_model.pb").read_bytes())
    Path("model/saved_model.pb").write_bytes(graph.SerializeToString()[:999])
    capture("tensorflow-graph-parse", serve, "model")


def torch():
    from torch.jit._serialization import load

    shutil.copytree(FILES / "torch", "model")
    capture("torch-archive", load, "model/state_dict.pt")
    capture("torch-op", load, "model/doubled.pt")
    Path("model/cut.pt").write_bytes(Path("model/subtract.pt").read_bytes()[:900])
    capture("torch-zip", load, "model/cut.pt")


def paddle():
    import paddle
    from paddle import inference

    def load(*paths):
        config = inference.Config(*paths)
        config.disable_glog_info()
        inference.create_predictor(config)

    paddle.enable_static()
    (copy(FILES / "paddle/per_variable") / "@HUB_demo@fc.w_0").unlink()
    with paddle.pir_utils.OldIrGuard():
        program = paddle.static.Program.parse_from_string(Path("model/__model__").read_bytes())
        runner = paddle.static.Executor(paddle.CPUPlace())
        capture("paddle-file", paddle.distributed.io.load_persistables, runner, "model", program)
    weights = copy(FILES / "paddle/combined_v3") / "model.pdiparams"
    weights.write_bytes(weights.read_bytes()[:40])
    capture("paddle-cut", load, "model/model.json", "model/model.pdiparams")
    capture("paddle-program", load, "model/absent.json", "model/model.pdiparams")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        {"tensorflow": tensorflow, "torch": torch, "paddle": paddle}[sys.argv[1]]()
