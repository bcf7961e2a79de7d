"""The options that NVIDIA's backends read from a config. `inspect` uses these too.

Source: `ModelState` in triton-inference-server/onnxruntime_backend and pytorch_backend.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

_ONNX_COUNTS = ("intra_op_thread_count", "inter_op_thread_count")
_ONNX_SWITCHES = ("enable_mem_arena", "enable_mem_pattern")
_TORCH_COUNTS = ("INTRA_OP_THREAD_COUNT", "INTER_OP_THREAD_COUNT")
_TORCH_SWITCHES = (
    *("DISABLE_OPTIMIZED_EXECUTION", "INFERENCE_MODE", "DISABLE_CUDNN", "ENABLE_CACHE_CLEANING"),
    *("ENABLE_WEIGHT_SHARING", "ENABLE_TENSOR_FUSER", "ENABLE_JIT_PROFILING"),
    "ENABLE_JIT_EXECUTOR",
)
_WORDS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def number(text: str) -> int | None:
    """As C++ reads one: whatever follows the digits is ignored."""
    found = re.match(r"\s*[-+]?[0-9]{1,10}(?![0-9])", text)
    return int(found[0]) if found and -(2**31) <= int(found[0]) < 2**31 else None


def switch(text: str) -> bool | None:
    return _WORDS.get(text.lower())


def onnx_option_faults(
    parameters: Mapping[str, str], cpu_accelerators: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """The cause and the fix of each option for which the backend refuses a model."""
    for key, text in sorted(parameters.items()):
        cause = f"The parameter {key} is {text!r}, which the ONNX Runtime backend does not take."
        if key == "execution_mode" and number(text) not in (0, 1):
            yield cause, 'Write "0" to run ops one by one, or "1" to run them in parallel.'
        elif key in _ONNX_COUNTS and number(text) is None:
            yield cause, 'Write a number of threads, or "0" for the default.'
        elif key in _ONNX_SWITCHES and switch(text) is None:
            yield cause, 'Write "1" or "0".'
    for name in cpu_accelerators:
        if name != "openvino":
            cause = f"The ONNX Runtime backend has no cpu_execution_accelerator named {name!r}."
            yield cause, 'Write "openvino", or remove the entry.'


def torch_option_faults(parameters: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for key, text in sorted(parameters.items()):
        cause = f"The parameter {key} is {text!r}, which the PyTorch backend does not take."
        if key in _TORCH_COUNTS and number(text) is None:
            yield cause, "Write a number of threads, or remove it."
        elif key in _TORCH_SWITCHES and switch(text) is None:
            yield cause, 'Write "true" or "false".'
