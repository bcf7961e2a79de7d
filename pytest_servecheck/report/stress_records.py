"""What `report.json` holds of a model under load. A field is never dropped or renamed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from pytest_servecheck.core.text import counted

# The percentiles of `StressFigures.latencies`.
PERCENTILES = (0, 10, 25, 50, 75, 90, 95, 98, 99, 100)

_NOTABLE_SHARE = 0.05

_Figure = Annotated[FiniteFloat, Field(ge=0)]
_Positive = Annotated[FiniteFloat, Field(gt=0)]
_Count = Annotated[int, Field(ge=0, lt=2**63)]


def milliseconds(seconds: float) -> str:
    return f"{rounded(seconds * 1e3)} ms"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def size_text(size: float) -> str:
    scale, unit = next(
        (each for each in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")) if size >= each[0]), (1, "bytes")
    )
    return f"{rounded(size / scale)} {unit}"


class StressFigures(BaseModel):
    """One spell of traffic. Times are in seconds, as a caller saw them."""

    # With a `rate` of arrival, `callers` is the most requests that could be open at once.
    callers: _Count
    rate: _Positive | None = None
    seconds: _Figure
    requests: _Count
    errors: _Count = 0
    # The answers that were held against the one given alone.
    checked: _Count = 0
    # Answers a second.
    throughput: _Figure
    p50: _Figure
    p95: _Figure
    p99: _Figure
    latencies: Annotated[list[_Figure], Field(min_length=10, max_length=10)]
    # By the server's own account: a request's mean wait in queues, and by model, how many
    # executions had each batch size.
    queue_seconds: _Figure | None = None
    batch_sizes: dict[str, dict[int, _Count]] = {}
    # The processor time that our client took for a request.
    client_seconds: _Figure = 0.0
    # Of a model that generates text: the time to a stream's first token, and tokens a second.
    first_token_p50: _Figure | None = None
    first_token_p95: _Figure | None = None
    token_throughput: _Figure | None = None
    # Why these figures may be those of our client. Empty if nothing points to that.
    bottleneck: str = ""

    @property
    def demand(self) -> str:
        return f"{self.rate:g} requests/s" if self.rate else counted(self.callers, "caller")

    @property
    def batches(self) -> str:
        def told(sizes: dict[int, int]) -> str:
            mean = sum(size * count for size, count in sizes.items()) / (sum(sizes.values()) or 1)
            return f"{mean:.1f} rows (at most {max(sizes)})"

        merged = {name: own for name, own in self.batch_sizes.items() if max(own, default=0) > 1}
        is_lone = len(self.batch_sizes) == 1
        return ", ".join(told(own) + f" in {name}" * (not is_lone) for name, own in merged.items())

    def sentence(self) -> str:
        times = ", ".join(f"{p} {milliseconds(getattr(self, p))}" for p in ("p50", "p95", "p99"))
        said = [
            f"With {self.demand} for {self.seconds:.1f} s: {rounded(self.throughput)} answers/s, "
            f"{times}, {counted(self.errors, 'error')} in {counted(self.requests, 'request')}."
        ]
        if self.first_token_p50 and self.first_token_p95:
            p50, p95 = milliseconds(self.first_token_p50), milliseconds(self.first_token_p95)
            tokens = f", at {rounded(self.token_throughput or 0)} tokens/s" * bool(
                self.token_throughput
            )
            said.append(f"The first token came after p50 {p50}, p95 {p95}{tokens}.")
        if self.queue_seconds is not None:
            batches = f", in batches of {self.batches}" if self.batches else ""
            said.append(f"A request queued for {milliseconds(self.queue_seconds)}{batches}.")
        if not self.bottleneck and self.client_seconds > _NOTABLE_SHARE * self.p50:
            said.append(f"Our client adds up to {milliseconds(self.client_seconds)} to each.")
        return " ".join(filter(None, [*said, self.bottleneck]))


class MemoryTrace(BaseModel):
    """The bytes that a server held, each after so many requests."""

    device: Literal["host", "gpu"] = "host"
    points: Annotated[list[tuple[_Count, _Count]], Field(min_length=1)]
    # Bytes for each request, where it leaks.
    leak: _Figure | None = None


class Ratio(BaseModel):
    """How many times as slow the candidate is, by one figure. For throughput too, more is worse."""

    figure: Literal["alone", "p50", "p95", "throughput"]
    baseline: _Positive
    candidate: _Positive
    # The estimate, and its 99% interval.
    ratio: _Positive
    low: _Figure
    high: _Positive
    # The usual ratio between two spells of the baseline itself.
    noise: _Positive
    # Of the servers, without those that were far from all the others.
    starts: _Count
    limit: _Positive
    is_users_limit: bool = False

    @property
    def is_past(self) -> bool:
        return self.low > self.limit

    @property
    def is_within(self) -> bool:
        return self.high <= self.limit

    @property
    def blocks(self) -> bool:
        return self.is_past or (self.is_users_limit and not self.is_within)

    @property
    def name(self) -> str:
        return {"alone": "latency alone"}.get(self.figure, self.figure)

    @property
    def change(self) -> str:
        if self.figure == "throughput":
            return f"{rounded(self.baseline)} to {rounded(self.candidate)} answers/s"
        return f"{rounded(self.baseline * 1e3)} to {milliseconds(self.candidate)}"

    def __str__(self) -> str:
        interval = f"{self.low:.2f} to {self.high:.2f}"
        return f"{self.name} {self.change}, {self.ratio:.2f} times as slow ({interval})"


class SpeedComparison(BaseModel):
    """The two sides of a gate, timed in turns."""

    callers: _Count
    rounds: _Count
    starts: _Count
    # False where each side was stopped for the other's turn.
    side_by_side: bool
    ratios: list[Ratio]
    bottleneck: str = ""

    @property
    def method(self) -> str:
        how = f"after {self.starts} starts" if self.side_by_side else "restarting for each turn"
        if odd := self.starts - min((each.starts for each in self.ratios), default=self.starts):
            how += f", with {counted(odd, 'start')} set aside as unlike the rest"
        noise = max((each.noise for each in self.ratios), default=1) - 1
        return (
            f"Timed in turns over {counted(self.rounds, 'round')} with "
            f"{counted(self.callers, 'caller')}, {how}; the baseline differed from itself by up to "
            f"{noise:.0%} a round."
        )

    def sentence(self) -> str:
        ratios = "; ".join(map(str, self.ratios))
        return " ".join(filter(None, [f"Speed: {ratios}.", self.method, self.bottleneck]))
