"""Small ONNX graphs whose answers are exact, each with a config that is right or nearly so."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.servers.triton.native_cases.case import SLIPS, Case, merges, some_tensor

# The file leaves it to the runtime to work out an output's shape.
INFERRED = "inferred shape"

_ELEMENTS = {
    **{"FP32": "FLOAT", "FP64": "DOUBLE", "FP16": "FLOAT16", "BF16": "BFLOAT16"},
    **{name: name for name in ("INT8", "INT32", "INT64", "UINT8", "UINT32", "BOOL", "STRING")},
}


class Graph:
    def __init__(self):
        self.nodes, self.weights, self.values = [], [], {"input": [], "output": []}
        # What a config should list: side, name, datatype and shape.
        self.ports = []

    def port(self, side, name, datatype, shape, *, written=...):
        element = getattr(TensorProto, _ELEMENTS[datatype])
        written = shape if written is ... else written
        self.values[side].append(helper.make_tensor_value_info(name, element, written))
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        self.ports.append((side, name, datatype, sizes))

    def node(self, op, sources, target, **attributes):
        self.nodes.append(helper.make_node(op, sources, [target], **attributes))

    def constant(self, name, values):
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def file(self):
        inputs, outputs = self.values.values()
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return model.SerializeToString()


def onnx_case(name, rng):
    case, graph = Case(name), Graph()
    case.add(rng.choice(['backend: "onnxruntime"', 'platform: "onnxruntime_onnx"', ""]))
    rng.choice([*[_plain] * 7, _with_default, _ragged, _sequence])(case, graph, rng)
    case.files = {rng.choice([*["model.onnx"] * 9, "model.onnx/model.onnx"]): graph.file()}
    if not case.config.HasField("sequence_batching"):
        for side in rng.choice([*[()] * 5, ("input",), ("output",), ("input", "output")]):
            case.config.ClearField(side)
    case.vary(rng, [*SLIPS, renamed, optional, with_option, with_option, accelerated])
    return case


def _plain(case, graph, rng):
    batches = rng.random() < 0.65
    for source, target in rng.sample([("x", "y"), ("b", "a"), ("Z", "z/0")], rng.choice([1, 1, 2])):
        datatype = rng.choice([*_ELEMENTS, *["FP32"] * 6, "STRING"])
        shape = [rng.choice([1, 2, 4, f"{source}{axis}"]) for axis in range(rng.randrange(3))]
        shape = ["n", *shape] if batches else shape
        graph.port("input", source, datatype, shape, written=shape if rng.random() < 0.96 else None)
        datatype, shape = _step(case, graph, rng, (source, target), datatype, shape)
        written = rng.choice([*[shape] * 10, None, [f"open{axis}" for axis in range(len(shape))]])
        if written != shape or "changed" in shape:
            case.traits.append(INFERRED)
        graph.port("output", target, datatype, shape, written=written)
    if rng.random() < 0.04:
        graph.node("SequenceConstruct", [source], "listed")
        element = graph.values["input"][-1].type.tensor_type.elem_type
        graph.values["output"].append(
            helper.make_tensor_sequence_value_info("listed", element, None)
        )
    case.config.max_batch_size = rng.choice([0, 1, 4, 4, 4, 8]) if batches else 0
    _declare(case, graph)
    if case.config.max_batch_size > 1 and rng.random() < 0.4:
        merges(case)


def _step(case, graph, rng, names, datatype, shape):
    """Add one op, and return the datatype and shape of its result."""
    (source, target), ops = names, ["same", "same", "shape"]
    ops += ["cast"] * (datatype != "STRING") + ["sum", "sum"] * (datatype == "FP32")
    ops += ["twice", "transposed"] * bool(shape and datatype != "BF16")
    # Of strings with too few rows, NVIDIA's backend sends what lies behind them in memory.
    ops += ["first"] * bool(shape and datatype not in ("BF16", "STRING"))
    op = rng.choice(ops)
    case.traits.append(f"{op} of {datatype}{shape}")
    if op == "shape":
        graph.node("Shape", [source], target)
        return "INT64", [len(shape)]
    if op == "cast":
        datatype = rng.choice(["FP32", "INT64", "BF16", "BOOL"])
        graph.node("Cast", [source], target, to=getattr(TensorProto, _ELEMENTS[datatype]))
    elif op == "sum":
        graph.node("ReduceSum", [source], target, keepdims=0)
        shape = []
    elif op == "twice":
        graph.node("Concat", [source, source], target, axis=0)
        shape = [shape[0] * 2 if isinstance(shape[0], int) else "changed", *shape[1:]]
    elif op == "first":
        bounds = [graph.constant(f"{source}{each}", np.int64([each])) for each in (0, 1)]
        graph.node("Slice", [source, *bounds], target)
        shape = [1 if isinstance(shape[0], int) else "changed", *shape[1:]]
    elif op == "transposed" and datatype != "STRING":
        graph.node("Transpose", [source], target)
        shape = shape[::-1]
    else:
        graph.node("Identity", [source], target)
    return datatype, shape


def _with_default(case, graph, rng):
    case.config.max_batch_size = rng.choice([0, 0, 0, 4])
    graph.port("input", "x", "FP32", ["n", 2])
    graph.port("input", "step", "FP32", [2])
    graph.node("Add", ["x", graph.constant("step", np.float32([10, 20]))], "y")
    graph.port("output", "y", "FP32", ["n", 2])
    _declare(case, graph)
    case.config.input[1].optional = rng.random() < 0.7
    if rng.random() < 0.3:
        del case.config.input[1]


def _ragged(case, graph, rng):
    case.config.max_batch_size = 4
    kind = rng.choice(
        [
            *("ELEMENT_COUNT", "ACCUMULATED_ELEMENT_COUNT", "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO"),
            *("MAX_ELEMENT_COUNT_AS_SHAPE", "ITEM_SHAPE", "ITEM_SHAPE_FLATTEN"),
        ]
    )
    datatype = rng.choice(["INT32", "FP32"])
    graph.port("input", "x", datatype, ["all"])
    graph.port("input", "made", datatype, ["m", 1] if kind == "ITEM_SHAPE" else ["m"])
    if kind.endswith("AS_SHAPE"):
        graph.node("Size", ["made"], "size")
        graph.node("Cast", ["size"], "total", to=getattr(TensorProto, _ELEMENTS[datatype]))
    else:
        graph.node("ReduceSum", ["made"], "total", keepdims=0)
    graph.node("Add", ["x", "total"], "y")
    graph.port("output", "y", datatype, ["all"])
    case.declare("input", "x", datatype, [-1, -1]).allow_ragged_batch = rng.random() < 0.9
    case.declare("output", "y", datatype, [-1, -1])
    case.add(f"""
        batch_input {{ kind: BATCH_{kind} target_name: "{rng.choice([*["made"] * 7, "lost"])}"
                       data_type: TYPE_{rng.choice([*[datatype] * 7, "FP32"])} source_input: "x" }}
        batch_output {{ kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "x" }}
    """)
    merges(case)


def _sequence(case, graph, rng):
    case.config.max_batch_size = rng.choice([0, 2])
    row = ["n", 1] if case.config.max_batch_size else [1]
    graph.port("input", "x", "INT32", row)
    graph.port("output", "y", "INT32", row)
    _declare(case, graph)
    graph.port("input", "start", "INT32", rng.choice([*[row] * 5, [*row, 1], ["n"]]))
    flag = rng.choice([*["int32"] * 6, "fp32"])
    case.add(f"""sequence_batching {{
        max_sequence_idle_microseconds: 60000000
        {rng.choice(["direct {}", "oldest { max_candidate_sequences: 2 }"])}
        control_input {{ name: "start"
                         control {{ kind: CONTROL_SEQUENCE_START {flag}_false_true: [0, 1] }} }}
    }}""")
    graph.node("Add", ["x", "start"], "step")
    if rng.random() < 0.4:
        graph.node("Identity", ["step"], "y")
        return
    case.traits.append("state")
    graph.port("input", "before", "INT32", row)
    graph.port("output", "after", "INT32", row)
    graph.node("Add", ["step", "before"], "y")
    graph.node("Identity", ["y"], "after")
    case.add(f"""sequence_batching {{ state {{
        input_name: "{rng.choice([*["before"] * 7, "lost"])}"
        output_name: "{rng.choice([*["after"] * 5, "y", "lost"])}" data_type: TYPE_INT32 dims: 1
        initial_state {{ name: "zero" data_type: TYPE_INT32 dims: 1 zero_data: true }}
    }} }}""")


def _declare(case, graph):
    for port in graph.ports:
        case.declare(*port)


def renamed(case, rng):
    some_tensor(case, rng).name += "_1"


def optional(case, rng):
    some_tensor(case, rng, "input").optional = True


def with_option(case, rng):
    key = rng.choice(
        [
            *("execution_mode", "intra_op_thread_count", "inter_op_thread_count"),
            *("enable_mem_arena", "enable_mem_pattern", "memory.enable_memory_arena_shrinkage"),
            *("cudnn_conv_algo_search", "session.use_device_allocator_for_initializers"),
        ]
    )
    # A GPU's arena is left out: a hosted backend skips it, as it has no GPU to offer.
    value = rng.choice(["0", "1", "1", "2", "-1", "True", "off", "", "1.5", "cpu:0", "cpu:1"])
    case.config.parameters[key].string_value = value


def accelerated(case, rng):
    # OpenVINO is left out, as the recorded server was built without it.
    entry = rng.choice(
        [
            'execution_accelerators { cpu_execution_accelerator { name: "dnnl" } }',
            'execution_accelerators { gpu_execution_accelerator { name: "tensorrt" } }',
            *(f"graph {{ level: {level} }}" for level in (-1, 1, 2)),
        ]
    )
    case.add(f"optimization {{ {entry} }}")
