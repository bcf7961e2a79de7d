"""Download and export real models into a Triton repository: `python real_models.py DIR NAME`.

Each is built in a process of its own, since torch and TensorFlow do not share one well.
"""

import shutil
import sys
from pathlib import Path

MINILM_CONFIG = """
platform: "onnxruntime_onnx"
max_batch_size: 8
input { name: "input_ids" data_type: TYPE_INT64 dims: [-1] }
input { name: "attention_mask" data_type: TYPE_INT64 dims: [-1] }
input { name: "token_type_ids" data_type: TYPE_INT64 dims: [-1] }
output { name: "last_hidden_state" data_type: TYPE_FP32 dims: [-1, 384] }
dynamic_batching { }
"""
RESNET_CONFIG = """
platform: "pytorch_libtorch"
max_batch_size: 8
input { name: "INPUT__0" data_type: TYPE_FP32 dims: [3, 224, 224] }
output { name: "OUTPUT__0" data_type: TYPE_FP32 dims: [1000] }
dynamic_batching { }
"""
KERAS_CONFIG = """
platform: "tensorflow_savedmodel"
max_batch_size: 8
input { name: "image" data_type: TYPE_FP32 dims: [28, 28, 1] }
output { name: "output_0" data_type: TYPE_FP32 dims: [10] }
"""


def minilm(version):
    from huggingface_hub import hf_hub_download

    file = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(file, version / "model.onnx")
    return MINILM_CONFIG


def resnet18(version):
    import timm
    import torch

    # torch 2.16 no longer offers it as torch.jit.trace.
    from torch.jit._trace import trace

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    trace(network, torch.zeros(1, 3, 224, 224)).save(str(version / "model.pt"))
    return RESNET_CONFIG


def keras_digits(version):
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    network = keras.Sequential(
        [
            keras.Input((28, 28, 1), name="image"),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, activation="softmax"),
        ]
    )
    network.export(version / "model.savedmodel", verbose=False)
    return KERAS_CONFIG


BUILDERS = {builder.__name__: builder for builder in (minilm, resnet18, keras_digits)}

if __name__ == "__main__":
    repository, name = sys.argv[1:]
    version = Path(repository, name, "1")
    version.mkdir(parents=True, exist_ok=True)
    (version.parent / "config.pbtxt").write_text(BUILDERS[name](version).lstrip())
