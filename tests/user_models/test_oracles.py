"""Faults that give no error on a plain input, each beside a sound model that is much like it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.user_models.sound_models import MERGED, SEQUENCES
from tests.user_models.writing import (
    assert_fails_once,
    check_models,
    ensemble,
    failures_of,
    model,
    write_project,
)

pytestmark = pytest.mark.slow

TEXT = {"inputs": ("x STRING [1]",), "outputs": ("y STRING [1]",)}
TOKENS = {"inputs": ("x INT64 [-1]", "attention_mask INT64 [-1]"), "outputs": ("y FP32 [1]",)}
ROWS = {"batch": 0, "inputs": ("x FP32 [-1,4]",), "outputs": ("y FP32 [-1,4]",)}
TILES = {"batch": 0, "inputs": ("x FP32 [-1]",), "outputs": ("y FP32 [-1,1]",)}
PICTURE = {"inputs": ("x FP32 [3,4,4]",), "outputs": ("y FP32 [3,4,4]",)}


def of_text(expression, before=""):
    each = f"np.array([[{expression}] for (t,) in x], object)"
    return model(f'{before}\nreturn {{"y": {each}}}', **TEXT)


def pooling(total, count):
    body = f"({total}).sum(1, keepdims=True) / np.maximum({count}, 1)"
    return model(f'm = more["attention_mask"]\nreturn {{"y": ({body}).astype("f")}}', **TOKENS)


def pixels(expression, dims="[3,4,5]"):
    signature = {"inputs": ("x UINT8 [4,5,3]",), "outputs": (f"y FP32 {dims}",)}
    return model(f'return {{"y": np.ascontiguousarray({expression})}}', **signature)


IDS = {"inputs": ("x INT64 [-1]",), "outputs": ("y INT64 [-1]",)}
_PLANES = "x.transpose(0, 3, 1, 2).astype('f')"
_SOFTMAX = "soft = lambda v: (e := np.exp(v - v.max(1, keepdims=True))) / e.sum(1, keepdims=True)"
_TOO_LONG = 'if max(map(len, x.flat)) > 900: raise ValueError("the text is too long")'
# By name: the files, the rule that fails, and words of the failure.
FAILING = {
    "ascii_only": (of_text('t.decode("ascii").encode()'), "varied-inputs", "accents in x"),
    "latin_1": (of_text('t.decode("latin-1").encode()'), "content", "Latin-1"),
    "overruns": (of_text("b'%d' % list(range(900))[len(t)]"), "varied-inputs", "not truncated"),
    "ignores_mask": (pooling("x", "m.sum(1, keepdims=True)"), "padding", "marks as padding"),
    "counts_padding": (pooling("x * m", "x.shape[1]"), "padding", "than unpadded"),
    "pads_its_samples": (
        of_text("b'%f' % (len(t) / most)", "most = max(len(t.split()) for t in x.flat) or 1"),
        "batch-rows",
        "the padding that evens out",
    ),
    "stale_buffer": (
        model(
            "self.kept[: x.shape[1]] = x[0]\n"
            'return {"y": np.full((len(x), 1), self.kept.sum(), "f")}',
            at_load="self.kept = np.zeros(700)",
            inputs=("x FP32 [-1]",),
            outputs=("y FP32 [1]",),
            batch=1,
        ),
        "carry-over",
        "After a longer one",
    ),
    "splits_evenly": (
        model(
            execute="""
            merged = np.concatenate([tensors_of(each)["x"] for each in requests])
            return [response({"y": y}) for y in np.array_split(merged, len(requests))]
            """,
            more=MERGED,
        ),
        "concurrent",
        "count of rows",
    ),
    "needs_the_optional": (
        model('return {"y": x + more["b"]}', inputs=("x FP32 [4]", "b FP32 [4] optional: true")),
        "varied-inputs",
        "without the optional b",
    ),
    "start_resets_nothing": (
        model(
            "key = request.correlation_id()\n"
            'self.sums[key] = x + self.sums.get(key, 0)\nreturn {"y": self.sums[key]}',
            at_load="self.sums = {}",
            more=SEQUENCES,
        ),
        "carry-over",
        "not reset when a sequence starts",
    ),
    "runs_down_the_batch": (
        model('return {"y": x.cumsum(0)}'),
        "batch-rows",
        "first row is always",
    ),
    "one_row_inside": (model('return {"y": x.reshape(1, 4)}', **ROWS), "hidden-batch", "One row"),
    "time_first": (
        model('return {"y": x.T.copy()}', outputs=("y FP32 [-1]",)),
        "as-declared",
        "another order",
    ),
    "bgr": (model('return {"y": 2 * x[:, ::-1].copy()}', **PICTURE), "reference", "BGR for RGB"),
    "unlike_its_onnx": (model('return {"y": 255 * x}'), "reference", "scaled by 255"),
    "truth_breaks": (model(), "reference", "broke on the generated input: ZeroDivisionError"),
}
WARNED = {
    "first_row_only": (model('return {"y": x[:1]}', **ROWS), "others are lost"),
    "softmax_down": (model('return {"y": x / x.sum(0)}', **ROWS), "mixes rows"),
    "constant": (model('return {"y": np.ones_like(x)}'), "Every input got the same answer"),
    "unused_input": (model(inputs=("x FP32 [4]", "b FP32 [4]")), "No output changed with b"),
    "chunks": (model('return {"y": x[:32]}', **ROWS), "rows are lost"),
    "reshapes": (pixels("x.reshape(-1, 3, 4, 5).astype('f')"), "stands in for a transpose"),
    "wraps": (pixels("(x - np.uint8(99)).astype('f')", "[4,5,3]"), "modulo 256"),
    "unscaled": (pixels(f"({_PLANES} - 0.5) / 0.2"), "no scale of 1/255"),
    "ids_as_floats": (model('return {"y": x.astype("f").astype(int)}', **IDS), "through a float"),
    "softmax_twice": (model(f'{_SOFTMAX}\nreturn {{"y": soft(soft(x))}}'), "applied twice"),
    "cuts_characters": (
        of_text('t[:5].decode(errors="replace").encode()'),
        "U+FFFD",
    ),
    "pads_for_others": (
        model(
            execute="""
            rows = [tensors_of(each)["x"] for each in requests]
            width = max(int((x % 5).max(initial=0)) + 1 for x in rows)
            padded = [np.zeros((len(x), width), "f") for x in rows]
            for x, y in zip(rows, padded):
                y[:, :1] = x.sum(1, keepdims=True)
            return [response({"y": y}) for y in padded]
            """,
            inputs=("x INT32 [2]",),
            outputs=("y FP32 [-1]",),
            more=MERGED,
        ),
        "padded to the longest",
    ),
    "tiles_into_a_batch": (
        ensemble("tiles", "four_rows", **TILES),
        "four_rows",
    ),
    "joins_words": (of_text('b"".join(t.split())'), "no spaces"),
    "overflows": (model('return {"y": np.exp(x) / np.exp(x)}'), "NaN or infinity for large"),
}
SOUND = {
    "turns_long_text_down": of_text("t", _TOO_LONG),
    "pools": pooling("x * m", "m.sum(1, keepdims=True)"),
    "rows": model(**ROWS),
    "tiles": model(
        'return {"y": np.pad(x, (0, -len(x) % 8)).reshape(-1, 8).sum(1, keepdims=True)}',
        **TILES,
    ),
    "four_rows": model(inputs=("x FP32 [1]",), outputs=("y FP32 [1]",)),
    "logarithm": model('return {"y": np.log(x)}'),
    "rgb": model(**PICTURE),
    "transposes": pixels(f"({_PLANES} / 255 - 0.5) / 0.2"),
    "ids": model('return {"y": x + 1}', **IDS),
    "softmax": model(f'{_SOFTMAX}\nreturn {{"y": soft(x)}}'),
    "chain_that_refuses": ensemble("turns_long_text_down", "turns_long_text_down", **TEXT),
    # Only its code shows what it takes.
    "language": of_text('{b"de": b"Hallo", b"fr": b"Salut"}[t]'),
}
SETTINGS = """
[tool.servecheck.models]
bgr.reference = "truth.py:double"
rgb.reference = "truth.py:double"
pads_its_samples.samples = ["texts.jsonl"]
truth_breaks.reference = "truth.py:broken"
unlike_its_onnx.reference = "same.onnx"
"""
TRUTH = """
from factors import TWO

def double(inputs):
    return {"y": TWO * inputs["x"].astype(float)}

def broken(inputs):
    return 1 / 0
"""


def identity():
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "same", [x], [y])
    opsets = [helper.make_opsetid("", 13)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    models = {name: files for name, (files, *_) in {**FAILING, **WARNED}.items()}
    files = {"truth.py": TRUTH, "factors.py": "TWO = 2", "same.onnx": identity()}
    files["texts.jsonl"] = "".join(f'{{"x": ["{"word " * n}"]}}\n' for n in (2, 12, 5))
    folder = write_project(tmp_path_factory.mktemp("oracles"), models | SOUND, SETTINGS, files)
    return check_models(folder, "-k", "not (together or saved or edge)", "-v", timeout_s=1200)


def warnings_of(run, name):
    own = (each for each in run.results if each["case"] == name and each["rule"] != "model.files")
    return [text for each in own for text in each["warnings"]]


@pytest.mark.parametrize("name", FAILING)
def test_proof_fails(run, name):
    assert_fails_once(run, name, *FAILING[name][1:])


@pytest.mark.parametrize("name", WARNED)
def test_a_heuristic_only_warns(run, name):
    assert failures_of(run, name) == []
    assert [text for text in warnings_of(run, name) if WARNED[name][1] in text], run
    assert WARNED[name][1] in run.output


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_raises_nothing(run, name):
    assert run.result(f"model.answers:{name}")["outcome"] == "passed"
    assert (failures_of(run, name), warnings_of(run, name)) == ([], [])


def test_a_pass_says_what_it_rests_on(run):
    own = [each for each in run.results if each["case"] == "rgb"]
    sent = np.sum([count for each in own for count in each.get("requests", {}).values()])
    lines = {line.split(":")[0].strip(): line for line in run.output.splitlines() if "Held" in line}

    assert sent > 40
    assert f"rgb: {sent} requests" in lines["rgb"]
    assert "Held against the reference" in lines["rgb"]
    assert "No right answer was given" in lines["rows"]
    assert "No right answer was given" not in lines["rgb"]
