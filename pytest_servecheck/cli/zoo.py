"""`servecheck zoo`."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.text import printable


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "write the zoo's two text models, for a server that you start yourself"
    parser = commands.add_parser("zoo", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("folder", metavar="DIR", type=Path, help="a folder that is new or empty")
    parser.add_argument(
        "--server", metavar="NAME", help="write them for this server, not as Hugging Face folders"
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from pytest_servecheck.core.files import read_all
    from pytest_servecheck.core.outcome import Unsupported
    from pytest_servecheck.model_zoo.counting_bert import EMBEDDER
    from pytest_servecheck.model_zoo.scripted_llama import GENERATOR
    from pytest_servecheck.servers.base import server_kind

    folder: Path = options.folder
    try:
        if folder.exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} is not empty.", "Name a new folder.")
        for model in (GENERATOR, EMBEDDER):
            files = (
                server_kind(options.server).text_layout(model) if options.server else model.folder()
            )
            for name, content in read_all(files).items():
                (folder / model.name / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / model.name / name).write_bytes(content)
            print(printable(f"Wrote {folder / model.name}. Serve it as {model.name}."))
    except OSError as error:
        raise BadInput(f"{folder} cannot be written: {error.strerror}.") from None
    except Unsupported as error:
        raise BadInput(str(error), "Leave --server out, for Hugging Face folders.") from None
    return 0
