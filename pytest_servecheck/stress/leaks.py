"""Tell memory that keeps growing with requests from a warm-up, an arena or a collector's cycle."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median
from typing import Any, Literal

from pytest_servecheck.report.stress_records import MemoryTrace
from pytest_servecheck.stress.driver import Demand, Spell, Workload, drive

Device = Literal["host", "gpu"]
# The requests that have ended, and the bytes held then.
Point = tuple[int, int]

_PARTS = 5
# Allocators and the kernel's counters move by this much for no reason.
_NOISE_BYTES = 2**18
_LEAST_LEAK_BYTES = 2 * 2**20
_LEAST_REQUESTS = 20
# Growth is followed until the requests have doubled this often, and for this long.
_DOUBLINGS, _FOLLOW_S = 2, 10.0
# A rate that falls under this share of the earlier one is levelling off.
_UNABATED = 0.6
_IDLE_S = 1.0
# Spells of this share of the requests so far put a reading into nearly every part.
_SPELLS_OF_A_COUNT, _MOST_SPELLS = 8, 12
_SHOWN_POINTS = 60
_LEAST_STEP = 1.005


@dataclass(frozen=True)
class Growth:
    """Over the later half of the requests."""

    requests: int
    size: int
    # In bytes for each request, from each part of that half to the next.
    rates: tuple[float, ...]

    @property
    def rate(self) -> float:
        return median(self.rates) if self.rates else 0.0

    @property
    def has_trend(self) -> bool:
        return len(self.rates) > 2

    def exceeds(self, allowed: float) -> bool:
        return self.size > max(_NOISE_BYTES, allowed * self.requests)

    def is_steady(self, allowed: float) -> bool:
        is_unabated = self.has_trend and self.rates[-1] >= _UNABATED * self.rate
        is_large = self.size >= _LEAST_LEAK_BYTES and self.rate > allowed
        return is_unabated and is_large and min(self.rates) > 0

    def least_seen(self, allowed: float) -> float:
        """The smallest leak that so many requests would have shown."""
        return max(allowed, _NOISE_BYTES / max(self.requests, 1))


def growth_of(points: list[Point]) -> Growth:
    """Each part counts by its lowest point, which holds least of garbage and of open requests."""
    half = points[-1][0] / 2
    floors: dict[int, Point] = {}
    for count, held in (each for each in points if each[0] >= half):
        part = min(int(_PARTS * (count - half) / (half or 1)), _PARTS - 1)
        if part not in floors or held < floors[part][1]:
            floors[part] = count, held
    lows = list(floors.values())
    rates = tuple((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(lows))
    return Growth(lows[-1][0] - lows[0][0], lows[-1][1] - lows[0][1], rates)


@dataclass
class MemoryWatch:
    """Follows a server's memory over several spells of traffic."""

    # By device, what tells the bytes that it holds now, or None where that cannot be known.
    readers: Mapping[Device, Callable[[], int | None]]
    # The bytes that a request may keep.
    allowed: int
    # Traffic stops at this much steady growth, which more of it would only confirm.
    enough: float
    # It also stops when the host's memory has grown by this, before the server is killed for it.
    room: int
    points: dict[Device, list[Point]] = field(default_factory=dict)
    # Of the spells that have ended.
    requests: int = 0
    seconds: float = 0.0

    def drive(self, workload: Workload[Any], demand: Demand) -> Spell:
        """Its requests are numbered on from those of the last spell."""
        if not self.requests:
            self._look()
        spell = drive(workload, replace(demand, first=self.requests), self._look)
        self.requests, self.seconds = self.requests + spell.requests, self.seconds + spell.seconds
        self._look()
        return spell

    def _look(self, ended: Callable[[], int] = lambda: 0) -> bool:
        for device, read in self.readers.items():
            if not (held := read()):
                continue
            own = self.points.setdefault(device, [])
            # So that an hour of traffic leaves few more points than a minute.
            if own[2:] and own[-1][0] <= own[-2][0] * _LEAST_STEP:
                own.pop()
            # Counted afterwards: Docker waits up to a second for its next sample, and sends that.
            own.append((self.requests + ended(), held))
        return self.is_over

    @property
    def growths(self) -> dict[Device, Growth]:
        return {device: growth_of(own) for device, own in self.points.items()}

    @property
    def is_full(self) -> bool:
        own = self.points.get("host")
        return bool(own and own[-1][1] - own[0][1] > self.room)

    @property
    def is_over(self) -> bool:
        steady = (each for each in self.growths.values() if each.is_steady(self.allowed))
        return self.is_full or any(each.size > self.enough for each in steady)

    def trace(self, device: Device, leak: float | None = None) -> MemoryTrace:
        own = self.points[device]
        step = -(-len(own) // _SHOWN_POINTS)
        return MemoryTrace(device=device, points=own[::-step][::-1], leak=leak)


@dataclass(frozen=True)
class LeakFinding:
    growth: Growth
    # "unclear" grew to the end, and not in step with the requests.
    state: Literal["level", "leaks", "unclear"]


def find_leaks(watch: MemoryWatch, send_more: Callable[[int], None]) -> dict[Device, LeakFinding]:
    """`send_more` sends so many further requests under `watch`. A level server gets none."""
    if watch.requests < _LEAST_REQUESTS and not watch.is_over:
        send_more(_LEAST_REQUESTS - watch.requests)
    # Where a reading is slow, as a container's is, each short spell at least ends with one.
    for _ in range(_MOST_SPELLS):
        if watch.is_over or all(each.has_trend for each in watch.growths.values()):
            break
        send_more(watch.requests // _SPELLS_OF_A_COUNT)
    began, first, allowed = time.monotonic(), watch.requests, watch.allowed
    while not watch.is_over and any(each.exceeds(allowed) for each in watch.growths.values()):
        if watch.requests >= first * 2**_DOUBLINGS and time.monotonic() - began >= _FOLLOW_S:
            break
        send_more(max(watch.requests // _SPELLS_OF_A_COUNT, _LEAST_REQUESTS // 2))
    found: dict[Device, LeakFinding] = {}
    for device, growth in watch.growths.items():
        # Too few requests for a trend, and they have used up the machine.
        has_run_away = watch.is_full and growth.size > watch.room / 8 and min(growth.rates) > 0
        if growth.has_trend and not growth.exceeds(allowed):
            found[device] = LeakFinding(growth, "level")
        elif (has_run_away or growth.is_steady(allowed)) and not _grows_idle(watch, device):
            found[device] = LeakFinding(growth, "leaks")
        else:
            found[device] = LeakFinding(growth, "unclear")
    return found


def _grows_idle(watch: MemoryWatch, device: Device) -> bool:
    """Then a thread of the model's is still loading, or another program fills the same GPU."""
    read = watch.readers[device]
    before = read() or 0
    time.sleep(_IDLE_S)
    idle_per_s = ((read() or 0) - before) / _IDLE_S
    return idle_per_s > watch.growths[device].rate * watch.requests / watch.seconds / 2
