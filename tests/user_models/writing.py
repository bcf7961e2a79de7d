"""Write small Python models as a user would, from the one function that differs."""

import textwrap

from tests.running import run_servecheck, write_files

# It makes each load several times faster, and every config here is complete.
QUICK = '[tool.servecheck]\narguments = ["--disable-auto-complete-config"]\n'

# How the checks under load end in a run that leaves them off, as ours do unless they ask.
WITHOUT_LOAD = {
    **dict.fromkeys(("stress", "leak"), "not-run"),
    **dict.fromkeys(("limits", "speed"), "unsupported"),
}

_HEAD = """\
import os, time
import numpy as np
import triton_python_backend_utils as pb_utils

def tensors_of(request):
    return {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}

def response(outputs):
    return pb_utils.InferenceResponse([
        value if isinstance(value, pb_utils.Tensor) else pb_utils.Tensor(name, value)
        for name, value in outputs.items()
    ])

class TritonPythonModel:
    def initialize(self, args):
        self.version = int(args["model_version"])
        self.calls = 0
"""
_EACH_REQUEST = """
    def execute(self, requests):
        return [response(self.answer(request, **tensors_of(request))) for request in requests]

    def answer(self, request, x=None, **more):
        self.calls += 1
"""
_WHOLE_BATCH = "\n    def execute(self, requests):\n"


def tensors(side, *specs):
    """Each spec is "NAME TYPE DIMS", and then any further fields."""
    fields = (f"{spec} ".split(" ", 3) for spec in specs)
    return "".join(
        f'{side} {{ name: "{name}" data_type: TYPE_{datatype} dims: {dims} {more}}}\n'
        for name, datatype, dims, more in fields
    )


def config(inputs=("x FP32 [4]",), outputs=("y FP32 [4]",), batch=4, more="", backend="python"):
    selector = 'platform: "ensemble"' if backend == "ensemble" else f'backend: "{backend}"'
    signature = tensors("input", *inputs) + tensors("output", *outputs)
    return f"{selector}\nmax_batch_size: {batch}\n{signature}{more}\n"


def model(answer='return {"y": 2 * x}', *, execute="", at_load="", versions=(1,), **signature):
    """`answer` is the body for one request; `execute`, if given, the body for all of a batch."""

    def indented(code):
        return textwrap.indent(textwrap.dedent(code).strip("\n"), " " * 8) + "\n"

    body = _WHOLE_BATCH + indented(execute) if execute else _EACH_REQUEST + indented(answer)
    code = _HEAD + indented(at_load) + body
    return {"config.pbtxt": config(**signature), **{f"{n}/model.py": code for n in versions}}


def ensemble(*steps, **signature):
    """A chain of models that each turn x into y."""
    links = ["x", *(f"link{n}" for n in range(1, len(steps))), "y"]
    listed = "".join(
        f'step {{ model_name: "{name}" model_version: -1 '
        f'input_map {{ key: "x" value: "{links[n]}" }} '
        f'output_map {{ key: "y" value: "{links[n + 1]}" }} }}\n'
        for n, name in enumerate(steps)
    )
    more = f"ensemble_scheduling {{\n{listed}}}"
    return {"config.pbtxt": config(more=more, backend="ensemble", **signature), "1/.keep": ""}


def calling(name_expression, **options):
    """A model that passes its input on to another, by business logic scripting."""
    return model(
        f"""
        inner = pb_utils.InferenceRequest(
            model_name={name_expression}, requested_output_names=["y"], inputs=request.inputs()
        ).exec()
        if inner.has_error():
            raise pb_utils.TritonModelException(inner.error().message())
        return {{"y": pb_utils.get_output_tensor_by_name(inner, "y").as_numpy() + 1}}
        """,
        **options,
    )


def write_project(folder, models, settings="", files=None):
    laid_out = {
        f"models/{name}/{path}": content
        for name, own in models.items()
        for path, content in own.items()
    }
    return write_files(folder, {"pyproject.toml": QUICK + settings, **laid_out, **(files or {})})


def check_models(folder, *arguments, **options):
    selection = [] if any("-rule=" in each for each in arguments) else ["--servecheck-only=model"]
    flags = ("--servecheck-models=models", "--servecheck-gpu=off", *selection)
    return run_servecheck(folder, *flags, *arguments, **options)


def outcomes_of(run, name):
    """By rule, less its area."""
    own = (each for each in run.results if each["case"] == name)
    return {each["rule"].removeprefix("model."): each["outcome"] for each in own}


def failures_of(run, name):
    return [each for each in run.results if (each["case"], each["outcome"]) == (name, "failed")]


def assert_fails_once(run, name, rule, *says):
    """The model's one failure, which must be of that rule and have each of these texts."""
    failures = failures_of(run, name)
    assert [each["rule"] for each in failures] == [f"model.{rule}"], (name, failures or run)
    for text in says:
        assert text in failures[0]["message"], failures[0]["message"]
    return failures[0]
