"""A pytest plugin, `-p loaded_models`: write a repository for each model that a run loads."""

import threading
from pathlib import Path

from pytest_servecheck.core.files import read_all
from pytest_servecheck.harness.server import Server
from pytest_servecheck.servers.triton.layout import layout

_load = Server.load
_writing = threading.Lock()


def _write(model, repository):
    for name, content in read_all(layout(model, gpu=False)).items():
        file = repository / model.name / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    for other in model.depends_on:
        _write(other, repository)


def _load_and_write(server, model, *more):
    loaded = _load(server, model, *more)
    with _writing:
        if not (repository := Path("repositories", model.name)).exists():
            _write(model, repository)
    return loaded


Server.load = _load_and_write
