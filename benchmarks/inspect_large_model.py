"""Time `servecheck inspect` on models of 2 GB, and `servecheck explain` on a log of 1 GB.

    python inspect_large_model.py write FOLDER [NAME...]  # needs the `zoo` extra and 9 GB of disk
    python inspect_large_model.py measure FOLDER

The models have 40 transformer blocks of width 1024, so their graphs are as large as real ones.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

BLOCKS, WIDTH, HEADS = 40, 1024, 16
RUNS = 5
TENSORS = f"""max_batch_size: 8
input {{ name: "x" data_type: TYPE_FP32 dims: [16, {WIDTH}] }}
output {{ name: "y" data_type: TYPE_FP32 dims: [16, {WIDTH}] }}
"""


def version_folder(folder, platform):
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(f'platform: "{platform}"\n{TENSORS}')
    return folder / "1"


def write_onnx(folder, *, external):
    """480 weights of 4 MiB among 5,760 nodes, written piece by piece to spare memory."""
    import onnx
    from google.protobuf.internal.encoder import _VarintBytes
    from onnx import helper

    version, size = version_folder(folder, "onnxruntime_onnx"), 4 * WIDTH**2
    nodes, weights, last = [], [], "x"
    for number in range(BLOCKS * 12):
        weights.append(onnx.TensorProto(name=f"w{number}", data_type=1, dims=[WIDTH, WIDTH]))
        for step, op in enumerate(["MatMul", *["Relu"] * 11]):
            name, inputs = f"/block.{number}/{op}_{step}", [last, f"w{number}"][: 1 + (not step)]
            nodes.append(helper.make_node(op, inputs, [last := f"{name}_output"], name))
    nodes[-1].output[0] = "y"
    x, y = (helper.make_tensor_value_info(name, 1, ["rows", 16, WIDTH]) for name in "xy")
    graph = helper.make_graph(nodes, "large", [x], [y]).SerializeToString()

    def pieces():
        yield graph
        for number, weight in enumerate(weights):
            holder = onnx.GraphProto(initializer=[weight])
            holder.initializer[0].raw_data = bytes(size)
            if external:
                tensor = holder.initializer[0]
                onnx.external_data_helper.set_external_data(tensor, "weights", number * size, size)
                tensor.ClearField("raw_data")
            yield holder.SerializeToString()

    header = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    with (version / "model.onnx").open("wb") as file:
        file.write(header.SerializeToString() + b"\x3a" + _VarintBytes(sum(map(len, pieces()))))
        file.writelines(pieces())
    if external:
        with (version / "weights").open("wb") as file:
            file.writelines(bytes(size) for _ in weights)


def write_torchscript(folder):
    import torch
    from torch.jit._script import script

    class Stack(torch.nn.Module):
        def __init__(self):
            super().__init__()
            block = torch.nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True)
            self.blocks = torch.nn.TransformerEncoder(block, BLOCKS)

        def forward(self, x):
            return self.blocks(x)

    script(Stack().eval()).save(str(version_folder(folder, "pytorch_libtorch") / "model.pt"))


def write_saved_model(folder):
    import keras
    from keras import layers

    x = y = keras.Input((16, WIDTH), name="x")
    zeros = {"kernel_initializer": "zeros"}
    for _ in range(BLOCKS):
        attended = layers.MultiHeadAttention(HEADS, WIDTH // HEADS, **zeros)(y, y)
        y = layers.LayerNormalization()(y + attended)
        wide = layers.Dense(4 * WIDTH, "gelu", **zeros)(y)
        y = layers.LayerNormalization()(y + layers.Dense(WIDTH, **zeros)(wide))
    path = version_folder(folder, "tensorflow_savedmodel") / "model.savedmodel"
    keras.Model(x, {"y": y}).export(str(path), verbose=False)


def write_log(path):
    """Ten million lines of a verbose server, each one different, and the fault in the last."""
    with path.open("w") as log:
        for number in range(10_000_000):
            log.write(
                f"I1225 08:{number % 60:02}:17.{number:07} 1 infer_request.cc:{number % 997}] "
                f'"[request id: {number}] Setting state to PENDING"\n'
            )
        log.write(
            "E1225 09:00:00.000000 1 a.cc:1] Op type not registered 'RegexSplitWithOffsets'\n"
        )


WRITERS = {
    "onnx_inline": lambda folder: write_onnx(folder, external=False),
    "onnx_external": lambda folder: write_onnx(folder, external=True),
    "torchscript": write_torchscript,
    "saved_model": write_saved_model,
    "server.log": write_log,
}


def run(arguments, expected_status):
    """Seconds on the clock, seconds of CPU, and peak memory in MB, of the whole command."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("servecheck"), *arguments]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert os.waitstatus_to_exitcode(status) == expected_status, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(folder):
    print(f"Median of {RUNS} runs (one for the log). Load average: {os.getloadavg()[0]:.1f}")
    for path in filter(Path.exists, (folder / name for name in WRITERS)):
        if path.is_file():
            size, runs = path.stat().st_size, [run(["explain", path], 1)]
        else:
            size = sum(each.stat().st_size for each in path.rglob("*"))
            runs = [run(["inspect", path, "--target=triton:24.10"], 0) for _ in range(RUNS)]
        wall, cpu, memory = map(statistics.median, zip(*runs, strict=True))
        print(f"{path.name:14} {size / 1e9:.2f} GB {wall:6.2f} s {cpu:6.2f} s CPU {memory:4.0f} MB")


if __name__ == "__main__":
    action, where, *names = sys.argv[1:]
    if action == "write":
        Path(where).mkdir(parents=True, exist_ok=True)
        for each in names or WRITERS:
            WRITERS[each](Path(where, each))
    else:
        measure(Path(where))
