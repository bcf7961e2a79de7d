"""Small TorchScript archives, written as torch saves them, so that making one needs no torch."""

import io
import pickle
import textwrap
import zipfile

from tests.servers.triton.native_cases.case import SLIPS, Case, merges, some_tensor

_SOURCE = """\
class Out(NamedTuple):
  first : Tensor
  second : Tensor
class Net(Module):
  __parameters__ = []
  __buffers__ = []
  training : bool
  def forward(self: __torch__.Net,
    {arguments}) -> {returns}:
{body}
"""
# Each takes x and y. Its result has this datatype, or else theirs.
_STEPS = {
    "difference": ("torch.sub(x, y)", None),
    "same": ("x", None),
    "in place": ("torch.add_(x, y)", None),
    "to INT64": ("torch.to(x, 4)", "INT64"),
    "to BF16": ("torch.to(x, 15)", "FP32"),
    "compared": ("torch.gt(x, y)", "BOOL"),
    "scalar": ("torch.sum(torch.to(x, 6))", "FP32"),
    "twice": ("torch.cat([x, y])", None),
    "first row": ("torch.slice(x, 0, 0, 1)", None),
    "transposed": ("torch.transpose(x, 0, -1)", None),
    "flat": ("torch.flatten(x)", None),
    "by mode": ("torch.add(x, int(self.training))", None),
    "with gradient": ("torch.mul(torch.requires_grad_(torch.clone(torch.to(x, 6))), 2)", "FP32"),
}
# What `forward` returns, of the results a and b, and how many outputs a user would list for it.
_RETURNS = [
    *[("Tensor", "a", 1)] * 9,
    *[("Tuple[Tensor, Tensor]", "(a, b)", 2)] * 7,
    ("Tuple[Tensor]", "(a,)", 1),
    ("__torch__.Out", "__torch__.Out(a, b)", 2),
    ("Optional[Tensor]", "a", 1),
    ("List[Tensor]", "[a, b]", 2),
    ("Dict[str, Tensor]", '{"a": a}', 1),
    ("int", "torch.dim(a)", 1),
    ("Tuple[Tensor, int]", "(a, 1)", 1),
    ("Tuple[Tensor, NoneType]", "(a, None)", 1),
    ("Tuple[Tensor, List[Tensor]]", "(a, [b])", 1),
    ("Tuple[Tensor, Tuple[Tensor, Tensor]]", "(a, (a, b))", 1),
]
_DATATYPES = [*["FP32"] * 8, "FP64", "FP16", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT32"]


def torch_case(name, rng):
    case = Case(name)
    case.add(rng.choice(['backend: "pytorch"', 'platform: "pytorch_libtorch"', ""]))
    case.config.max_batch_size = rng.choice([0, 0, 1, 4, 4, 4])
    arguments, returns, body = rng.choice([*[_tensors] * 7, _strings, _strings, _supplied])(
        case, rng
    )
    case.traits.append(f"({', '.join(arguments)}) -> {returns}: {'; '.join(body)}")
    case.files = {"model.pt": archive(arguments, returns, body, is_training=rng.random() < 0.5)}
    may_merge = case.config.max_batch_size > 1 and not case.config.HasField("sequence_batching")
    if may_merge and rng.random() < 0.5:
        merges(case)
    case.vary(rng, [*SLIPS, with_option, with_option, other_index, other_index, optional])
    return case


def archive(arguments, returns, body, *, is_training=False):
    source = _SOURCE.format(
        arguments=",\n    ".join(arguments),
        returns=returns,
        body=textwrap.indent("\n".join(body), "    "),
    )
    state = b"X\x08\x00\x00\x00training" + (pickle.NEWTRUE if is_training else pickle.NEWFALSE)
    members = {
        "data.pkl": b"\x80\x02c__torch__\nNet\n)\x81}(" + state + b"ub.",
        "code/__torch__.py": source,
        "constants.pkl": pickle.dumps((), protocol=2),
        "version": "3\n",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for path, member in members.items():
            file.writestr(zipfile.ZipInfo(f"net/{path}"), member)
    return content.getvalue()


def _tensors(case, rng):
    datatype = rng.choice(_DATATYPES)
    shape = [-1, *(rng.choice([1, 2, 4, -1]) for _ in range(rng.randrange(3)))]
    arguments, body, count = rng.choice(
        [
            *[(["x: Tensor", "y: Tensor"], [], 2)] * 9,
            *[(["x: Tensor"], ["y = torch.add(x, x)"], 1)] * 5,
            *[(["given: Dict[str, Tensor]"], ['x = given["x"]', 'y = given["y"]'], 2)] * 2,
            (["x: Tensor", "scale: int=2"], ["y = torch.mul(x, scale)"], 1),
            (["x: Tensor", "mask: Optional[Tensor]=None"], ["y = x"], rng.choice([1, 2])),
            (["x: Tensor", "more: Dict[str, Tensor]"], ["y = x"], 2),
            (["both: List[Tensor]"], ["x = both[0]", "y = x"], 1),
        ]
    )
    names = [("x", "y"), ("y", "x"), ("IN__0", "IN__1"), ("IN__1", "IN__0"), ("p", "q")]
    names += [("p__1", "q"), ("a__b__1", "a__b__0"), ("p__0", "q__0"), ("p__01", "q__")]
    names = names if count == 2 else [("x",), ("IN__0",), ("p",), ("p__",)]
    for name in rng.choice(names[:2] if "given" in arguments[0] else names):
        case.declare("input", name, datatype, shape)
    returns, value, count = rng.choice(_RETURNS)
    steps = [rng.choice(["difference"] * 4 + list(_STEPS)) for _ in "ab"]
    names = rng.choice([("OUT__0", "OUT__1"), ("OUT__0", "OUT__1"), ("u", "v"), ("u__1", "v")])
    for name, step in zip(names[:count], steps, strict=False):
        case.declare("output", name, _STEPS[step][1] or datatype, shape)
    results = [f"{result} = {_STEPS[step][0]}" for result, step in zip("ab", steps, strict=True)]
    return arguments, returns, [*body, *results, f"return {value}"]


def _strings(case, rng):
    shape = rng.choice([[-1], [-1], [-1], [-1, 1]])
    case.declare("input", "texts", "STRING", shape)
    returns, value, datatypes = rng.choice(
        [
            *[("List[str]", "texts", ["STRING"])] * 3,
            ("List[str]", "torch.add(texts, texts)", ["STRING"]),
            ("Tensor", "lengths", ["INT64"]),
            ("Tuple[Tensor, List[str]]", "(lengths, texts)", ["INT64", "STRING"]),
        ]
    )
    for index, datatype in enumerate(datatypes):
        case.declare("output", f"OUT__{index}", datatype, rng.choice([[-1], [-1], shape]))
    body = [
        "sizes = annotate(List[int], [])",
        "for at in range(torch.len(texts)):",
        "  _0 = torch.append(sizes, torch.len(texts[at]))",
        "lengths = torch.tensor(sizes, dtype=4)",
    ]
    return ["texts: List[str]"], returns, [*body, f"return {value}"]


def _supplied(case, rng):
    """The server makes the second argument, and for a sequence with a state the third."""
    case.config.max_batch_size = 4
    first, second = rng.choice([*[("x__0", "y__1")] * 3, ("x", "y"), ("x", "y__1"), ("p", "q")])
    source = case.declare("input", first, "INT32", [-1, 1])
    case.declare("output", "OUT__0", "INT32", [-1, 1])
    arguments = ["x: Tensor", "y: Tensor"]
    if rng.random() < 0.35:
        source.allow_ragged_batch, source.dims[0] = True, -1
        case.add(f"""batch_input {{ kind: BATCH_ELEMENT_COUNT target_name: "{second}"
                                    data_type: TYPE_INT32 source_input: "{first}" }}""")
        return arguments, "Tensor", ["return torch.unsqueeze(torch.add(x, y[0]), 1)"]
    control = rng.choice(
        [
            *["kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1]"] * 3,
            "kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32",
            "kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64",
        ]
    )
    case.add(f"""sequence_batching {{ max_sequence_idle_microseconds: 60000000
        control_input {{ name: "{second}" control {{ {control} }} }} }}""")
    if rng.random() < 0.5:
        return arguments, "Tensor", ["return torch.sub(x, y)"]
    case.add(f"""sequence_batching {{ state {{
        input_name: "before__2" output_name: "{rng.choice([*["after__1"] * 4, "after"])}"
        data_type: TYPE_INT32 dims: 1
        initial_state {{ name: "zero" data_type: TYPE_INT32 dims: 1 zero_data: true }}
    }} }}""")
    body = ["total = torch.add(torch.add(x, y), before)", "return (total, total)"]
    return [*arguments, "before: Tensor"], "Tuple[Tensor, Tensor]", body


def with_option(case, rng):
    key = rng.choice(
        [
            *("INFERENCE_MODE", "INFERENCE_MODE", "DISABLE_OPTIMIZED_EXECUTION", "DISABLE_CUDNN"),
            *("ENABLE_CACHE_CLEANING", "ENABLE_WEIGHT_SHARING", "INTRA_OP_THREAD_COUNT"),
            *("INTER_OP_THREAD_COUNT", "ENABLE_NVFUSER"),
        ]
    )
    case.config.parameters[key].string_value = rng.choice(["true", "False", "0", "1", "yes", ""])


def other_index(case, rng):
    some_tensor(case, rng, "output").name = f"LAST__{rng.choice([0, 1, 2])}"


def optional(case, _):
    # Without any other argument, NVIDIA's backend writes past the end of its list of them.
    if len(case.config.input) == 2 and case.config.input[1].name in ("y", "IN__1", "q"):
        case.config.input[1].optional = case.config.max_batch_size == 0
