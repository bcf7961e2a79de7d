"""What the generator says. A Greek letter anywhere in the prompt, its cue, picks the script."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Script:
    cue: str
    # A token each, and no two alike, since the model knows only which one came last.
    pieces: tuple[bytes, ...]
    # The odds of the tokens that follow the pieces, for ever. With none, the turn ends.
    then: Mapping[bytes, float] = field(default_factory=dict)
    # The logit of the likeliest of those. A repeat penalty scales it, and so does nothing to 0.
    level: float = 0.0

    @property
    def text(self) -> str:
        return b"".join(self.pieces).decode()


# The answer to a prompt that has lost its cue.
NO_CUE = Script("", (b"Nothing", b" was", b" asked."))
COUNTING = Script(
    "\N{GREEK SMALL LETTER ALPHA}",
    (b"One", b" tw", b"o thr", b"ee", b" HA", b"LT", b" four", b" five."),
)
# Tokens end within the emoji and within the kanji.
SPLIT_UTF8 = Script(
    "\N{GREEK SMALL LETTER BETA}",
    (b"Tea \xf0\x9f", b"\x8d", b"\xb5 is \xe8", b"\x8c\xb6", b" here."),
)
# What a tokenizer's clean-up or a parser's trimming would change.
SPACES = Script(
    "\N{GREEK SMALL LETTER GAMMA}", (b"  ind", b"ented\n\n", b" is n't it ?", b"\tyes .  \n")
)
ONE_CALL = Script(
    "\N{GREEK SMALL LETTER DELTA}",
    (
        *(b"<tool", b"_call>\n", b'{"name": "fore', b'cast", "argu', b'ments": {"town": "Malm\xc3'),
        *(b'\xb6 \\"C', b'\\"", "days": 1', b"4}}\n</tool", b"_call>"),
    ),
)
TWO_CALLS = Script(
    "\N{GREEK SMALL LETTER EPSILON}",
    (
        *(b'<tool_call>\n{"n', b'ame": "forecast", "arguments": {"town": "Tur'),
        *(b'ku", "days": 3}}\n</tool_call>', b'\n<tool_call>\n{"name": "forecast", '),
        *(b'"arguments": {"town": "Qui', b'to", "days": 5}}\n</tool_call>'),
    ),
)
# Text that a parser of tool calls may hold back, and must then let go.
NEARLY_A_CALL = Script(
    "\N{GREEK SMALL LETTER ZETA}", (b"Write", b' {"k": 2}', b" when a <", b" b, not <to")
)
DIE = Script(
    "\N{GREEK SMALL LETTER ETA}", (b"Rolls:",), {b" A": 0.5, b" B": 0.3, b" C": 0.18, b" D": 0.02}
)
# Its logits are as high as a trained model's, so that a repeat penalty changes the favourite.
SONG = Script("\N{GREEK SMALL LETTER THETA}", (b"Song:",), {b" la": 0.8, b" di": 0.2}, level=30.0)

CUED = (COUNTING, SPLIT_UTF8, SPACES, ONE_CALL, TWO_CALLS, NEARLY_A_CALL, DIE, SONG)
SCRIPTS = (NO_CUE, *CUED)
