"""A model's load time and memory on the two sides."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_servecheck.core.gate_settings import MaxRatio
from pytest_servecheck.report.gate_records import Recording

# With no limit set, a figure is pointed out from this ratio on.
_LARGE_RATIO = 2.0
# Two runs of one model differ by this much on a busy machine.
_LOAD_NOISE_S, _MEMORY_NOISE_BYTES = 1.0, 32 * 2**20


@dataclass(frozen=True)
class Cost:
    rule: str
    text: str
    blocks: bool


def compare_costs(old: Recording, new: Recording, limits: MaxRatio) -> Iterator[Cost]:
    figures = (
        ("load", "load time", old.load_seconds, new.load_seconds, _LOAD_NOISE_S, "s", 1),
        ("memory", "memory", old.memory_bytes, new.memory_bytes, _MEMORY_NOISE_BYTES, "MB", 1e-6),
    )
    for key, name, before, after, noise, unit, scale in figures:
        limit = getattr(limits, key)
        is_rough = key == "load" and (old.load_was_shared or new.load_was_shared)
        if not before or after is None or (limit and is_rough):
            if limit:
                text = f"Its {name} has a limit, and was not measured on both sides."
                again = " Record them with that limit set, so that each model is loaded alone."
                yield Cost(f"gate.{key}", text + again * is_rough, blocks=True)
            continue
        is_past, is_clear = bool(limit and after / before > limit), after - before > noise
        if is_past or (is_clear and after / before > _LARGE_RATIO):
            went = f"from {before * scale:.4g} to {after * scale:.4g} {unit}"
            past = f", past the limit of {limit:g}" if is_past else ""
            text = f"Its {name} went {went}, {after / before:.1f} times as much{past}."
            if is_rough:
                text += " Other models were at work meanwhile. Set max-ratio.load to time it alone."
            if not is_clear:
                text += f" That does not block: two runs may differ by {noise * scale:.3g} {unit}."
            yield Cost(f"gate.{key}", text, is_past and is_clear)
