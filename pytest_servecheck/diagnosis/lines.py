"""What a line of a log is: an error or not, and about which model."""

from __future__ import annotations

import re

from pytest_servecheck.diagnosis.log import Line, line_at

# In lower case and without digits, every error line has this: a word, or the level E or F.
ERROR_HINT = re.compile(
    rb"err|fail|exception|fatal|critical|unavailable|invalid|unable|cannot|(?<![a-z])[ef][ \]:]"
)

_MODEL = re.compile(
    r"(?:failed to load|[Mm]odel directory) '([^'\n]{1,200})'"
    r"|\| (\S+) +\| \d+ +\| UNAVAILABLE"
    r"|\{name: (\S+) version"
    r"|(?:[Mm]odel instance|[Ss]tub process|request\(s\) for model) '([^'\n]{1,200}?)(?:_\d+){1,2}'"
    r"|(?:[Mm]odel|[Ee]nsemble) '([^'\n]{1,200})'"
    r"|Model with name (\S+) is not ready|specified for model (\S+) \("
    r"|Failed load model settings at .*?/([^/]+)/(?:\d+/)?model-settings"
    r"|[Ss]ervable (\S+) found"
    r"|(?:[Ii]n|argument:) ensemble ([^\s,]+)(?:,| contains| allows)"
)
_ERROR = re.compile(
    r"(?:^|[\s\"])[EF]\d{4} \d\d:|\d: [EF] \S|\d\d:\d\d:\d\dZ [EF] |\[[EF][\]:]"
    r"|\b(?:ERROR|FATAL|CRITICAL|UNAVAILABLE)\b|(?:Error|Exception)\b"
    r"|(?i:\b(?:error\b[\"']?\s*[:=\"]|error while|fatal\b|failed\b|unable to|cannot\b|invalid\b))"
)
_LOW_LEVEL = re.compile(
    r"(?:^|[\s\"])[IW]\d{4} \d\d:|\d: [IW] \S|\d\d:\d\d:\d\dZ [IW] |\[[IW][\]: ]"
    r"|\b(?:INFO|DEBUG|WARN|WARNING)\b|Warning:|(?i:\"(?:level|severity)\": ?\"(?:info|debug|warn))"
    r"|^(?:File \"|raise |except |\| (?!.*UNAVAILABLE))"
)
_GOES_ON = re.compile(r"(?i)fall(?:ing|s)? ?back|skipping|continuing without|can ignore")
# Faults that servers log below the level of an error.
_UNDERSTATED = re.compile(r"Failed to (?:pre)?initialize Python stub|(?:Infer|OP_REQUIRES) failed")
# What a sound server prints on a machine with no GPU, and TensorFlow on any.
_HARMLESS = re.compile(
    r"Unable to allocate pinned system memory|CudaDriverHelper has not been initialized"
    r"|Cannot get CUDA device count|unable to get number of CUDA devices|CUDA memory pool disabled"
    r"|Failed to allocate CUDA memory|NVIDIA Driver was not detected"
    r"|Unable to register cu\w+ factory|failed call to cuInit|Could not load dynamic library"
    r"|DCGM unable to start|unable to (?:get|initialize) (?:NVML|power|energy)"
    r"|unable to create stream for \S+: (?:CUDA driver version|no CUDA-capable)"
    r"|Failed to detect NVIDIA driver|\| exit.on.error"
)
# What starts an entry: a level and a time, or a table's row with a name in its first cell.
_ENTRY = re.compile(r"[IWEF]\d{4} \d\d:|\d\d:\d\d:\d\d(?:Z|\.\d+:) [IWEF] |\[libprotobuf|^\| \S")
_FAILED_LOAD = re.compile(r"failed to load '|UNAVAILABLE|\} failed|Poll failed")
_LONGEST_ENTRY = 40


def model_named_in(text: str) -> str | None:
    match = _MODEL.search(text)
    return match[match.lastindex or 0] if match else None


def is_harmless(line: Line) -> bool:
    return bool(_HARMLESS.search(line.text))


def is_survived(line: Line) -> bool:
    """True where the line's level or wording says that the program went on."""
    if _UNDERSTATED.search(line.text):
        return False
    is_low = _LOW_LEVEL.search(line.text[:120]) or _LOW_LEVEL.search(line.raw[:120])
    is_excused = _GOES_ON.search(line.text) and not _FAILED_LOAD.search(line.text)
    return bool(is_low or is_excused or is_harmless(line))


def is_error(line: Line) -> bool:
    return bool(_ERROR.search(line.text) or _ERROR.search(line.raw[:200])) and not is_survived(line)


def with_lines_above(block: str, line: Line, count: int) -> Line:
    for _ in range(count):
        if line.start:
            above = line_at(block, line.start - 1)
            line = Line(f"{above.text}\n{line.text}", above.raw, above.start, line.end)
    return line


def model_above(block: str, line: Line) -> str | None:
    """The model whose failed load this line continues, where a message has several lines."""
    for _ in range(_LONGEST_ENTRY):
        if _ENTRY.search(line.text[:200]):
            return model_named_in(line.text) if _FAILED_LOAD.search(line.text) else None
        if line.start == 0:
            break
        line = line_at(block, line.start - 1)
    return None


def model_below(block: str, line: Line) -> str | None:
    """The model whose failed load is the next entry but for further errors of the parser."""
    for _ in range(_LONGEST_ENTRY):
        if line.end >= len(block):
            break
        line = line_at(block, line.end + 1)
        if "text-format" not in line.text:
            return model_named_in(line.text) if _FAILED_LOAD.search(line.text) else None
    return None
