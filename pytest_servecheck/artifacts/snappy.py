"""One block of raw Snappy, as `format_description.txt` of google/snappy defines it."""

from __future__ import annotations

from pytest_servecheck.artifacts.wire import Malformed, TooLarge, read_varint

_LITERAL, _NEAR_COPY = 0, 1
# A literal of up to this many bytes has its length in its tag.
_SHORT = 60


def decompress(block: bytes, limit: int) -> bytes:
    size, at = read_varint(block, 0)
    if size > limit:
        raise TooLarge(f"it unpacks to more than {limit:,} bytes")
    plain = bytearray()
    while at < len(block) and len(plain) <= size:
        upper, kind = divmod(block[at], 4)
        width = max(upper + 1 - _SHORT, 0) if kind == _LITERAL else 2 ** (kind - 1)
        number = int.from_bytes(block[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if kind == _LITERAL:
            length = (number if width else upper) + 1
            plain += block[at : at + length]
            at += length
            continue
        is_near = kind == _NEAR_COPY
        length, back = (
            (upper % 8 + 4, upper // 8 * 256 + number) if is_near else (upper + 1, number)
        )
        if not 0 < back <= len(plain):
            raise Malformed("a compressed block repeats what it does not hold")
        # A copy that is longer than its distance repeats itself.
        start = len(plain) - back
        plain += (plain[start : start + length] * (length // back + 1))[:length]
    if (at, len(plain)) != (len(block), size):
        raise Malformed("a compressed block does not have its stated size")
    return bytes(plain)
