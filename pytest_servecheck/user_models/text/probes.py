"""The requests that a text model gets when it has no samples, and beside those that it has."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_servecheck.core.text_model import Task
from pytest_servecheck.report.text_log import Exchange

PLAIN_TEXTS = {
    "a word": "harbour",
    "a sentence": "the ferry leaves at noon and comes back before dark",
    "a question": "how long does it take to boil an egg",
    "a paragraph": " ".join(["the old bridge over the river was closed for a year"] * 6),
}
# Each needs a step of tokenisation that plain English does not.
AWKWARD_TEXTS = {
    "upper case": "The NIGHT Train To Vienna",
    "punctuation": "Wait, what? (No!) It's well-known; see p. 12.",
    "symbols": "total=price+tax <= $40 | 15% off ^_^",
    "curly quotes": "\u201cIt\u2019s ready,\u201d she said \u2014 at last\u2026",
    "white space": "  tabs\tand\n\nnew\u00a0lines  ",
    "accents": "Crème brûlée à la française, déjà préparée",
    "combining accents": "re\u0301sume\u0301 of a nai\u0308ve cafe\u0301",
    "German": "Die Brücke über den Fluss ist für Fußgänger geöffnet",
    "Russian": "Поезд уходит в полдень",
    "Chinese": "火车中午出发",
    "Korean": "기차는 정오에 출발합니다",
    "Hindi": "रेलगाड़ी दोपहर को छूटती है",
    "Arabic": "يغادر القطار عند الظهر",
    "emoji": "great trip 🚂🌍 thanks",
    "code": "for i in range(10): print(f'{i:02d}')",
}
_QUESTIONS = (
    "What is the capital of Portugal?",
    "Name three things that float.",
    "Write a line of Python that reverses a list.",
    "What is 17 times 6?",
    "Translate into French: the train is late.",
    "What does \N{GREEK SMALL LETTER ALPHA} stand for in statistics?",
    "Wie spät ist es in Zürich, wenn es in Tokio Mittag ist?",
    "  List\ttwo colours.\n\n",
)
_TOWNS = ("Aldwick", "Brenmoor", "Calder", "Dunmere", "Eastry", "Farrow", "Glenholm", "Hythe")
_GOODS = ("wool", "apples", "slate", "salt", "timber", "honey", "rope", "glass")


def probes(task: Task) -> Iterator[Exchange]:
    if task == "embeddings":
        for name, text in {**PLAIN_TEXTS, **AWKWARD_TEXTS}.items():
            yield Exchange(
                origin=f"the text with {name}" if name in AWKWARD_TEXTS else name,
                request={"input": text},
            )
        return
    chats = {f"question {n}": [("user", text)] for n, text in enumerate(_QUESTIONS, 1)}
    chats["a system message"] = [("system", "Answer in one word."), ("user", "What do bees make?")]
    chats["several turns"] = [
        ("user", "My dog is called Pepper."),
        ("assistant", "That is a fine name."),
        ("user", "What is my dog called?"),
    ]
    # A fault in the encoding of positions shows far more in a long prompt.
    chats |= {f"long prompt {n + 1}": [("user", _ledger(n))] for n in range(6)}
    for name, turns in chats.items():
        messages = [{"role": role, "content": content} for role, content in turns]
        yield Exchange(origin=name, request={"messages": messages})


def _ledger(number: int) -> str:
    towns = _TOWNS[number:] + _TOWNS[:number]
    lines = [
        f"On day {3 * day + number + 1}, a cart from {town} took {7 * day + 12} sacks of {goods}."
        for day, (town, goods) in enumerate(zip(towns, _GOODS, strict=True))
    ]
    return f"{' '.join(lines)} What did the cart from {towns[number]} take, and when?"
