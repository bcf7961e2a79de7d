"""How a model's answers differ, request by request. A field is never dropped or renamed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from pytest_servecheck.core.text import counted

Part = Literal["inputs", "old", "new"]


class TopClass(BaseModel):
    label: str
    score: FiniteFloat


class ShownTensor(BaseModel):
    """One input or output, as the page draws it."""

    part: Part
    name: str
    text: str
    # A thumbnail, in Base64.
    jpeg: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$", max_length=50_000)] = ""
    classes: list[TopClass] = []


class ShownRequest(BaseModel):
    # Such as "log.jsonl, line 3".
    origin: str
    # By the measure that fits each output, such as "embedding: cosine 0.912".
    difference: str
    # These are cut short, and are empty for a private model.
    inputs: str = ""
    old: str = ""
    new: str = ""
    # Of text, word by word, as "the [-old-] {+new+} one".
    diff: str = ""
    # Those of `inputs`, `old` or `new` one by one, where some are images or scores.
    tensors: list[ShownTensor] = []
    # False for a request of our own, which every run sends.
    is_sample: bool = True


class ByRequest(BaseModel):
    # What the old answers are. With "answers", a request counts as changed if it is refused.
    against: Literal["baseline", "expected", "answers"]
    compared: int
    changed: int
    # A line for each output, over all requests.
    measures: list[str] = []
    worst: list[ShownRequest] = []

    @property
    def headline(self) -> str:
        verbs = {
            "baseline": "changed",
            "expected": "did not get the expected answer",
            "answers": f"{'was' if self.changed == 1 else 'were'} refused",
        }
        return f"{self.changed:,} of {counted(self.compared, 'request')} {verbs[self.against]}"

    @property
    def repeat_options(self) -> list[str]:
        return [f"--servecheck-request={each.origin}" for each in self.worst if each.is_sample]

    @property
    def headings(self) -> dict[Part, str]:
        old, new = ("Baseline", "Candidate") if self.against == "baseline" else ("Expected", "Got")
        return {"inputs": "Input", "old": old, "new": new}

    def facts(self, request: ShownRequest) -> dict[str, str]:
        """By label, less those that are empty."""
        facts = {label: getattr(request, part) for part, label in self.headings.items()}
        return {label: text for label, text in {**facts, "Diff": request.diff}.items() if text}

    def sentence(self) -> str:
        """It has no value of a request or an answer."""
        first = self.worst[0]
        return f"{self.headline}{', the worst' * (self.changed > 1)}: {first.origin}."

    def lines(self) -> list[str]:
        lines = list(self.measures)
        for request in self.worst:
            lines.append(f"{request.origin}: {request.difference}")
            lines += [f"  {label:<10} {text}" for label, text in self.facts(request).items()]
        return lines
