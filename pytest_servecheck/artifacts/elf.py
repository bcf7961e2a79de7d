"""Shared libraries: what they need from others, and what they offer."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_servecheck.artifacts.errors import Damaged, Unread
from pytest_servecheck.artifacts.files import COPY_AGAIN, opened, require_content, size_of

MAX_TABLE = 64 * 2**20

_MAX_SECTIONS = 4096
# Elf64_Sym, less its value and size: name, binding and type, section.
_SYMBOL = struct.Struct("<IBxH16x")
_GLOBAL_BINDING = 1


@dataclass
class Library:
    machine: str
    needed: list[str] = field(default_factory=list)
    search_path: list[str] = field(default_factory=list)
    # Such as "GLIBC_2.34".
    needed_versions: set[str] = field(default_factory=set)
    defined: set[str] = field(default_factory=set)
    # Without those that carry a version, which the system's own libraries supply.
    undefined: set[str] = field(default_factory=set)


def read_library(path: Path) -> Library:
    from elftools.common.exceptions import ELFError
    from elftools.construct.core import ConstructError
    from elftools.elf.elffile import ELFFile

    head = require_content(path)
    if not head.startswith(b"\x7fELF"):
        raise Damaged(path, "is not a Linux (ELF) library", "Build it for the server's system.")
    if head[4:6] != b"\x02\x01":
        raise Unread(path, "is not a 64-bit little-endian library")
    # pyelftools trusts every offset and size, so a corrupt one can raise almost anything.
    faults = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
    with opened(path) as file:
        try:
            return _read(path, ELFFile(file))
        except (ELFError, ConstructError, struct.error, OSError, RecursionError, *faults) as error:
            raise Damaged(path, f"is cut off or corrupt: {error}", COPY_AGAIN) from None


def _read(path: Path, elf: Any) -> Library:
    if not 0 < elf.num_sections() <= _MAX_SECTIONS:
        raise Unread(path, f"has no table of sections, or one of more than {_MAX_SECTIONS}")
    if elf["e_shoff"] + elf.num_sections() * elf["e_shentsize"] > size_of(path):
        raise ValueError("its table of sections lies past its end")

    def content(section: Any) -> bytes:
        if section["sh_size"] > MAX_TABLE:
            raise Unread(path, f"has a table of more than {MAX_TABLE:,} bytes")
        elf.stream.seek(section["sh_offset"])
        return bytes(elf.stream.read(section["sh_size"]))

    library = Library(elf.get_machine_arch())
    sections = {each["sh_type"]: each for each in elf.iter_sections()}
    for tag in sections["SHT_DYNAMIC"].iter_tags() if "SHT_DYNAMIC" in sections else ():
        if tag["d_tag"] == "DT_NEEDED":
            library.needed.append(tag.needed)
        elif tag["d_tag"] in ("DT_RPATH", "DT_RUNPATH"):
            library.search_path += getattr(tag, tag["d_tag"][3:].lower()).split(":")
    if needs := sections.get("SHT_GNU_verneed"):
        if needs["sh_info"] > _MAX_SECTIONS:
            raise ValueError("it needs an impossible number of libraries")
        library.needed_versions = {
            each.name for _, versions in needs.iter_versions() for each in versions
        }
    if table := sections.get("SHT_DYNSYM"):
        versions = content(sections["SHT_GNU_versym"]) if "SHT_GNU_versym" in sections else b""
        _read_symbols(library, content(table), content(table.stringtable), versions)
    return library


def _read_symbols(library: Library, table: bytes, names: bytes, versions: bytes) -> None:
    """pyelftools takes seconds over the symbols of a framework, so unpack them directly."""
    for number, (start, kind, section) in enumerate(_SYMBOL.iter_unpack(table)):
        name = names[start : names.index(b"\0", start)].decode(errors="replace")
        versioned = int.from_bytes(versions[2 * number : 2 * number + 2], "little") > 1
        if section:
            library.defined.add(name)
        elif name and kind >> 4 == _GLOBAL_BINDING and not versioned:
            library.undefined.add(name)
