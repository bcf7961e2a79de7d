"""Models of every kind that have no fault, and the settings that some of them need."""

import io
import json

import numpy as np

from tests.user_models.writing import calling, ensemble, model

MERGED = "dynamic_batching { }"
SEQUENCES = """sequence_batching { max_sequence_idle_microseconds: 60000000 control_input {
  name: "START" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } } }"""
STREAMS = "model_transaction_policy { decoupled: true }"
STREAM_THREE = """
    for request in requests:
        sender = request.get_response_sender()
        for step in range(3):
            sender.send(response({"y": tensors_of(request)["x"] + step}))
        sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
"""

MODELS = {
    "double": model(more=MERGED),
    "no-batch+v2": model(batch=0),
    "versioned": model(
        'return {"y": x * self.version}', versions=(1, 2), more="version_policy { all {} }"
    ),
    # Its result moves in the last digits with the batch size, as real kernels' do.
    "rounding": model('return {"y": x * np.float32(1 + 3e-6 * len(x))}'),
    "tokens": model(
        """
        ids, mask = more["input_ids"], more["attention_mask"]
        if ids.shape != mask.shape or not ids.size:
            raise ValueError("the ids and their mask must have one length, and not be empty")
        table = np.arange(400, dtype=np.float32).reshape(200, 2)
        states = table[ids] * mask[..., None].astype(np.float32)
        return {"states": states, "count": mask.sum(1, keepdims=True)}
        """,
        inputs=("input_ids INT64 [-1]", "attention_mask INT64 [-1]"),
        outputs=("states FP32 [-1,2]", "count INT64 [1]"),
        more=MERGED,
    ),
    # Each row is padded to the longest of its batch.
    "tokenizer": model(
        """
        rows = [list(text) for text in x[:, 0]]
        width = max(map(len, rows))
        return {"y": np.array([row + [0] * (width - len(row)) for row in rows], np.int32)}
        """,
        inputs=("x STRING [1]",),
        outputs=("y INT32 [-1]",),
    ),
    "needs_an_image": model(
        """
        if min(x.shape[2:]) < 100:
            raise ValueError("the image is smaller than the kernel")
        return {"y": x.astype(np.float32).mean((2, 3)).astype(np.float16) + x[:, :, 0, 0]}
        """,
        inputs=("x FP16 [3,-1,-1]",),
        outputs=("y FP16 [3]",),
    ),
    "ragged": model(
        'return {"y": x.sum(1, keepdims=True)}',
        inputs=("x FP32 [-1] allow_ragged_batch: true",),
        outputs=("y FP32 [1]",),
        more=MERGED,
    ),
    "running_sum": model(
        """
        key = request.correlation_id()
        self.sums[key] = x + (0 if more["START"].item() else self.sums.get(key, 0))
        return {"y": self.sums[key]}
        """,
        at_load="self.sums = {}",
        more=SEQUENCES,
    ),
    "stream": model(execute=STREAM_THREE, batch=0, more=STREAMS),
    "chain": ensemble("double", "rounding"),
    "calls_by_literal": calling('"double"'),
    "calls_by_computed_name": calling('"dou" + "ble"'),
    "calls_quietly": model(
        """
        inner = pb_utils.InferenceRequest(
            model_name="dou" + "ble", requested_output_names=["y"], inputs=request.inputs()
        ).exec()
        assert not inner.has_error(), "the helper is down"
        return {"y": x}
        """
    ),
    "needs_samples": model(
        """
        if not all(text.startswith(b"SKU-") for text in x.flat):
            raise ValueError("not an article number")
        return {"y": np.array([[int(text[4:]) / 3] for text in x[:, 0]], np.float32)}
        """,
        inputs=("x STRING [1]",),
        outputs=("y FP32 [1]",),
    ),
    "sampler": model(
        'return {"y": 2 * x, "noise": np.random.rand(*x.shape)}',
        outputs=("y FP32 [4]", "noise FP64 [4]"),
    ),
    "excused": model("os._exit(1)"),
}
SETTINGS = """
[tool.servecheck.models.calls_quietly]
depends-on = "double"

[tool.servecheck.models.needs_samples]
samples = [
    { inputs = "samples/body.json", expected = "samples/body.json" },
    { inputs = "samples/two.npz", expected = { y = "samples/two.npy" } },
    "samples/raw.txt",
]
outputs.y.range = [0, 100]

[tool.servecheck.models.tokens]
inputs.input_ids.max-shape = [512]

[tool.servecheck.models.sampler]
random = ["noise"]
waive = { "model.edge-inputs" = "the GPU build hangs on zeros" }

[tool.servecheck.models.excused]
waive = "being retired"
"""


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


_BODY = {
    "inputs": [{"name": "x", "datatype": "BYTES", "shape": [1, 1], "data": ["SKU-1"]}],
    "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 1], "data": [0.33333]}],
}
FILES = {
    "samples/body.json": json.dumps(_BODY),
    "samples/two.npz": saved(np.savez, x=np.array([["SKU-6"], ["SKU-9"]])),
    "samples/two.npy": saved(np.save, np.array([[2.0], [3.0]])),
    "samples/raw.txt": "SKU-12",
    # Were the folder collected, this would fail the run.
    "models/double/test_model.py": "raise SystemExit('collected')",
}
