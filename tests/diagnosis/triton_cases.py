"""Model folders that real Triton takes or refuses."""

import io
import tarfile
from dataclasses import dataclass, field

from tests.diagnosis.support import CODE, PYTHON, X, Y, tensor

BACKEND = 'backend: "python"\n'
BATCHED = f"{BACKEND}max_batch_size: 4\n"
ENSEMBLE = f'platform: "ensemble"\nmax_batch_size: 4\n{X}{Y}'
COMPLETING = f"""{CODE}
    @staticmethod
    def auto_complete_config(config):
        config.add_input({{"name": "x", "data_type": "TYPE_FP32", "dims": [4]}})
        config.add_output({{"name": "y", "data_type": "TYPE_FP32", "dims": [4]}})
        return config
"""


@dataclass(frozen=True)
class Case:
    config: str | bytes | None
    # The rule that both the files and Triton's log must lead to; empty if Triton takes it.
    rule: str = ""
    says: str = ""
    files: dict = field(default_factory=lambda: {"1/model.py": CODE})
    auto_complete: bool = False


def invalid(config, says):
    return Case(config, "model.config-invalid", says)


def unparsed(config, says):
    return Case(config, "model.config-syntax", says)


def with_input(*arguments, **more):
    return BATCHED + tensor("input", "x", *arguments, **more) + Y


def sequence(body):
    return f"{PYTHON}sequence_batching {{ {body} }}"


def control(body, name="start"):
    return f'control_input {{ name: "{name}" control {{ {body} }} }} '


def step(model="member", source="x", result="y", key="x", version=-1):
    return (
        f'step {{ model_name: "{model}" model_version: {version} '
        f'input_map {{ key: "{key}" value: "{source}" }} '
        f'output_map {{ key: "y" value: "{result}" }} }} '
    )


def ensemble(steps, says="", head=ENSEMBLE):
    rule = "model.ensemble" if says else ""
    return Case(f"{head}ensemble_scheduling {{ {steps} }}", rule, says, {"1/.gitkeep": ""})


def code(text, rule="", says="", **files):
    modules = {f"1/{name}.py": source for name, source in files.items()}
    return Case(PYTHON, rule, says, {"1/model.py": text, **modules})


def environment(path):
    return f'parameters {{ key: "EXECUTION_ENV_PATH" value {{ string_value: "{path}" }} }}\n'


def archive(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name in names:
            tar.addfile(tarfile.TarInfo(name))
    return packed.getvalue()


START = "kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1]"
COUNT = 'batch_input { kind: BATCH_ELEMENT_COUNT target_name: "n" '
PACKED = environment("$$TRITON_MODEL_DIRECTORY/env.tar.gz")
WARMUP = 'model_warmup { name: "w" batch_size: 1 inputs { key: "%s" value { %s } } }'
ZEROS = "data_type: TYPE_FP32 dims: [4] zero_data: true"

CASES = {
    "member": Case(PYTHON),
    "integers": Case(BATCHED + tensor("input", "x", datatype="INT32") + Y),
    # Text.
    "crlf": Case(PYTHON.replace("\n", "\r\n")),
    "punctuation": Case(
        "# Größe\nbackend: 'py' \"thon\"; max_batch_size: 0x4,\n"
        'input: [ < name: "x" data_type: 11 dims: 2 dims: [2] > ] output: [] dynamic_batching {}'
    ),
    "latin_1_comment": Case(b"# Gr\xf6\xdfe\n" + PYTHON.encode()),
    "bom": unparsed("\ufeff" + PYTHON, "byte order mark"),
    "utf_16": unparsed(PYTHON.encode("utf-16"), "UTF-16"),
    "curly_quotes": unparsed(PYTHON.replace('"python"', "\u201cpython\u201d"), "U+201C"),
    "no_break_space": unparsed(PYTHON.replace(": 4", ":\xa04"), "U+00A0"),
    "typo": unparsed(PYTHON.replace("max_batch_size", "max_batchsize"), "'max_batch_size'?"),
    "unknown_field": unparsed(PYTHON + 'owner: "me"', "'owner'"),
    "later_field": unparsed(PYTHON + "model_metrics {}", "came in 24.11"),
    "unknown_datatype": unparsed(PYTHON.replace("FP32", "FLOAT"), "TYPE_FLOAT"),
    "unclosed": unparsed(PYTHON + "dynamic_batching {", "config.pbtxt:5"),
    "slashes": unparsed("// a comment\n" + PYTHON, "config.pbtxt:1"),
    "set_twice": unparsed(PYTHON + "max_batch_size: 8", "max_batch_size"),
    "block_twice": unparsed(PYTHON + "dynamic_batching {} dynamic_batching {}", "dynamic_batching"),
    "two_schedulers": unparsed(PYTHON + "dynamic_batching {} sequence_batching {}", "oneof"),
    "trailing_comma": unparsed(with_input("4,"), "config.pbtxt:3"),
    "fraction": unparsed(with_input("4.0"), "4.0"),
    "underscored": unparsed(with_input("1_000"), "1_000"),
    "plus_sign": unparsed(with_input("+4"), "+4"),
    "long_suffix": unparsed(with_input("4L"), "4L"),
    "unquoted": unparsed(PYTHON.replace('"python"', "python"), "config.pbtxt:1"),
    "template": unparsed(PYTHON.replace(": 4", ": ${batch}"), "placeholder"),
    "json": unparsed('{"backend": "python"}', "JSON"),
    # Meaning.
    "other_name": invalid(PYTHON + 'name: "another"', "'another'"),
    "negative_batch": invalid(f"{BACKEND}max_batch_size: -1\n{X}{Y}", "negative"),
    "zero_axis": invalid(with_input("0"), "neither positive nor -1"),
    "no_dims": invalid(with_input(""), "no dims"),
    "no_datatype": invalid(with_input(datatype="INVALID"), "no data_type"),
    "no_tensor_name": invalid(BATCHED + tensor("input", "") + Y, "no name"),
    "reshape": Case(with_input("2, -1, 6", more="reshape { shape: [2, -1, 2, 3] }")),
    "reshape_size": invalid(with_input(more="reshape { shape: [5] }"), "unequal size"),
    "scalar": Case(with_input("1", more="reshape {}")),
    "unbatched_scalar": invalid(BACKEND + tensor("input", "x", "1", more="reshape {}"), "scalar"),
    "image_format": invalid(with_input(more="format: FORMAT_NHWC"), "three dims"),
    "shape_tensor": invalid(with_input(more="is_shape_tensor: true"), "TensorRT"),
    "profile": invalid(PYTHON + 'instance_group { kind: KIND_CPU profile: "0" }', "TensorRT"),
    "cpu_with_gpus": invalid(PYTHON + "instance_group { kind: KIND_CPU gpus: 0 }", "lists gpus"),
    "preferred": invalid(PYTHON + "dynamic_batching { preferred_batch_size: 5 }", "5 is not"),
    "priority": invalid(PYTHON + "dynamic_batching { priority_levels: 2 }", "default_priority"),
    "queue_level": invalid(
        PYTHON + "dynamic_batching { priority_levels: 2 default_priority_level: 1 "
        "priority_queue_policy { key: 3 value {} } }",
        "priority_queue_policy",
    ),
    "ordered_priority": invalid(
        PYTHON + "dynamic_batching { preserve_ordering: true priority_levels: 2 "
        "default_priority_level: 1 }",
        "preserve_ordering",
    ),
    "ordered_delay": invalid(
        PYTHON + "dynamic_batching { preserve_ordering: true default_queue_policy "
        "{ timeout_action: DELAY default_timeout_microseconds: 1 } }",
        "DELAY",
    ),
    "cached_sequence": invalid(sequence("") + "response_cache { enable: true }", "response cache"),
    "sequence": Case(sequence(control(START))),
    "control_values": invalid(sequence(control("kind: CONTROL_SEQUENCE_START")), "false_true"),
    "control_twice": invalid(sequence(control(START) + control(START, "again")), "more than once"),
    "control_id": invalid(
        sequence(control("kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_FP32")), "TYPE_UINT64"
    ),
    "slots": invalid(sequence("direct { minimum_slot_utilization: 2 }"), "utilization"),
    "batch_input": Case(PYTHON + COUNT + 'data_type: TYPE_INT32 source_input: "x" }'),
    "batch_source": invalid(PYTHON + COUNT + 'data_type: TYPE_INT32 source_input: "z" }', "'z'"),
    "batch_sources": invalid(PYTHON + COUNT + "data_type: TYPE_INT32 }", "one source_input"),
    "batch_type": invalid(PYTHON + COUNT + 'data_type: TYPE_INT64 source_input: "x" }', "INT32"),
    "batch_target": invalid(PYTHON + 'batch_output { target_name: "z" source_input: "x" }', "'z'"),
    "warmup_file": Case(
        PYTHON + WARMUP % ("x", 'data_type: TYPE_FP32 dims: [4] input_data_file: "rows"'),
        "model.layout",
        "warmup/rows",
    ),
    "warmup_name": invalid(PYTHON + WARMUP % ("z", ZEROS), "'z'"),
    "labels": Case(
        BATCHED + X + tensor("output", "y", more='label_filename: "labels.txt"'),
        "model.layout",
        "labels.txt is missing",
    ),
    # Backends.
    "platform_python": Case(f'platform: "python"\n{X}{Y}', "model.backend", 'backend: "python"'),
    "other_platform": Case(
        f'backend: "onnxruntime" platform: "pytorch_libtorch"\n{X}{Y}', "model.backend", "belong"
    ),
    "caffe2": Case(f'platform: "caffe2_netdef"\n{X}{Y}', "model.backend", "20.11"),
    "no_backend": Case(X + Y, "model.backend", "cannot tell", {"1/code.py": CODE}),
    "backend_by_file": Case(X + Y),
    "backend_hidden": Case(
        X + Y,
        "model.backend",
        ".ipynb_checkpoints",
        {"1/model.py": CODE, ".ipynb_checkpoints/a": ""},
    ),
    # Layouts.
    "no_config": Case(None, "model.layout", "no config.pbtxt"),
    "no_version": Case(PYTHON, "model.version-folder", "no numbered", {"model.py": CODE}),
    "named_version": Case(PYTHON, "model.version-folder", "'v1'", {"v1/model.py": CODE}),
    "padded_version": Case(PYTHON, "model.version-folder", "'01'", {"01/model.py": CODE}),
    "version_zero": Case(PYTHON, files={"0/model.py": CODE}),
    "unserved_version": Case(PYTHON, files={"1/model.py": "def", "2/model.py": CODE, "a/b": ""}),
    "absent_version": Case(
        PYTHON + "version_policy { specific { versions: 2 } }", "model.version-folder", "version 2"
    ),
    "named_code": Case(PYTHON + 'default_model_filename: "main.py"', files={"1/main.py": CODE}),
    # Code.
    "syntax": code("def f(:\n", "model.python-code", "model.py:1"),
    "no_class": code("class Model: pass\n", "model.python-code", "no class"),
    "only_used": code("def f():\n    return TritonPythonModel\n", "model.python-code", "no class"),
    "code_with_bom": code("\ufeff" + CODE.replace("\n", "\r\n")),
    "imported_class": code("from base import TritonPythonModel\n", base=CODE),
    "broken_import": code("import base\n" + CODE, "model.python-code", "base.py:1", base="def"),
    "unused_import": code(CODE + "if False:\n    import base\n", base="def"),
    "no_environment": Case(PYTHON + PACKED, "model.environment", "env.tar.gz is missing"),
    "no_activate": Case(
        PYTHON + PACKED,
        "model.environment",
        "bin/activate",
        {"1/model.py": CODE, "env.tar.gz": archive("env/bin/activate")},
    ),
    # Ensembles.
    "chain": ensemble(step(result="h") + step(source="h")),
    "absent_member": ensemble(step("membre"), "'member'?"),
    "member_version": ensemble(step(version=2), "version 2"),
    "wrong_key": ensemble(step(key="z"), "key 'z'"),
    "unwritten": ensemble(step(source="h"), "Nothing writes the tensor 'h'"),
    "dead_end": ensemble(step() + step(result="h"), "Nothing reads the tensor 'h'"),
    "written_twice": ensemble(step() + step(), "Several steps"),
    "waiting": ensemble(step(source="h", result="h") + step(), "wait for each other"),
    "itself": ensemble(step("itself"), "contains itself"),
    "member_datatype": ensemble(step("integers"), "TYPE_INT32"),
    "member_shape": ensemble(step(), "[-1, 5]", ENSEMBLE.replace("[4]", "[5]", 1)),
    "open_shape": ensemble(step(), head=ENSEMBLE.replace("[4]", "[-1]")),
    "member_batch": ensemble(step(), "only of 4", ENSEMBLE.replace(": 4", ": 8")),
    "instances": ensemble(step(), "instance_group", ENSEMBLE + "instance_group { count: 2 }"),
    "bare_ensemble": Case(
        ensemble(step()).config, "model.version-folder", "Git does not keep", files={}
    ),
    # What a server that completes configs changes.
    "completed": Case(None, files={"1/model.py": COMPLETING}, auto_complete=True),
    "partial": Case(
        BACKEND + 'input { name: "x" }', files={"1/model.py": COMPLETING}, auto_complete=True
    ),
    "not_completed": Case(
        BACKEND + 'input { name: "x" }', "model.config-invalid", "no dims", auto_complete=True
    ),
    "stray_folder": Case(None, "model.backend", "cannot tell", {"1/a.txt": "a"}, True),
}
