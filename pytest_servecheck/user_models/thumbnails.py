"""A small picture of a tensor that holds an image, encoded or as pixels."""

from __future__ import annotations

import base64
import io
import re
from contextlib import suppress

import numpy as np
from PIL import Image

from pytest_servecheck.core.tensors import Array
from pytest_servecheck.user_models.measures import names_an_embedding

_SIDE, _LEAST_SIDE, _MOST_PIXELS = 128, 16, 50_000_000
# None of these can hold a script, or makes Pillow call another program.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP")
_IN_BASE64 = re.compile(rb"(?:data:image/\w+;base64,)?(?=iVBORw0KGg|/9j/|_9j_|R0lGOD|UklGR)")
_OF_AN_IMAGE = re.compile(r"im(?:age|g)|pixel|photo|picture|depth|segment", re.IGNORECASE)


def thumbnail(name: str, array: Array) -> str:
    """Of its first image, in Base64. It is drawn anew as a JPEG, which can hold only pixels."""
    broken = (OSError, ValueError, SyntaxError, EOFError, Warning, Image.DecompressionBombError)
    with suppress(*broken):
        image = _decoded(array) or _from_pixels(name, array) if array.size else None
        if image and image.width * image.height <= _MOST_PIXELS:
            image.thumbnail((_SIDE, _SIDE))
            paper = Image.new("RGBA", image.size, "white")
            flat = Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
            flat.save(buffer := io.BytesIO(), "JPEG", quality=80)
            return base64.b64encode(buffer.getvalue()).decode()
    return ""


def _decoded(array: Array) -> Image.Image | None:
    if array.dtype == object:
        content = array.item(0)
    elif array.dtype == np.uint8 and array.shape[-1:] == (array.size,):
        content = array.tobytes()
    else:
        return None
    if opening := _IN_BASE64.match(content):
        content = base64.urlsafe_b64decode(content[opening.end() :])
    return Image.open(io.BytesIO(content), formats=_FORMATS)


def _from_pixels(name: str, array: Array) -> Image.Image | None:
    """One channel could as well be a sequence of vectors, so it needs a telling name."""
    if array.ndim < 3 or names_an_embedding(name):
        return None
    values = array[(0,) * (array.ndim - 3)]
    channels = (1, 3, 4) if _OF_AN_IMAGE.search(name) else (3,)
    if values.shape[-1] not in channels:
        values = np.moveaxis(values, 0, -1)
    if values.shape[-1] not in channels or min(values.shape[:2]) < _LEAST_SIDE:
        return None
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    # Normalised pixels are stretched over what they span.
    low, high = (0, 1 if high <= 1 else 255) if low >= 0 and high <= 255 else (low, high)
    pixels = ((values - low) / (high - low or 1) * 255).astype(np.uint8)
    return Image.fromarray(np.squeeze(pixels))
