"""Write the examples' model files, and the errors that TensorFlow gives for their requests.

Run `python rebuild.py` with the `zoo` extra installed.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow_text.python.ops.regex_split_ops import gen_regex_split_ops

HERE = Path(__file__).parent
REQUESTS = HERE / "serving-request"


def save(folder, function, **inputs):
    module = tf.Module()
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()]
    module.serve = tf.function(function, input_signature=specs, autograph=False)
    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(module, str(folder), signatures=module.serve)
    (folder / "fingerprint.pb").unlink(missing_ok=True)
    (folder / "assets").rmdir()


def count_words(text):
    *_, rows = gen_regex_split_ops.regex_split_with_offsets(tf.reshape(text, [-1]), r"\s+", "")
    return {"words": tf.reshape(rows[1:] - rows[:-1], [-1, 1])}


def running_sums(steps):
    """As a recurrent layer does, put the steps first and go through them."""
    return tf.cumsum(tf.transpose(steps, [1, 0, 2]))


def score_rows(steps):
    return {"score": running_sums(steps)[-1]}


def score_steps(steps):
    return {"score": tf.transpose(running_sums(steps), [1, 0, 2])}


def blur(image):
    return {"blurred": tf.nn.depthwise_conv2d(image, tf.fill([2, 2, 1, 1], 0.25), [1] * 4, "VALID")}


def add(a, b):
    return {"total": a + b}


def write_classifier(path):
    """The Caffe2 net's two ops and its weights, in ONNX."""
    model = onnx.parser.parse_model("""
        <ir_version: 7, opset_import: ["": 12]>
        classifier (uint8[rows, 4] data) => (float[rows, 2] scores)
        <float[2, 4] w = {0, 1, 2, 3, 4, 5, 6, 7}, float[2] b = {0, 0}> {
            values = Cast<to = 1>(data)
            scores = Gemm<transB = 1>(values, w, b)
        }
    """)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def error_of(name):
    """Run the broken request in a session, as TensorFlow Serving does."""
    rows = json.loads((REQUESTS / "broken" / f"{name}.json").read_text())["instances"]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        graph = tf.compat.v1.saved_model.load(
            session, ["serve"], str(REQUESTS / f"models/{name}/1")
        )
        signature = graph.signature_def["serving_default"]
        (source,), (result,) = signature.inputs.values(), signature.outputs.values()
        # Python's session checks the shape of what it is fed; the server's does not.
        options = config_pb2.CallableOptions(feed=[source.name], fetch=[result.name])
        try:
            session._make_callable_from_options(options)(np.float32(rows))
        except tf.errors.OpError as error:
            return error.message
    raise AssertionError(f"The broken request for {name} was answered.")


if __name__ == "__main__":
    steps = ([None, 50, 1], tf.float32)
    for twin, export in (("broken", score_steps), ("fixed", score_rows)):
        save(REQUESTS / twin / "export/scorer/1/model.savedmodel", export, steps=steps)
    counter = HERE / "tf-text/models/word_count/1/model.savedmodel"
    save(counter, count_words, text=([None, 1], tf.string))
    write_classifier(HERE / "caffe2/fixed/classifier/1/model.onnx")
    save(REQUESTS / "models/series/1", score_rows, steps=steps)
    save(REQUESTS / "models/image/1", blur, image=([None, 2, 2, 1], tf.float32))
    save(REQUESTS / "models/pair/1", add, a=([None], tf.float32), b=([None], tf.float32))
    for name in ("series", "image"):
        body = json.dumps({"error": error_of(name)})
        (REQUESTS / "broken" / f"{name}.log").write_text(f"{body}\n")
