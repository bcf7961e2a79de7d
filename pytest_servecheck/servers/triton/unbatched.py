"""A config under which a backend hands over each output whole, and not cut to the batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# These cut an output to the batch's rows, and say nothing of those that are left over.
_CUTTING_BACKENDS = ("onnxruntime", "pytorch")
_FOR_BATCHES_ONLY = ("dynamic_batching", "model_warmup", "response_cache")


def unbatched(config: Mapping[str, Any]) -> dict[str, Any] | None:
    """The batch axis becomes a plain one. None if no rows are cut, or the model needs a batcher."""
    needs_batcher = (
        "sequence_batching" in config
        or any(config.get(key) for key in ("batch_input", "batch_output"))
        or any(each.get("allow_ragged_batch") for each in config["input"])
    )
    if config.get("backend") not in _CUTTING_BACKENDS or needs_batcher:
        return None
    kept = {key: value for key, value in config.items() if key not in _FOR_BATCHES_ONLY}
    sides = {side: [_with_rows(each) for each in config[side]] for side in ("input", "output")}
    return {**kept, **sides, "max_batch_size": 0}


def _with_rows(tensor: Mapping[str, Any]) -> dict[str, Any]:
    changed = {**tensor, "dims": [-1, *tensor["dims"]]}
    if "reshape" in tensor:
        changed["reshape"] = {"shape": [-1, *tensor["reshape"]["shape"]]}
    return changed
