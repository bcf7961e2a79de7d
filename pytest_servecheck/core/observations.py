"""What the running check saw where several answers would pass, so that a gate can name a change."""

from __future__ import annotations

_seen: dict[str, None] = {}


def observe(answer: str) -> None:
    _seen[answer] = None


def take_observations() -> str | None:
    text = ", ".join(_seen)
    _seen.clear()
    return text or None
