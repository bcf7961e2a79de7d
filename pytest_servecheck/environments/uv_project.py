"""Of the uv settings of the user's project, take only where packages come from.

The rest is about that project's own environment. An override of NumPy, for one, would put a
version into the server's environment that makes it give wrong answers.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.toml import read_toml

_PLACES = ("index", "index-url", "extra-index-url", "find-links")
_ACCESS = (
    *("allow-insecure-host", "index-strategy", "keyring-provider", "native-tls"),
    *("no-index", "offline", "system-certs", "http-proxy", "https-proxy", "no-proxy"),
)
# The same kind of setting as an override, from the environment.
PROJECT_VARIABLES = ("UV_CONSTRAINT", "UV_EXCLUDE", "UV_OVERRIDE", "UV_REQUIRE_HASHES")


@contextmanager
def stand_in_project(start: Path) -> Iterator[str]:
    """A folder for uv's `--project`. The user's and the system's `uv.toml` still apply."""
    settings, home = _nearest_settings(start)
    kept = _index_settings(settings, home) | {"pip": _index_settings(settings.get("pip", {}), home)}
    with tempfile.TemporaryDirectory(prefix="servecheck-uv-") as folder:
        text = "".join(f"{key} = {_toml(value)}\n" for key, value in kept.items())
        Path(folder, "uv.toml").write_text(text, encoding="utf-8")
        yield folder


def _nearest_settings(start: Path) -> tuple[Mapping[str, Any], Path]:
    for folder in (start, *start.parents):
        for file in filter(Path.is_file, (folder / "uv.toml", folder / "pyproject.toml")):
            try:
                document = read_toml(file)
            except (OSError, ValueError) as error:
                raise SetupError(f"{file} cannot be read: {error}.", "Mend that file.") from None
            settings = document if file.name == "uv.toml" else document.get("tool", {}).get("uv")
            if isinstance(settings, dict):
                return settings, folder
    return {}, start


def _index_settings(settings: Mapping[str, Any], home: Path) -> dict[str, Any]:
    places = {key: _anchored(settings[key], home) for key in _PLACES if key in settings}
    return places | {key: settings[key] for key in _ACCESS if key in settings}


def _anchored(place: Any, home: Path) -> Any:
    """A relative path starts at the file that gives it."""
    if isinstance(place, list):
        return [_anchored(each, home) for each in place]
    if isinstance(place, dict) and "url" in place:
        return {**place, "url": _anchored(place["url"], home)}
    return str(home / place) if isinstance(place, str) and "://" not in place else place


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(value[key])}" for key in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
