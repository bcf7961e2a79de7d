"""Models with one fault each, and the one failure that each must give."""

from dataclasses import dataclass

from tests.running import PROJECT
from tests.user_models.sound_models import MERGED, SEQUENCES, STREAMS
from tests.user_models.writing import calling, config, ensemble, model


@dataclass(frozen=True)
class Faulty:
    files: dict
    rule: str
    symptom: str
    # Each must be in the failure's text.
    says: tuple = ()
    settings: str = ""


# torch's `x[:, top:bottom].contiguous()` without torch: an empty crop keeps its parent's strides.
_CROP = """
    from capsules import Producer
    crop = x[:, :, more["box"][0] : more["box"][1]]
    strides = None if crop.size else [192, 64, 8, 1]
    header = {"type": (2, 32, 1), "device": (1, 0), "start": 0, "byte_offset": 0}
    lent = Producer(crop.tobytes(), {**header, "shape": crop.shape, "strides": strides})
    return {"y": pb_utils.Tensor.from_dlpack("y", lent.__dlpack__())}
"""
CROP_SIGNATURE = {
    "batch": 0,
    "inputs": ("x FP32 [1,3,8,8]", "box INT32 [2]"),
    "outputs": ("y FP32 [1,3,-1,8]",),
}
CROP = {
    **model(_CROP, **CROP_SIGNATURE),
    "1/capsules.py": (PROJECT / "model_zoo/dlpack_roundtrip/capsules.py").read_bytes(),
}

FAULTY = {
    "no_version": Faulty(
        model(versions=("v0.1",)), "files", "model.version-folder", ("'v0.1' is not a whole",)
    ),
    "modèle à part": Faulty(model(), "loads", "load refused", ("escaped in a URL", "Rename")),
    "bom": Faulty(
        {**model(), "config.pbtxt": "\ufeff" + config()},
        "files",
        "model.config-syntax",
        ("byte order mark",),
    ),
    "missing_package": Faulty(
        model(at_load="import company_text"),
        "files",
        "model.missing-import",
        ("imports company_text, which the server's Python does not have", "'requirements'"),
    ),
    "missing_by_name": Faulty(
        model(at_load='__import__("company" + "_text")'),
        "loads",
        "load refused",
        ("imports company_text, which the server's Python does not have", "'requirements'"),
    ),
    "ready_and_broken": Faulty(
        model('return {"y": self.weights @ x}'),
        "answers",
        "HTTP 500",
        ("is READY", "raised AttributeError", "at ready_and_broken/1/model.py:", "samples = ["),
    ),
    "dies_at_once": Faulty(
        model("os._exit(3)"), "answers", "HTTP 500", ("crashes it", "process died")
    ),
    "wrong_dtype": Faulty(
        model('return {"y": x.astype(np.float64)}'),
        "as-declared",
        "wrong datatype",
        ("y is FP64; declared is FP32",),
    ),
    "drops_an_output": Faulty(
        model(outputs=("y FP32 [4]", "z FP32 [4]")), "as-declared", "missing output", ("z is",)
    ),
    "keeps_every_step": Faulty(
        model('return {"y": x[..., None]}', inputs=("x FP32 [50]",), outputs=("y FP32 [-1,1]",)),
        "as-declared",
        "wrong shape",
        ("has shape [1, 50, 1]; the settings expect [-1, 1]",),
        "outputs.y.shape = [-1, 1]",
    ),
    "nan": Faulty(model('return {"y": np.log(-x)}'), "no-nan", "NaN", ("4 of 4 values",)),
    "dropout": Faulty(
        model('return {"y": x * np.random.uniform(0.99, 1, x.shape).astype(x.dtype)}', more=MERGED),
        "repeatable",
        "wrong values",
        ("dropout", "random = ['y']"),
    ),
    "swapped_inputs": Faulty(
        model(
            'return {"y": more["b"] - x}',
            inputs=("x FP32 [1]", "b FP32 [1]"),
            outputs=("y FP32 [1]",),
        ),
        "expected",
        "wrong values",
        ("y[0, 0] is -3.0; expected 3.0", "The inputs x and b are swapped"),
        'samples = [{ inputs = "five_two.json", expected = "three.json" }]',
    ),
    "traced_for_one": Faulty(
        model('return {"y": 2 * x[:1]}'),
        "batch-axis",
        "wrong shape",
        ("batch of 2, y has shape [1, 4]",),
    ),
    "reshapes_to_one": Faulty(
        model('return {"y": x.reshape(1, 4)}'),
        "batch-axis",
        "gRPC INTERNAL",
        ("a batch of 2 is not", "cannot reshape"),
    ),
    # Too faint to be told from rounding by comparing a batch with a lone row.
    "faint_mixing": Faulty(
        model('return {"y": x + 1e-3 * x.mean(0)}'),
        "batch-rows",
        "wrong values",
        ("changes with the other row", "mixes-rows = true"),
    ),
    "scales_by_batch": Faulty(
        model('return {"y": x / np.float32(len(x))}'),
        "batch-rows",
        "wrong values",
        ("is not its answer alone",),
    ),
    "swaps_callers": Faulty(
        model(
            execute='return [response({"y": tensors_of(r)["x"]}) for r in requests][::-1]',
            more=MERGED,
        ),
        "concurrent",
        "wrong values",
        ("callers at once",),
    ),
    "answers_only_the_first": Faulty(
        model(execute='return [response({"y": tensors_of(requests[0])["x"]})]', more=MERGED),
        "concurrent",
        "HTTP 500",
        ("one response for each request",),
    ),
    "pads_with_first_value": Faulty(
        model(
            execute="""
            rows = [tensors_of(request)["x"] for request in requests]
            width = max(row.shape[1] for row in rows)
            padded = [np.hstack([row] + [row[:, :1]] * (width - row.shape[1])) for row in rows]
            return [response({"y": row.sum(1, keepdims=True)}) for row in padded]
            """,
            inputs=("x FP32 [-1] allow_ragged_batch: true",),
            outputs=("y FP32 [1]",),
            more=MERGED,
        ),
        "concurrent",
        "wrong values",
        ("padding",),
    ),
    "output_depends_on_asking": Faulty(
        model(
            'return {"y": x * len(request.requested_output_names()), "z": x}',
            outputs=("y FP32 [4]", "z FP32 [4]"),
        ),
        "each-output",
        "wrong values",
        ("Only y was asked for",),
    ),
    "short_context": Faulty(
        model(
            'assert x.shape[1] <= 512, "too long"; return {"y": x}',
            inputs=("x INT32 [-1]",),
            outputs=("y INT32 [-1]",),
        ),
        "largest-request",
        "HTTP 500",
        ("16,384 bytes", "too long"),
        "inputs.x.max-shape = [1024]",
    ),
    "dies_on_empty_text": Faulty(
        model(
            'all(x.flat) or os._exit(1); return {"y": x}',
            inputs=("x STRING [1]",),
            outputs=("y STRING [1]",),
        ),
        "edge-inputs",
        "crash",
        ("x BYTES[1, 1] [b'']",),
    ),
    "hangs_on_nothing": Faulty(
        model(
            'x.size or time.sleep(600); return {"y": x}',
            inputs=("x FP32 [-1]",),
            outputs=("y FP32 [-1]",),
        ),
        "edge-inputs",
        "hang",
        ("x FP32[1, 0]: axis 1 has size 0",),
        "request-timeout = 8",
    ),
    "poisoned": Faulty(
        model(
            """
            self.broken = self.broken or not x.any()
            if self.broken:
                raise RuntimeError("the device is gone")
            return {"y": x}
            """,
            at_load="self.broken = False",
        ),
        "edge-inputs",
        "next request fails",
        ("x FP32[1, 4] [0.0, 0.0, 0.0, 0.0]",),
    ),
    "crop": Faulty(
        CROP,
        "edge-inputs",
        "server fault",
        ("zero-size axis", "box INT32[2] [0, 0]", "Known defect of this release"),
    ),
    "state_outlives_sequence": Faulty(
        model(
            'self.total = self.total + x; return {"y": self.total}',
            at_load="self.total = 0",
            more=SEQUENCES,
        ),
        "repeatable",
        "wrong values",
        ("state that earlier requests left",),
    ),
    "stream_never_ends": Faulty(
        model(
            execute="""
            self.senders = [request.get_response_sender() for request in requests]
            self.senders[0].send(response({"y": tensors_of(requests[0])["x"]}))
            """,
            more=STREAMS,
        ),
        "answers",
        "hang",
        ("still open after",),
        "request-timeout = 2",
    ),
    "mistyped_sample": Faulty(
        model(),
        "answers",
        "bad setting",
        ("'xx'", "Did you mean 'x'?"),
        'samples = "mistyped.json"',
    ),
}
# These have no fault of their own, and must not add a failure.
DEPENDENTS = {
    "chain_of_missing": ensemble("missing_by_name"),
    "chain_of_dropout": ensemble("dropout"),
    "calls_broken": calling('"ready_and_broken"'),
}
FILES = {
    "five_two.json": '{"x": [5], "b": [2]}',
    "three.json": '{"y": [3]}',
    "mistyped.json": '{"xx": [1, 2, 3, 4]}',
}
_UNTRAINED = model(
    'return {"y": x * self.weight}',
    at_load="self.weight = np.random.rand(4).astype('f')",
    more=MERGED,
)
MODELS = {
    **{name: each.files for name, each in FAULTY.items()},
    **DEPENDENTS,
    "untrained": _UNTRAINED,
}
SETTINGS = "".join(
    f"[tool.servecheck.models.{name}]\n{each.settings}\n"
    for name, each in FAULTY.items()
    if each.settings
)
