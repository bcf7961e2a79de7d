"""An ensemble of two steps, each with an output. `difference` passes from one to the other."""

from __future__ import annotations

from dataclasses import replace

from pytest_servecheck.core.model import Model
from pytest_servecheck.core.tensors import Tensors, TensorSpec
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.batch_witness import WITNESS

# The second step refuses a negative difference.
FAILING_INPUTS = {"a": ADD_SUB.sample["b"], "b": ADD_SUB.sample["a"]}


def _reference(inputs: Tensors) -> Tensors:
    first = ADD_SUB.expected(inputs)
    return {**first, "total": WITNESS.expected({"x": first["difference"]})["total"]}


# The tensor between the steps is an output too.
TAPPED_PIPELINE = Model(
    name="pipeline_tapped",
    purpose="Exposes a step that is skipped or miswired when only some outputs are asked for.",
    inputs=ADD_SUB.inputs,
    outputs=(*ADD_SUB.outputs, TensorSpec("total", "INT32", (1,))),
    runtime="ensemble",
    max_batch=ADD_SUB.max_batch,
    depends_on=(ADD_SUB, WITNESS),
    native_config={
        "triton": f"""ensemble_scheduling {{
            step {{
                model_name: "{ADD_SUB.name}"
                model_version: -1
                input_map {{ key: "a" value: "a" }}
                input_map {{ key: "b" value: "b" }}
                output_map {{ key: "sum" value: "sum" }}
                output_map {{ key: "difference" value: "difference" }}
            }}
            step {{
                model_name: "{WITNESS.name}"
                model_version: -1
                input_map {{ key: "x" value: "difference" }}
                output_map {{ key: "total" value: "total" }}
            }}
        }}"""
    },
    sample=ADD_SUB.sample,
    reference=_reference,
)
PIPELINE = replace(
    TAPPED_PIPELINE,
    name="pipeline",
    outputs=tuple(spec for spec in TAPPED_PIPELINE.outputs if spec.name != "difference"),
    reference=lambda inputs: {name: _reference(inputs)[name] for name in ("sum", "total")},
)
