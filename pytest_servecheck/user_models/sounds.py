"""A sound file, for a model that takes one as bytes."""

from __future__ import annotations

import io
import wave

import numpy as np

_RATE = 16_000


def wav(random: np.random.RandomState) -> bytes:
    """A second of a pulsing tone over faint noise."""
    time = np.arange(_RATE) / _RATE
    pulse = np.sin(2 * np.pi * random.uniform(2, 6) * time) > 0
    tone = np.sin(2 * np.pi * random.uniform(150, 900) * time)
    samples = 12_000 * pulse * tone + random.uniform(-300, 300, _RATE)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, _RATE, _RATE, "NONE", ""))
        writer.writeframes(samples.astype(np.int16).tobytes())
    return file.getvalue()
