"""TorchScript models, by the rules of Triton's PyTorch backend."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.torchscript import read_torchscript
from pytest_servecheck.diagnosis.checks.torch import check_ops
from pytest_servecheck.diagnosis.subject import SIGNATURE, Faults, Findings, listed
from pytest_servecheck.servers.triton import facts
from pytest_servecheck.servers.triton.config_file import CONFIG_FILE, Config
from pytest_servecheck.servers.triton.hosted.backends import torch_configs
from pytest_servecheck.servers.triton.hosted.backends.options import torch_option_faults
from pytest_servecheck.servers.triton.inspect.subject import TritonSubject

_ORDER = "model.input-order"
# What an Optional, a Union or Any holds shows only when the model runs.
_MAY_BE_SENT = re.compile(r"(Tensor|List\[str\]|Any)$|(Optional|Union)\[")


def check_torchscript(model: TritonSubject, path: Path) -> Findings:
    script, file = read_torchscript(path), model.show(path)
    vision = model.image is None or facts.has(model.image, "torchvision-ops")
    yield from check_ops(model, script, file, "/opt/tritonserver/backends/pytorch", vision=vision)
    config, arguments = _as_backend_sees(model.config), script.arguments
    if arguments is None:
        fix = "Script or trace the method as `forward`."
        yield model.error(SIGNATURE, "The module has no `forward`, which Triton calls.", file, fix)
        return
    header = f"{file}: forward({', '.join(f'{name}: {kind}' for name, kind in arguments.items())})"
    yield from _check_config(model, config)
    if not (config["input"] and config["output"]):
        if path.parent.parent == model.folder and path.parent.name.isdecimal():
            side = "output" if config["input"] else "input"
            cause = f"The config lists no {side}, and Triton cannot read them from TorchScript."
            yield model.error(SIGNATURE, cause, header, "List inputs and outputs in config.pbtxt.")
        return
    if faults := list(torch_configs.argument_faults(config, arguments)):
        yield from (model.error(SIGNATURE, cause, header, fix) for cause, fix in faults)
    elif not torch_configs.takes_dict(arguments):
        yield from _check_order(model, config, arguments, header)
    if script.results is not None:
        for cause, fix in _result_faults(config, script.results):
            yield model.error(SIGNATURE, cause, f"{header} -> {', '.join(script.results)}", fix)


def _as_backend_sees(config: Config) -> Any:
    """JSON leaves out what is unset. An empty string reads as any of those defaults would."""
    from google.protobuf.json_format import MessageToJson

    text = MessageToJson(config, preserving_proto_field_name=True)
    return json.loads(text, object_hook=lambda fields: defaultdict(str, fields))


def _check_config(model: TritonSubject, config: Any) -> Findings:
    file = model.show(model.folder / CONFIG_FILE)
    given = {key: value.string_value for key, value in model.config.parameters.items()}
    for cause, fix in torch_option_faults(given):
        yield model.error("model.config-invalid", cause, file, fix)
    for cause, fix in torch_configs.config_faults(config):
        yield model.error(SIGNATURE, cause, file, fix)
    texts = [each["name"] for each in config["output"] if each["data_type"] == "TYPE_STRING"]
    merges = model.config.HasField("dynamic_batching") or model.config.HasField("sequence_batching")
    if texts and merges and model.config.max_batch_size > 1:
        yield model.error(
            "model.batch-rows",
            f"The PyTorch backend gives every request of a merged batch the first strings of "
            f"{listed(texts)}, so a caller gets another's answer.",
            file,
            "Remove dynamic_batching, or write max_batch_size: 1, or return numbers and make the "
            "strings in another model.",
        )


def _result_faults(config: Any, results: tuple[str, ...]) -> Faults:
    if odd := [kind for kind in results if not _MAY_BE_SENT.match(kind)]:
        yield (
            f"forward returns a {odd[0]}. Triton takes a tensor, a list of strings, or a flat "
            "tuple of those, and fails every request otherwise.",
            "Wrap the model so that it returns a tuple of tensors. For Transformers, set "
            "return_dict=False.",
        )
    elif results in (("Tensor",), ("List[str]",)) or len(results) > 1:
        places = torch_configs.output_places(config)
        if past := [name for name, place in places.items() if place >= len(results)]:
            yield (
                f"The config's {listed(past)} stands for a result that forward does not return: "
                f"it has {len(results)}, and they count from 0.",
                "Number the config's outputs from OUTPUT__0, in the order of forward's results.",
            )


def _check_order(model: TritonSubject, config: Any, kinds: dict[str, str], header: str) -> Findings:
    arguments = list(kinds)
    places = torch_configs.input_places(config, arguments)
    evidence, fix = f"{header}; the config has {listed(places)}.", f"Write {_suffixed(arguments)}."
    by_name = model.release is None or facts.has(model.release, "torch-argument-names")
    if not by_name and any(torch_configs.index_in(name) is None for name in places):
        first = facts.first_release("torch-argument-names")
        cause = f"Before {first}, Triton needs every input to be named <name>__<index>."
        yield model.error(_ORDER, cause, evidence, fix)
    elif sorted(places.values()) != list(range(len(arguments))):
        cause = f"The input suffixes are not the numbers 0 to {len(arguments) - 1}, each once."
        yield model.error(_ORDER, cause, evidence, fix)
    elif swapped := _swapped(places, arguments):
        cause = f"The inputs are swapped: Triton goes by position and passes {', '.join(swapped)}."
        yield model.error(_ORDER, cause, evidence, fix)
    else:
        for tensor in config["input"]:
            argument = arguments[places[tensor["name"]]]
            given = "List[str]" if tensor["data_type"] == "TYPE_STRING" else "Tensor"
            if kinds[argument] != given:
                cause = f"The argument {argument!r} is a {kinds[argument]}, and Triton passes "
                cause += f"{tensor['name']!r} as a {given}."
                fix = "Take a List[str] for TYPE_STRING, and a Tensor for any other type."
                yield model.error(SIGNATURE, cause, evidence, fix)


def _swapped(places: dict[str, int], arguments: list[str]) -> list[str]:
    # A trace renames an argument that it uses twice: "mask" becomes "mask_1".
    plain = [re.sub(r"[._]\d+$", "", name.lower()) for name in arguments]
    plain = plain if len(set(plain)) == len(plain) else [name.lower() for name in arguments]
    stems = {name: name.partition("__")[0].lower() for name in places}
    return [
        f"{name!r} as {arguments[at]!r}"
        for name, at in places.items()
        if name != arguments[at] and stems[name] in plain and plain[at] != stems[name]
    ]


def _suffixed(arguments: list[str]) -> str:
    return listed(f"{name}__{at}" for at, name in enumerate(arguments))
