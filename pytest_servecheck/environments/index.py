"""The user's package index settings, in uv's terms. uv itself reads none of pip's."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from pytest_servecheck.core.errors import SetupError

_SYSTEM_FILE = Path("/etc/pip.conf")
# pip's option, and the variables that mean the same to uv. The first is the one to set.
_UV_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("ALL_PROXY", "HTTPS_PROXY", "https_proxy"),
    "keyring-provider": ("UV_KEYRING_PROVIDER",),
}


def uv_index_settings(env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Arguments and variables for `uv pip install`. What is set for uv itself wins."""
    pip = _pip_settings(env)
    if pip.get("keyring-provider") != "subprocess":
        pip.pop("keyring-provider", None)
    # Addresses may hold a password, so they stay off the command line.
    variables = {
        names[0]: " ".join(pip[option].splitlines()).strip()
        for option, names in _UV_VARIABLES.items()
        if pip.get(option) and not any(env.get(name) for name in names)
    }
    if "UV_EXTRA_INDEX_URL" in variables:
        # pip looks in every index, and uv by default only in the first that has the name.
        variables["UV_INDEX_STRATEGY"] = env.get("UV_INDEX_STRATEGY", "unsafe-best-match")
    # pip ignores a folder that is not there, and uv stops at it.
    links = [
        link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()
    ]
    if links and not env.get("UV_FIND_LINKS"):
        variables["UV_FIND_LINKS"] = ",".join(links)
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] if no_index else [], variables


def _pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files(env):
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError):
            raise SetupError(
                f"pip's settings in {file} cannot be read.", "Mend that file."
            ) from None
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    pairs = [pair for section in sections for pair in section.items()]
    pairs += [(name[4:], value) for name, value in env.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in pairs}


def _pip_files(env: Mapping[str, str]) -> list[Path]:
    """In pip's order on Linux: a later file wins."""
    chosen = env.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    home = Path(env.get("HOME", "/"))
    system = [
        Path(each, "pip/pip.conf") for each in env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")
    ]
    user = [
        home / ".pip/pip.conf",
        Path(env.get("XDG_CONFIG_HOME", home / ".config"), "pip/pip.conf"),
    ]
    if chosen and Path(chosen).exists():
        user = []
    site = Path(sys.prefix, "pip.conf")
    return [*system, _SYSTEM_FILE, *user, site, *([Path(chosen)] if chosen else [])]
