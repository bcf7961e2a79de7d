"""TensorFlow Serving's releases. Each is built on the TensorFlow of its own minor version."""

from __future__ import annotations

import re

# The tags of tensorflow/serving, from the first with batching parameters for each model.
RELEASES = (
    "2.11.0",
    "2.11.1",
    "2.12.0",
    "2.12.1",
    "2.12.2",
    "2.13.0",
    "2.13.1",
    "2.14.0",
    "2.14.1",
    "2.15.1",
    "2.16.1",
    "2.17.0",
    "2.17.1",
    "2.18.0",
    "2.18.1",
    "2.19.0",
    "2.19.1",
    "2.20.0",
)

# The ops of TF Text that older releases lack, each with the first that links it in. Read from the
# TF Text version in each tag's workspace.bzl, and from `ops_lib` in that version's BUILD file.
FIRST_WITH_TEXT_OP = {
    **dict.fromkeys(
        (
            *("FastBertNormalize", "PhraseTokenize", "TFText>PhraseDetokenize"),
            *("TFText>BoiseTagsToOffsets", "TFText>OffsetsToBoiseTags", "TFText>NgramsStringJoin"),
            *("TFText>ByteSplitByOffsets", "TFText>ByteSplitWithOffsets"),
            *("TFText>FastSentencepieceDetokenize", "TFText>FastSentencepieceTokenize"),
        ),
        "2.12",
    ),
    **dict.fromkeys(
        ("TFText>RoundRobinGenerateMasks", "TFText>RoundRobinTrim", "TFText>Utf8Binarize"), "2.20"
    ),
}

_TAG = re.compile(r"(?:(?P<version>\d{1,3}\.\d{1,3}\.\d{1,3})|latest|nightly)(?:-gpu)?")


def is_tag(name: str) -> bool:
    return bool(_TAG.fullmatch(name))


def version_of(tag: str) -> str | None:
    """None for a tag that moves."""
    match = _TAG.fullmatch(tag)
    return match["version"] if match else None


def is_newer_than_listed(version: str) -> bool:
    return version_of(version) == version and number(version) > number(RELEASES[-1])


def version_in_banner(log: str) -> str:
    """A build between releases, as nightly is, calls itself 0.0.0. Its TensorFlow tells its age."""
    said = re.findall(r"TensorFlow (?:ModelServer|Library): (\d+\.\d+\.\d+)", log)
    return next((each for each in said if each != "0.0.0"), "unknown")


def number(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
