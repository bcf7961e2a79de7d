"""Ask an environment's own Python which modules it lacks."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

_TIMEOUT_S = 60
# An import may make other modules available, as that of setuptools or Ray does. So before one is
# called absent, those that come before it are imported.
_PROBE = """
import importlib, importlib.util, json, os, sys

def absent(names):
    tops = dict.fromkeys(name.partition(".")[0] for name in names)
    return [top for top in tops if top not in sys.modules and not importlib.util.find_spec(top)]

steps, others = json.load(sys.stdin)
imported = [name for name, _ in steps]
last = max([0] + [n for n, (name, optional) in enumerate(steps) if not optional and absent([name])])
for name in imported[:last]:
    try:
        importlib.import_module(name)
    except BaseException:
        pass
print("\\n" + json.dumps(absent(imported + others)), flush=True)
os._exit(0)
"""
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "CUDA_VISIBLE_DEVICES": ""}


def absent_modules(
    python: Path, imported: Sequence[tuple[str, bool]], others: Collection[str]
) -> set[str]:
    """The top-level names of both that it cannot find. Empty if it gives no answer.

    `imported` has the modules in their order, each with whether it is optional.
    """
    with tempfile.TemporaryDirectory(prefix="servecheck-imports-") as scratch:
        try:
            done = subprocess.run(
                [python, "-I", "-c", _PROBE],
                input=json.dumps([imported, list(others)]).encode(),
                cwd=scratch,
                env={**os.environ, **_QUIET},
                capture_output=True,
                timeout=_TIMEOUT_S,
                check=True,
            )
            return set(json.loads(done.stdout.splitlines()[-1]))
        except (OSError, subprocess.SubprocessError, ValueError, IndexError):
            return set()
