"""Seeded damage to a file's bytes."""

import os
import random

# Raise it for a longer search.
ROUNDS = int(os.environ.get("SERVECHECK_FUZZ_ROUNDS", "200"))
EXTREMES = (
    b"\0",
    b"\xff" * 9 + b"\x01",
    b"\xff" * 8,
    b"\x80" * 12,
    b"\0" * 8,
    b"[" * 99,
    b"9" * 30,
)


def mutations(data, seed, rounds=ROUNDS):
    rng = random.Random(seed)
    for _ in range(rounds):
        changed = bytearray(data)
        for _ in range(rng.choice((1, 1, 2, 8))):
            # Formats keep their tables at either end.
            span = rng.choice((len(changed), min(len(changed), 2000)))
            at = rng.choice((rng.randint(0, span), len(changed) - rng.randint(0, span)))
            other, extreme = rng.randint(0, len(data)), rng.choice(EXTREMES)
            length, insert = rng.choice(
                (
                    (1, rng.randbytes(1)),
                    (1, rng.randbytes(1)),
                    (len(extreme), extreme),
                    (rng.randint(0, 20), data[other : other + rng.randint(0, 20)]),
                    (len(changed) * (rng.random() < 0.3), b""),
                )
            )
            changed[at : at + length] = insert
        yield bytes(changed)
