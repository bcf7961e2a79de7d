"""Write the TensorFlow and torch files of this folder: `python rebuild.py`.

Needs the `zoo` extra. Each SavedModel is then run as a server runs it, in a session, and the
outcome is printed.
"""

import os
import shutil
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def write_saved_models():
    import keras
    import tensorflow as tf

    def save(name, module, signatures):
        folder = HERE / "tensorflow" / name
        shutil.rmtree(folder, ignore_errors=True)
        tf.saved_model.save(module, str(folder), signatures=signatures)
        (folder / "fingerprint.pb").unlink(missing_ok=True)
        try:
            with tf.compat.v1.Session(graph=tf.Graph()) as session:
                graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
                signature = graph.signature_def["serving_default"]
                outputs = [each.name for each in signature.outputs.values()]
                print(name, session.run(outputs, {signature.inputs["x"].name: [[1, 1, 1, 1]]}))
        except tf.errors.OpError as error:
            print(name, error.message)

    rows = [tf.TensorSpec([None, 4], tf.float32, name="x")]

    dense = tf.Module()
    dense.weights = tf.Variable(tf.reshape(tf.range(8.0), [4, 2]), name="weights")
    dense.labels = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0], [7]), -1)
    serve = tf.function(lambda x: {"y": x @ dense.weights}, input_signature=rows)
    label = tf.function(
        lambda x: {"y": dense.labels.lookup(tf.cast(x, tf.int32))}, input_signature=rows
    )
    save("dense", dense, {"serving_default": serve, "label": label})

    # A plain module does not track the variables of a Keras 3 layer.
    wrapper = tf.Module()
    wrapper.layer = keras.layers.Dense(2, name="dense")
    wrapper.layer.build((None, 4))
    serve = tf.function(lambda x: {"y": wrapper.layer(x)}, input_signature=rows)
    save("untracked", wrapper, {"serving_default": serve})


def write_graphs():
    """As TensorFlow 1 exports: a frozen graph, and a signature that leaves a placeholder out."""
    import tensorflow.compat.v1 as tf

    with tf.Session(graph=tf.Graph()) as session:
        x, rate = tf.placeholder(tf.float32, [None, 4], "x"), tf.placeholder(tf.float32, [], "rate")
        y = tf.multiply(x, rate, "y")
        (HERE / "tensorflow/frozen.graphdef").write_bytes(session.graph_def.SerializeToString())
        for name, result in (("unfed", y), ("python", tf.py_func(abs, [x], tf.float32))):
            shutil.rmtree(HERE / "tensorflow" / name, ignore_errors=True)
            folder = str(HERE / "tensorflow" / name)
            tf.saved_model.simple_save(session, folder, {"x": x}, {"y": result})


def write_torch_files():
    import torch
    import torchvision
    from torch.jit._script import script

    class Subtract(torch.nn.Module):
        def forward(self, a, b):
            return a - b

    class Keyed(torch.nn.Module):
        def forward(self, features: dict[str, torch.Tensor]):
            return features["a"] - features["b"]

    class Suppress(torch.nn.Module):
        def forward(self, boxes, scores):
            return torch.ops.torchvision.nms(boxes, scores, 0.5)

    class Scaled(torch.nn.Module):
        def forward(self, x, factor: int):
            return x * factor

    class Doubled(torch.nn.Module):
        def forward(self, x):
            return torch.ops.acme.twice(x)

    assert torchvision.extension._has_ops()
    library = torch.library.Library("acme", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    folder = HERE / "torch"
    folder.mkdir(exist_ok=True)
    for module in (Subtract, Keyed, Suppress, Scaled, Doubled):
        script(module()).save(str(folder / f"{module.__name__.lower()}.pt"))
    torch.save(torch.nn.Linear(4, 2).state_dict(), folder / "state_dict.pt")


if __name__ == "__main__":
    # torch records the path of the source, so work from a copy whose path says nothing.
    if "REBUILD_INTO" in os.environ:
        HERE = Path(os.environ["REBUILD_INTO"])
        write_torch_files()
        write_saved_models()
        write_graphs()
    else:
        import subprocess
        import sys

        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copy(__file__, scratch)
            environment = {**os.environ, "REBUILD_INTO": str(HERE.resolve())}
            subprocess.run([sys.executable, copy], env=environment, check=True)
