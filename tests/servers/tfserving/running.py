"""Run the suite and a small repository of models against TensorFlow Serving, or its tape."""

import json
import os
import sys
from pathlib import Path

import pytest

from pytest_servecheck.core.files import read_all
from pytest_servecheck.model_zoo.bilstm import BILSTM
from pytest_servecheck.model_zoo.two_signatures import TWO_SIGNATURES
from pytest_servecheck.servers.tfserving.layout import layout
from tests.running import PROJECT, run_servecheck, write_files

PROGRAM = os.environ.get("SERVECHECK_TFSERVING_BIN")
IMAGE = os.environ.get("SERVECHECK_TFSERVING_IMAGE")
SPEC = f"tfserving+local:{Path(PROGRAM).absolute()}" if PROGRAM else f"tfserving+image:{IMAGE}"

needs_a_server = pytest.mark.skipif(
    not (PROGRAM or IMAGE), reason="needs SERVECHECK_TFSERVING_BIN or SERVECHECK_TFSERVING_IMAGE"
)

TEXT_CLASSIFIER = BILSTM["tensorflow"]
# Hypothesis draws other inputs in each of its versions, and the last measures the process.
_REPLAYABLE = "not (test_drawn_tensors_survive or test_edge_inputs or the_saved_inputs)"
_SETTINGS = '[tool.servecheck.models.bilstm]\nsamples = ["tokens.json"]\n'


def write_models(repository, **models):
    for name, model in models.items():
        write_files(repository / name, read_all(layout(model, gpu=False)))
    return repository


def run_on_tape(folder, mode, *arguments, program=sys.executable):
    """In a replay the program is never started."""
    write_models(folder / "models", bilstm=TEXT_CLASSIFIER, two_signatures=TWO_SIGNATURES)
    tokens = json.dumps({"tokens": TEXT_CLASSIFIER.sample["tokens"].tolist()})
    write_files(folder, {"pyproject.toml": _SETTINGS, "tokens.json": tokens})
    return run_servecheck(
        folder,
        *("-p", "tests.servers.tfserving.tape", f"--tape={mode}", "-k", _REPLAYABLE, "-q"),
        *(f"--servecheck-target=tfserving+local:{program}", "--servecheck-gpu=off"),
        *("--servecheck-models=models", "--servecheck-lanes=0", *arguments),
        env={"PYTHONPATH": PROJECT},
        timeout_s=1800,
    )


def corrected_body(finding):
    return json.loads(finding.fix.partition("Send:\n")[2])
