"""A model's signature, from the configuration as Triton has completed it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.signature import Signature, Step
from pytest_servecheck.core.tensors import DTYPES, TensorSpec

Config = Mapping[str, Any]


def read_signature(config: Config, config_of: Callable[[str], Config]) -> Signature:
    """`config_of` gives the configuration of an ensemble's step."""
    parts = [config, *_steps(config, config_of)]
    sequences = [part["sequence_batching"] for part in parts if "sequence_batching" in part]
    # The server itself numbers the sequence that an iterative model makes of one request.
    numbered = [each for each in sequences if not each.get("iterative_sequence")]
    max_batch = int(config.get("max_batch_size", 0))
    return Signature(
        inputs=tuple(map(_tensor, config.get("input", ()))),
        outputs=tuple(map(_tensor, config.get("output", ()))),
        # A request of a sequence has one row; the server batches across sequences.
        max_batch=min(max_batch, 1) if sequences else max_batch,
        merges="dynamic_batching" in config and max_batch > 0,
        waits=int(config.get("dynamic_batching", {}).get("max_queue_delay_microseconds", 0)) > 0,
        decoupled=any(part.get("model_transaction_policy", {}).get("decoupled") for part in parts),
        sequence_id=_id_type(numbered[0]) if numbered else None,
        cached=any(map(is_cached, parts)),
        device=_device(config),
        steps=tuple(map(_step, config.get("ensemble_scheduling", {}).get("step", ()))),
        label_files=_label_files(config, parts),
    )


def is_cached(config: Config) -> bool:
    return bool(config.get("response_cache", {}).get("enable"))


def step_names(config: Config) -> list[str]:
    return [step["model_name"] for step in config.get("ensemble_scheduling", {}).get("step", ())]


def _steps(config: Config, config_of: Callable[[str], Config]) -> Iterator[Config]:
    for name in dict.fromkeys(step_names(config)):
        yield (step := config_of(name))
        yield from _steps(step, config_of)


def _label_files(config: Config, parts: Sequence[Config]) -> dict[str, tuple[str, str]]:
    """An ensemble's output that names none has that of the step which gives it."""
    files: dict[str, tuple[str, str]] = {}
    for step in map(_step, config.get("ensemble_scheduling", {}).get("step", ())):
        for part in (each for each in parts if each.get("name") == step.model):
            inner = _label_files(part, parts)
            files |= {link: inner[name] for name, link in step.outputs.items() if name in inner}
    outputs = {each["name"]: each.get("label_filename") for each in config.get("output", ())}
    own = {name: (config.get("name", ""), file) for name, file in outputs.items() if file}
    return {name: file for name, file in files.items() if name in outputs} | own


def _step(entry: Config) -> Step:
    version = int(entry.get("model_version", -1))
    maps = (entry.get(side, {}) for side in ("input_map", "output_map"))
    return Step(entry["model_name"], str(version) if version > 0 else "", *maps)


def _tensor(entry: Config) -> TensorSpec:
    datatype = str(entry["data_type"]).removeprefix("TYPE_").replace("STRING", "BYTES")
    if datatype not in DTYPES:
        raise NotRun(f"The tensor {entry['name']} has the datatype {datatype}, which is not known.")
    return TensorSpec(
        entry["name"],
        datatype,
        tuple(map(int, entry.get("dims", ()))),
        ragged=bool(entry.get("allow_ragged_batch")),
        optional=bool(entry.get("optional")),
    )


def _id_type(batching: Config) -> type[int] | type[str]:
    controls = [each for entry in batching.get("control_input", ()) for each in entry["control"]]
    ids = [each for each in controls if each.get("kind") == "CONTROL_SEQUENCE_CORRID"]
    return str if any(each.get("data_type") == "TYPE_STRING" for each in ids) else int


def _device(config: Config) -> str:
    kinds = {group.get("kind") for group in config.get("instance_group", ())}
    return "gpu" if "KIND_GPU" in kinds else "cpu" if kinds == {"KIND_CPU"} else ""
