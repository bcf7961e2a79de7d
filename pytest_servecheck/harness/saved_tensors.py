"""Tensors in a JSON file, exact to the bit, so that a generated input can be replayed."""

from __future__ import annotations

import base64
import json
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.files import write_atomically
from pytest_servecheck.core.tensors import Tensors, datatype_of, from_raw, to_raw

_SCHEMA = 1


def save_tensors(tensors: Tensors, file: Path) -> None:
    entries = {
        name: {
            "datatype": datatype_of(array),
            "shape": array.shape,
            "base64": base64.b64encode(to_raw(array)).decode(),
        }
        for name, array in tensors.items()
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps({"schema": _SCHEMA, "tensors": entries}, indent=1))


def load_tensors(file: Path) -> Tensors:
    try:
        document = json.loads(file.read_bytes())
        if document["schema"] != _SCHEMA:
            raise BadInput(f"{file} is from a newer servecheck.", "Upgrade pytest-servecheck.")
        return {
            name: from_raw(base64.b64decode(entry["base64"]), entry["datatype"], entry["shape"])
            for name, entry in document["tensors"].items()
        }
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}.") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        fix = "Name the file from a failure's Repeat line."
        raise BadInput(f"{file} is not a saved input, or is cut off.", fix) from None
