"""The `requirements` setting as lines for the installer, with pip's files read in."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

CONSTRAINT = "--constraint="
# Gives the file to use in place of each that is named, as a commit's copy of it.
Locate = Callable[[Path], Path]

_LARGEST_FILE = 2 * 2**20
_FILE_OPTION = re.compile(
    r"(-[rcf]|--requirement|--constraint|--find-links)[\s=]*[\"']?(.+?)[\"']?"
)


def requirement_lines(
    text: str, folder: Path, locate: Locate = Path, within: tuple[Path, ...] = ()
) -> Iterator[str]:
    """Raises ValueError. A file is read now, so that an environment is cached by what it lists."""
    option, name = found.groups() if (found := _FILE_OPTION.fullmatch(text)) else ("", text)
    path = (folder / Path(name).expanduser()).absolute() if "://" not in name else None
    if re.match(r"-e|--editable", text):
        raise ValueError(f"{text!r} is not a package. Build its wheel, and list that.")
    if option in ("-f", "--find-links"):
        yield f"--find-links={locate(path).as_uri() if path else name}"
    elif option or re.fullmatch(r"[^:@<>=]+\.(txt|in)", text):
        if path is None:
            raise ValueError(f"{text!r} is a URL. Keep a copy of that file in the repository.")
        if option not in ("-c", "--constraint"):
            yield from _read(path, locate, within)
            return
        # The installer reads it, and must find the files that it names beside it.
        with suppress(ValueError):
            list(_read(path, locate, within))
        yield CONSTRAINT + locate(path).as_uri()
    elif path and (text.startswith(("./", "../", "/", "~")) or text.endswith(".whl")):
        yield locate(path).as_uri()
    else:
        yield text


def parsed(line: str) -> Requirement | None:
    """None for an option, a path or a URL."""
    try:
        return Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        return None


def package_of(line: str) -> str:
    """Of a wheel's path or URL too."""
    wanted = parsed(line)
    return canonicalize_name(wanted.name if wanted else line.rpartition("/")[2].partition("-")[0])


def _read(named: Path, locate: Locate, within: tuple[Path, ...]) -> Iterator[str]:
    file = locate(named)
    if file.resolve() in within:
        raise ValueError(f"{file} includes itself")
    try:
        if not file.is_file() or file.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"{file} is no file of requirements: it is missing, or over 2 MiB")
        content = file.read_bytes()
        # PowerShell writes `pip freeze` as UTF-16, which pip reads.
        text = content.decode(json.detect_encoding(content))
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"{file} cannot be read: {error}") from None
    lines = (re.sub(r"(^|\s)#.*", "", line).rstrip() for line in text.splitlines())
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        if line := " ".join(line.split()):
            yield from requirement_lines(line, named.parent, locate, (*within, file.resolve()))
