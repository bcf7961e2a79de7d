"""The parts of `report.json` that a gate reads and writes. A field is never dropped or renamed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from pytest_servecheck.core.text import counted

Change = Literal["regressed", "fixed", "same", "new"]
# Named after its content, in the folder `recordings` beside the report.
TensorFile = Annotated[str, Field(pattern=r"^[0-9a-f]{32}\.(safetensors|json\.gz)$")]
AnswersFile = Annotated[str, Field(pattern=r"^[0-9a-f]{32}\.sqlite$")]
# A NaN is past no limit, so it would pass them all.
_Figure = Annotated[FiniteFloat, Field(ge=0)]
_Index = Annotated[int, Field(ge=0)]
Sketch = tuple[str, str, list[FiniteFloat]]


class StepTrace(BaseModel):
    """What one step of an ensemble got and gave, in too few numbers to hold a tensor."""

    model: str
    # By the request's hash: a hash of the step's inputs.
    inputs: dict[str, str] = {}
    # By the request's hash and the output: its type and shape, a hash of its values and, of
    # floats, their norm and their sums under four fixed patterns of signs.
    outputs: dict[str, dict[str, Sketch]] = {}
    # The outputs that differ between repeats, each with the share of its norm by which it does.
    noise: dict[str, _Figure] = {}


class Recording(BaseModel):
    """What one of the user's models declared, was asked and answered."""

    # Each tensor as "FP32 [-1, 4]", by name.
    declared_inputs: dict[str, str] = {}
    declared_outputs: dict[str, str] = {}
    optional_inputs: list[str] = []
    max_batch: int = 0
    device: str = "unknown"
    # The start of each file's SHA-256, by its path. Empty where only the server has the files.
    files: dict[str, str] = {}
    # The version that answered, and the one that a caller gets who names none. Empty if not known.
    version: str = ""
    default_version: str = ""
    # `outputs` is None unless every request was answered. It has the batches' answers last.
    inputs: TensorFile | None = None
    outputs: TensorFile | None = None
    # Which of the requests, from 0, are the user's samples, by their names.
    samples: dict[str, _Index] = {}
    # The answer to every sample, of which only a few are among `inputs`.
    traffic: AnswersFile | None = None
    # Only those that --servecheck-request names were sent.
    narrowed: bool = False
    # The model is private, so a report keeps none of these files.
    private: bool = False
    # The requests that each batch was stacked from. None in a report that has recorded no batches.
    batches: list[Annotated[list[_Index], Field(min_length=1)]] | None = None
    # Where repeats differ: each float's mean and standard deviation, over this many answers.
    means: TensorFile | None = None
    spreads: TensorFile | None = None
    draws: Annotated[int, Field(ge=1, lt=2**31)] = 1
    # One response, and how far each of its floats moved when the input's last digits changed.
    sensitivity: TensorFile | None = None
    # The largest difference between repeats of a request, in each float output.
    noise: dict[str, _Figure] = {}
    # Outputs whose repeats differ in a way that has no size: in shape, NaNs, or values of no float.
    unsteady: list[str] = []
    # By output, the name of each class, where the model has them.
    labels: dict[str, list[str]] = {}
    # Of an ensemble, in the order in which they ran.
    steps: list[StepTrace] = []
    # Of a text model, whose `inputs` and `outputs` are in the form of `text_log.py`. `facts` are
    # the settings in its files.
    task: Literal["", "generation", "embeddings"] = ""
    facts: dict[str, str] = {}
    load_seconds: _Figure | None = None
    # Other models were loaded or checked meanwhile, so the load may have taken longer.
    load_was_shared: bool = False
    # The median of warm requests, and the distance between their quartiles.
    latency_seconds: _Figure | None = None
    latency_spread: _Figure = 0.0
    # Of the whole server with this model loaded. A GPU's memory is not counted.
    memory_bytes: Annotated[int, Field(ge=0, lt=2**63)] | None = None


class Drift(BaseModel):
    """How one output differs from the baseline's, over all saved requests."""

    output: str
    drifted: bool
    values: int
    # How many differ by more than the noise.
    differing: int
    # None for bytes.
    largest_absolute: float | None = None
    largest_relative: float | None = None
    # Where the error lies that is furthest past its limit, as "request 2, y[0, 3]".
    where: str = ""
    noise: float = 0.0
    # The columns that moved, as "y[:, 4]", where others did not.
    columns: list[str] = []
    # None unless the output is taken for the scores of classes.
    top_class_changed: bool | None = None
    # For a plot: the absolute error at each of 21 evenly spaced quantiles, from least to largest.
    quantiles: list[float] = []


class Difference(BaseModel):
    """One thing that differs between the sides. `rule` is a check's, or starts with "gate."."""

    rule: str
    case: str = ""
    model: str | None = None
    text: str
    # The user's reason to accept it.
    reason: str | None = None

    @property
    def selector(self) -> str:
        return f"{self.rule}:{self.case}" if self.case else self.rule


class Verdict(BaseModel):
    baseline: str
    target: str
    safe: bool
    models_compared: int
    models: int
    # Why no comparison can be trusted, such as a side that did not start.
    errors: list[str] = []
    blocking: list[Difference] = []
    accepted: list[Difference] = []
    fixed: list[Difference] = []
    # Checks that fail alike on both sides.
    still_failing: list[Difference] = []
    # Checks of the server that end otherwise on a hosted stand-in than on its own backend.
    backend_differences: list[Difference] = []
    # Worth a look, and no reason to block: speed, memory, changed files, idle acceptances.
    warnings: list[str] = []
    stack_changes: list[str] = []
    # What the facts about the two releases say changed. Read from sources, not measured.
    release_changes: list[str] = []
    holds_for: list[str] = []
    # For each model, what the candidate was sent and what its answers were held against.
    basis: list[str] = []
    # For each model, the candidate's figures under load, and their ratios to the baseline's.
    under_load: list[str] = []
    # What differs between the sides, in a word each: "server", "models". None if nobody looked.
    changed: list[str] | None = None
    # How many paths both sides got from the working tree, where the baseline is a commit's.
    shared_paths: int = 0
    model_changes: list[str] = []
    package_changes: list[str] = []
    # As "shard 2 of 3", where this is only what a part of the run found.
    shard: str = ""

    @property
    def headline(self) -> str:
        compared = f"{self.models_compared} of {self.models} models compared"
        if self.shard:
            sides = f"{self.baseline} to {self.target}"
            return f"{compared} in {self.shard}. NO VERDICT until the shards are merged: {sides}"
        answer = "NO VERDICT" if self.errors else "SAFE" if self.safe else "BLOCKED"
        title = f"{compared}. {answer}: {self.baseline} to {self.target}"
        # Two specs say by themselves that the server changed. Two names of targets do not.
        are_specs = ":" in self.baseline and ":" in self.target and "(" not in self.baseline
        is_said = self.changed == ["server"] and are_specs and not self.shared_paths
        if self.changed is None or is_said:
            return title
        what = f"changed: {', '.join(self.changed)}" if self.changed else "no change found"
        if self.shared_paths:
            what += f"; {counted(self.shared_paths, 'shared path')} not compared"
        return f"{title} ({what})"
