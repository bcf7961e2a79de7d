"""Plausible inputs from a signature alone. The same arguments always give the same tensors."""

from __future__ import annotations

import base64
import json
import math
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pytest_servecheck.core.model_settings import InputSettings, ModelSettings
from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.core.signature import InputHint, Signature
from pytest_servecheck.core.tensors import DTYPES, FLOATS, Array, Tensors, TensorSpec, bytes_tensor
from pytest_servecheck.user_models.samples import cast
from pytest_servecheck.user_models.signature import bad_setting, fits
from pytest_servecheck.user_models.sounds import wav
from pytest_servecheck.user_models.texts import WORDS
from pytest_servecheck.user_models.tf_example import serialized_example

MAX_REQUEST_BYTES = 2**29
Text = Literal["words", "image", "number", "json", "base64", "known", "wav", "wav-base64"]
Floats = Literal["small", "signed", "tens", "whole"]

# A short sentence, a small and a usual image, one element, and a second of speech.
_SIZES = (8, 64, 224, 1, 16000)
# A guess at variable sizes is not worth a request larger than this.
_LARGEST_GUESS = 2**22
_BOUNDS = {"small": (0.05, 1), "signed": (-3, 3), "tens": (0, 10), "whole": (1, 100)}
MASK = re.compile(r"mask")
_ZEROS = re.compile(r"token_?type|segment|type_ids")
_POSITIONS = re.compile(r"position|pos_ids")
_LENGTH = re.compile(r"(?:^|_)len(?:gth)?s?(?:$|_)")
_IDS = re.compile(r"ids?$|tokens$|words")
_LIMIT = re.compile(r"max|min|out|new")
_BATCH = re.compile(r"batch.*|[nb]|bs")
_CHANNELS = re.compile(r"(?:num_)?channels?|c")
_BASE64 = re.compile(r"b(?:ase)?_?64")
_BOX = re.compile(r"box|roi|crop")
_IMAGE = re.compile(r"im(?:a?g)|jpe?g|png|photo|picture|frame")


@dataclass(frozen=True)
class Recipe:
    """One guess at what a model takes."""

    # Every variable axis gets it, which ties ids to their mask.
    size: int = _SIZES[0]
    # Integers are 0 or 1, for an index into a short table.
    binary: bool = False
    # What BYTES hold. None: whatever the input's name suggests.
    text: Text | None = None
    with_optional: bool = False
    floats: Floats = "small"
    # Which of the model's own words comes first, where the text is "known".
    word: int = 0
    # A variable axis 0 is a batch of one, even in a vector.
    one_row: bool = False
    # Variable axes differ in size, but for those that the graph gives one name.
    unequal: bool = False


def recipes(signature: Signature, settings: ModelSettings) -> Iterator[Recipe]:
    """The guesses to try, the likeliest first. Many give the same tensors for a given model."""
    for spec in signature.inputs:
        # A shape that is set for the ids is likely that of their mask too.
        if (given := settings.input(spec.name).shape) is not None and -1 in spec.shape:
            shape = shape_from_setting(spec, signature, given)[-len(spec.shape) :]
            yield Recipe([n for n, axis in zip(shape, spec.shape, strict=True) if axis < 0][-1])
    for size in _SIZES:
        counts = (math.prod(_shape(s, signature, settings, Recipe(size))) for s in signature.inputs)
        if size == _SIZES[0] or max(counts, default=0) <= _LARGEST_GUESS:
            yield Recipe(size)
    for size in (_SIZES[0], 1):
        yield Recipe(size, binary=True)
        yield Recipe(size, with_optional=True)
        yield from (Recipe(size, text=text) for text in ("words", "image", "number", "json"))
        yield Recipe(size, text="base64")
    yield from (Recipe(size, one_row=True) for size in _SIZES[:3])
    yield Recipe(unequal=True)
    yield Recipe(floats="whole")
    yield from (Recipe(text="known", word=n) for n in range(len(signature.words)))
    yield from (Recipe(1, text=text) for text in ("wav", "wav-base64"))


def generate(
    signature: Signature,
    settings: ModelSettings,
    recipe: Recipe,
    row: int,
    like: Tensors | None = None,
) -> Tensors:
    """A request of one row, shaped as `like` if that is given. Each `row` has other values."""
    all_optional = all(spec.optional for spec in signature.inputs)
    specs = [
        spec
        for spec in signature.inputs
        if not spec.optional or recipe.with_optional or all_optional or spec.name in settings.inputs
    ]
    shapes = {spec.name: _shape(spec, signature, settings, recipe) for spec in specs}
    if like is not None:
        specs = [spec for spec in signature.inputs if spec.name in like]
        shapes = {name: array.shape for name, array in like.items()}
    require_sendable(sum(math.prod(shapes[s.name]) * DTYPES[s.datatype].itemsize for s in specs))
    tensors = {}
    for position, spec in enumerate(specs):
        # NumPy promises that this generator's stream never changes.
        random = np.random.RandomState(zlib.crc32(f"{spec.name} {row}".encode()))
        own, shape = settings.input(spec.name), shapes[spec.name]
        if own.values or own.range:
            tensors[spec.name] = _as_set(spec, shape, own, random, row)
        elif spec.datatype == "UINT8" and spec.shape == (-1,) and recipe.text == "image":
            tensors[spec.name] = np.frombuffer(_png(random), np.uint8).reshape(*shape[:-1], -1)
        elif spec.datatype == "BYTES" and recipe.text == "known" and signature.words:
            words = bytes_tensor([each.encode() for each in signature.words])
            places = recipe.word + row + np.arange(math.prod(shape))
            tensors[spec.name] = words.take(places, mode="wrap").reshape(shape)
        else:
            hint, first = signature.hint(spec.name), (position + 1) * (row + 1)
            values = _guess(spec, hint, shape, recipe, random, first)
            values = values % hint.vocabulary if hint.vocabulary else values
            values = _with_choices(values, hint, random) if hint.choices else values
            tensors[spec.name] = np.asarray(values).astype(DTYPES[spec.datatype])
    return tensors


def is_length(row: Tensors, name: str) -> bool:
    """Whether this input holds the length of another."""
    is_named = _LENGTH.search(name.lower()) and not _LIMIT.search(name.lower())
    return bool(is_named) and row[name].dtype.kind in "iu"


def shape_from_setting(
    spec: TensorSpec, signature: Signature, given: tuple[int, ...]
) -> tuple[int, ...]:
    """The shape of one row. The user may write it with the batch axis or without."""
    shape = given[1:] if signature.max_batch and len(given) == len(spec.shape) + 1 else given
    if not fits(shape, spec.shape):
        raise bad_setting(
            f"The settings give {spec.name} the shape {list(given)}; it takes {list(spec.shape)}."
        )
    return (1, *shape) if signature.max_batch else shape


def refuse_unfit_settings(signature: Signature, settings: ModelSettings) -> None:
    """Samples take the place of generated inputs, and edge inputs still use these settings."""
    for spec in signature.inputs:
        own = settings.input(spec.name)
        if own.values or own.range:
            _as_set(spec, (1,), own, np.random.RandomState(0), 0)
        for given in filter(None, (own.shape, own.max_shape)):
            shape_from_setting(spec, signature, given)


def require_sendable(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise NotRun(
            f"The request would have {size >> 20} MiB, and at most {MAX_REQUEST_BYTES >> 20} MiB "
            "are sent. Lower the model's 'max-batch', or the shapes of its inputs."
        )


def _shape(
    spec: TensorSpec, signature: Signature, settings: ModelSettings, recipe: Recipe
) -> tuple[int, ...]:
    if (given := settings.input(spec.name).shape) is not None:
        return shape_from_setting(spec, signature, given)
    size, declared = recipe.size, signature.full_shape(spec)
    shape = [size if axis < 0 else axis for axis in declared]
    names = axis_names(spec, signature)
    if recipe.unequal:
        every = [name for each in signature.inputs for name in axis_names(each, signature)]
        order = list(dict.fromkeys(every))
        shape = [n + order.index(names[at]) * (declared[at] < 0) for at, n in enumerate(shape)]
    for axis in (axis for axis, given in enumerate(declared) if given < 0):
        if _BATCH.fullmatch(names[axis].lower()) and axis == 0:
            shape[axis] = 1
        elif _CHANNELS.fullmatch(names[axis].lower()) and len(shape) == 4:
            shape[axis] = 3
    if not signature.max_batch and (len(shape) > 1 or recipe.one_row) and spec.shape[:1] == (-1,):
        # Likely a batch axis that the config does not call one.
        shape[0] = 1
    if len(shape) == 4 and spec.shape[-3:] == (-1, -1, -1) and size > _SIZES[0]:
        # Likely an image. Bytes tend to have their channels last, and floats first.
        shape[-1 if spec.datatype == "UINT8" else -3] = 3
    return tuple(shape)


def axis_names(spec: TensorSpec, signature: Signature) -> list[str]:
    """The graph's, or else ones that no other axis has."""
    rank, given = len(signature.full_shape(spec)), signature.hint(spec.name).axes
    given = given if len(given) == rank else ("",) * rank
    return [name or f"{spec.name}[{axis}]" for axis, name in enumerate(given)]


def _as_set(
    spec: TensorSpec,
    shape: tuple[int, ...],
    own: InputSettings,
    random: np.random.RandomState,
    row: int,
) -> Array:
    try:
        if own.values:
            choices = cast(list(own.values), spec.datatype)
            return choices[(np.arange(math.prod(shape)) + row) % choices.size].reshape(shape)
        assert own.range
        if spec.datatype == "BYTES":
            raise ValueError("text has no range")
        low, high = cast(list(own.range), spec.datatype).tolist()
        if spec.datatype in FLOATS:
            return random.uniform(low, high, shape).astype(DTYPES[spec.datatype])
        return random.randint(low, high + 1, shape, dtype=DTYPES[spec.datatype])
    except (ValueError, OverflowError) as fault:
        observed = f"The settings of the {spec.datatype} input {spec.name} do not fit it: {fault}."
        raise bad_setting(observed) from None


def _guess(
    spec: TensorSpec,
    hint: InputHint,
    shape: tuple[int, ...],
    recipe: Recipe,
    random: np.random.RandomState,
    first: int,
) -> Array:
    name, count = spec.name.lower(), math.prod(shape)
    if spec.datatype == "BYTES" and hint.features:
        examples = [serialized_example(hint.features, random) for _ in range(count)]
        return bytes_tensor(examples).reshape(shape)
    if spec.datatype == "BYTES":
        image: Text = "base64" if _BASE64.search(name) else "image"
        kind = recipe.text or (image if _IMAGE.search(name) else "words")
        return bytes_tensor([_text(kind, random) for _ in range(count)]).reshape(shape)
    if MASK.search(name):
        return np.ones(shape)
    if spec.datatype in FLOATS:
        # Keras takes ids as floats, and cuts every one below 1 to 0.
        floats = "whole" if hint.vocabulary else recipe.floats
        values = random.uniform(*_BOUNDS[floats], shape)
        values = np.floor(values) if floats == "whole" else values
        return np.sort(values) if _BOX.search(name) else values
    if spec.datatype == "BOOL":
        # A lone flag is a switch, and off is the usual way.
        return random.randint(0, 2, shape) if count > 1 or recipe.binary else np.zeros(shape)
    if _ZEROS.search(name):
        return np.zeros(shape)
    if _POSITIONS.search(name):
        return np.broadcast_to(np.arange(shape[-1]), shape)
    if _LENGTH.search(name):
        return np.full(shape, recipe.size)
    if recipe.binary:
        return random.randint(0, 2, shape) if count > 1 else np.zeros(shape)
    if _BOX.search(name) or (count <= 8 and -1 not in spec.shape and not _IDS.search(name)):
        # Small and ascending, so that bounds, counts and boxes select something.
        return np.broadcast_to(first + np.arange(shape[-1]), shape)
    return random.randint(1, 256 if spec.datatype == "UINT8" else 100, shape)


def _with_choices(values: Array, hint: InputHint, random: np.random.RandomState) -> Array:
    if values.size % len(hint.choices):
        return values
    table = values.reshape(-1, len(hint.choices)).copy()
    for place, choices in enumerate(hint.choices):
        if choices:
            known = [str(each).encode() for each in choices] if table.dtype == object else choices
            table[:, place] = [known[n] for n in random.randint(0, len(known), len(table))]
    return table.reshape(values.shape)


def _text(kind: Text, random: np.random.RandomState) -> bytes:
    if kind == "image":
        return _png(random)
    if kind == "base64":
        return base64.b64encode(_png(random))
    if kind in ("wav", "wav-base64"):
        return wav(random) if kind == "wav" else base64.b64encode(wav(random))
    if kind == "number":
        return str(random.randint(1, 100)).encode()
    words = "the {} by the {} and a {}".format(*random.choice(WORDS, 3))
    return (json.dumps({"text": words}) if kind == "json" else words).encode()


def _png(random: np.random.RandomState, side: int = 32) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    lines = random.randint(0, 256, (side, 1 + 3 * side)).astype(np.uint8)
    # Each line starts with its filter: none.
    lines[:, 0] = 0
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    bodies = (b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes(), 0), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))
