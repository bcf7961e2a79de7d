"""What the running check saw where several answers would pass, so that a gate can name a change."""

from __future__ import annotations

import threading

# Both pass a rule about a parameter, but a caller who sends it needs the first.
HONOURED, REFUSED = "the request honoured", "the request refused"


class _Observations(threading.local):
    def __init__(self) -> None:
        self.seen: dict[str, None] = {}


# Each lane runs another check.
_of_thread = _Observations()


def observe(answer: str) -> None:
    _of_thread.seen[answer] = None


def take_observations() -> str | None:
    seen, _of_thread.seen = _of_thread.seen, {}
    return ", ".join(seen) or None
