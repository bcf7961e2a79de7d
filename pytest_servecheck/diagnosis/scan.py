"""One pass over a log: the known messages in it, its first error, and the release it came from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pytest_servecheck.core.finding import Severity
from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.diagnosis.log import blocks, line_at

MAX_SIGHTINGS = 50

# A message that floods the log is parsed this often, and then only twice a block.
_LINES_IN_FULL = 2000
_MODEL = re.compile(
    r"(?:failed to load|[Mm]odel directory|[Mm]odel|[Ee]nsemble) '([^'\n]{1,200})'"
    r"|\| (\S+) +\| \d+ +\| UNAVAILABLE"
    r"|\{name: (\S+) version"
    r"|(?:[Mm]odel instance|[Ss]tub process) '([^'\n]{1,200}?)(?:_\d+){1,2}'"
    r"|[Ss]ervable (\S+) found"
    r"|[Ii]n ensemble ([^\s,]+),"
)
# Lower case. A line with one of these words is looked at more closely.
_ERROR_WORDS = (
    "err",
    "fail",
    "exception",
    "fatal",
    "unavailable",
    "invalid",
    "unable",
    "cannot",
    "\ne0",
    "\ne1",
)
_ERROR = re.compile(
    r"(?:^|[\s\"])[EF]\d{4} \d\d:|\d: [EF] \S|\d\d:\d\d:\d\dZ [EF] |\[[EF][\]:]"
    r"|\b(?:ERROR|FATAL|CRITICAL|UNAVAILABLE)\b|(?:Error|Exception)\b"
    r"|(?i:\b(?:error\b[\"']?\s*[:=\"]|fatal\b|failed\b|unable to|cannot\b|invalid\b))"
)
_LOW_LEVEL = re.compile(
    r"(?:^|[\s\"])[IW]\d{4} \d\d:|\d: [IW] \S|\d\d:\d\d:\d\dZ [IW] |\[[IW][\]:]"
    r"|\b(?:INFO|DEBUG|WARN|WARNING)\b|Warning:|(?i:\"(?:level|severity)\": ?\"(?:info|debug|warn))"
    r"|^(?:File \"|raise |except |\| (?!.*UNAVAILABLE))"
)
# What a sound server prints on a machine with no GPU, and TensorFlow on any.
_HARMLESS = re.compile(
    r"Unable to allocate pinned system memory|CudaDriverHelper has not been initialized"
    r"|Cannot get CUDA device count|unable to get number of CUDA devices|CUDA memory pool disabled"
    r"|Failed to allocate CUDA memory|NVIDIA Driver was not detected"
    r"|Unable to register cu\w+ factory|failed call to cuInit|Could not load dynamic library"
    r"|DCGM unable to start|unable to (?:get|initialize) (?:NVML|power|energy)"
    r"|could not select device driver$|Failed to detect NVIDIA driver|exit.on.error"
)


@dataclass(frozen=True)
class Symptom:
    """A known message. With no rule it is only a clue, which other findings use."""

    name: str
    # Plain text that every such line has. Looking for it is what makes a large log quick.
    anchors: tuple[str, ...]
    pattern: re.Pattern[str]
    rule: str = ""
    cause: str = ""
    fix: str = ""
    severity: Severity = "error"
    # True for a result of other faults, shown only when nothing else is.
    secondary: bool = False


@dataclass(frozen=True)
class Sighting:
    symptom: Symptom
    line: str
    model: str | None
    values: Mapping[str, str]


@dataclass
class Scan:
    sightings: dict[str, list[Sighting]] = field(default_factory=dict)
    first_error: str = ""
    last_line: str = ""

    def all(self, name: str) -> list[Sighting]:
        return self.sightings.get(name, [])

    def value(self, name: str, key: str) -> str:
        return next((each.values[key] for each in self.all(name) if each.values[key]), "")


@cache
def symptoms() -> tuple[Symptom, ...]:
    found = []
    for file in sorted(Path(__file__).with_name("symptoms").glob("*.toml")):
        for name, entry in read_toml(file).items():
            anchors = tuple(entry.pop("anchors"))
            pattern = re.compile(entry.pop("pattern", ""), re.DOTALL)
            found.append(Symptom(name, anchors, pattern, **entry))
    return tuple(found)


def model_named_in(line: str) -> str | None:
    match = _MODEL.search(line)
    return match[match.lastindex or 0] if match else None


def scan_log(log: str | Iterable[str]) -> Scan:
    scan, parsed = Scan(), Counter[str]()
    for block in blocks(log):
        scan.first_error = scan.first_error or _first_error(block)
        if end := len(block.rstrip()):
            scan.last_line = line_at(block, end - 1)[0]
        for symptom in symptoms():
            for anchor in symptom.anchors:
                allowed, end = max(_LINES_IN_FULL - parsed[anchor], 2), 0
                while allowed and (at := block.find(anchor, end)) >= 0:
                    line, end = line_at(block, at)
                    _note(scan, symptom, line)
                    allowed -= 1
                    parsed[anchor] += 1
    return scan


def _note(scan: Scan, symptom: Symptom, line: str) -> None:
    if _HARMLESS.search(line) and symptom.rule:
        return
    for match in symptom.pattern.finditer(line) if symptom.pattern.pattern else [None]:
        values = match.groupdict("") if match else {}
        sighting = Sighting(symptom, line, model_named_in(line), values)
        known = scan.sightings.setdefault(symptom.name, [])
        is_new = all((each.model, each.values) != (sighting.model, values) for each in known)
        if is_new and len(known) < MAX_SIGHTINGS:
            known.append(sighting)


def _first_error(block: str) -> str:
    # Latin-1 keeps each character at its position, which lowering Unicode text does not.
    lowered = f"\n{block}".encode("latin-1", "replace").lower()
    first, found = len(lowered), ""
    for word in _ERROR_WORDS:
        end = 0
        while (at := lowered.find(word.encode(), end, first)) >= 0:
            start = lowered.rfind(b"\n", max(at - 200, 0), at + 1)
            line, end = line_at(block, min(at + 1, len(block) - 1))
            end = max(end + 1, at + 1)
            prefix = block[start : at + 200].partition("\n")[0] if start >= 0 else ""
            if _is_error(line, prefix):
                first, found = at, line
                break
    return found


def _is_error(line: str, wrapping: str) -> bool:
    if _HARMLESS.search(line) or _LOW_LEVEL.search(line[:120]) or _LOW_LEVEL.search(wrapping[:120]):
        return False
    return bool(_ERROR.search(line) or _ERROR.search(wrapping))
