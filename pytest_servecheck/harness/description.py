"""What a report keeps of a server's packages and settings, for a gate to say what changed."""

from __future__ import annotations

import hashlib
import re
import shlex

from packaging.utils import canonicalize_name

from pytest_servecheck.core.masking import mask
from pytest_servecheck.core.settings import TargetSettings, expand_variables

_PACKAGES = re.compile(r"servecheck packages: (.*)")
_PIN = re.compile(r"([\w.-]+)==(\S+)")
_LISTS = ("arguments", "preload", "entrypoint", "gpus")
_VALUES = ("memory", "shm_size", "user")


def packages_in(log: str) -> dict[str, str]:
    """From the lines that a survey's model prints. Of two of one name, Python imports the first."""
    found: dict[str, str] = {}
    for name, version in _PIN.findall(" ".join(_PACKAGES.findall(log))):
        found.setdefault(canonicalize_name(name), version)
    return dict(sorted(found.items()))


def server_settings(settings: TargetSettings) -> dict[str, str]:
    """Those that the user set. A variable may hold a secret, so only a short hash of it is kept."""
    found = {key: shlex.join(map(mask, getattr(settings, key) or ())) for key in _LISTS}
    for key in settings.model_fields_set.intersection(_VALUES):
        found[key.replace("_", "-")] = str(getattr(settings, key))
    found["mounts"] = shlex.join(f"{each.source.name}:{each.target}" for each in settings.mounts)
    for name, value in expand_variables(settings.env, "env").items():
        digest = hashlib.sha256(mask(value).encode(errors="replace"))
        found[f"env.{name}"] = digest.hexdigest()[:6]
    return {key: text for key, text in sorted(found.items()) if text}
