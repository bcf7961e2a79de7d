"""Rebuild the zoo's files that have a `build.py`: `tox -e zoo`, or with a folder to
write into, `python -m pytest_servecheck.model_zoo.rebuild FOLDER`."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path

_ZOO = Path(__file__).parent


def rebuild(into: Path) -> None:
    for name in sorted(script.parent.name for script in _ZOO.glob("*/build.py")):
        (into / name).mkdir(parents=True, exist_ok=True)
        import_module(f"{__package__}.{name}.build").build(into / name)
        print(f"wrote {into / name}")


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]) if sys.argv[1:] else _ZOO)
