"""A model loads as its config and its folders say: versions, file names, warm-up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pytest_servecheck.conformance.loading_support import CONFIGURATION, assert_refused, with_config
from pytest_servecheck.conformance.support import TRITON_DOCS, assert_answers, cases, expect, rule
from pytest_servecheck.core.compare import assert_tensors_equal
from pytest_servecheck.core.launch import StartOptions
from pytest_servecheck.core.model import Model
from pytest_servecheck.core.waiting import in_background, wait_until
from pytest_servecheck.harness.server import Server
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.model_zoo.dense import DENSE
from pytest_servecheck.model_zoo.self_described import SELF_DESCRIBED
from pytest_servecheck.model_zoo.versioned import VERSIONED, answer_of_version
from pytest_servecheck.model_zoo.warmed import WARMED
from pytest_servecheck.protocols.messages import Request

_LAYOUT = f"{TRITON_DOCS}/user_guide/model_repository.md"
_VERSIONS = (1, 2, 10)
# Each policy, with the versions that it serves. `protocol.named-version` has the policy "all".
_POLICIES = {
    "default": ("", [10]),
    "latest-two": ("version_policy { latest { num_versions: 2 } }", [2, 10]),
    "specific": ("version_policy { specific { versions: [1] } }", [1]),
}
_NO_VERSIONS = {"not-numbers": ("v30", "030", "backup"), "number-first": ("30_old",)}
# As an editor on Windows saves it.
_CRLF_CONFIG = """\
# Modèle d'essai
backend: "python"
max_batch_size: 8
input [{ name: "a" data_type: TYPE_INT32 dims: [4] },
\t{ name: "b" data_type: TYPE_INT32 dims: [4] }]
output [{ name: "sum" data_type: TYPE_INT32 dims: [4] },
\t{ name: "difference" data_type: TYPE_INT32 dims: [4] }]
""".replace("\n", "\r\n").encode()
_COMPLETED = {"python": SELF_DESCRIBED, "onnx": DENSE["onnx"], "tensorflow": DENSE["tensorflow"]}


@rule(
    "loading.version-policy",
    source=f"{CONFIGURATION}#version-policy",
    needs=("versions",),
    risk="load",
)
@cases("policy", _POLICIES)
def test_version_policy(server: Server, policy: tuple[str, list[int]]) -> None:
    """Just the versions that the policy selects answer, each with its own values."""
    text, selected = policy
    name = f"serves_{'_'.join(map(str, selected))}"
    model = replace(
        VERSIONED,
        name=name,
        versions=_VERSIONS,
        native_config={"triton": text},
        reference=lambda inputs: answer_of_version(selected[-1], inputs),
    )

    server.load(model)

    replies = {
        number: server.client().send(Request.of(model, model.sample, version=number))
        for number in _VERSIONS
    }
    served = [number for number, reply in replies.items() if reply.status.ok]
    expect(served == selected, "wrong versions", f"Versions {served} answer; expected {selected}.")
    for number in selected:
        assert_tensors_equal(replies[number], answer_of_version(number, model.sample))
    assert_answers(server.client(), model)


@rule("loading.version-folders", source=f"{_LAYOUT}#model-versions", needs=("versions",))
@cases("folders", _NO_VERSIONS)
def test_other_folders_are_no_versions(own_server: Server, folders: tuple[str, ...]) -> None:
    """A folder whose name is not a number, or starts with 0, is not taken for a version."""
    strays = {f"{folder}/model.py": VERSIONED.files["model.py"] for folder in folders}
    model = replace(VERSIONED, versions=(10,), native_config={}, overrides=strays)

    def other_versions() -> set[str]:
        listed = {entry.version for entry in own_server.index() if entry.name == model.name}
        return listed - {"", "10"}

    # The load of a version that has no folder may never end, so the index is watched meanwhile.
    load = in_background(lambda: own_server.try_load(model))
    wait_until(lambda: load.done() or other_versions(), own_server.target.settings.load_timeout)

    taken = sorted(other_versions())
    expect(not taken, "wrong versions", f"Of the folders {folders}, the server made {taken}.")
    load.result().require_ok()
    assert_answers(own_server.client(), model)


@rule("loading.model-file-name", source=f"{_LAYOUT}#model-files", risk="load")
def test_config_names_the_model_file(server: Server) -> None:
    """The file that the config names is loaded, though one with the default name lies beside it."""
    files = {"chosen.py": ADD_SUB.files["model.py"], "model.py": VERSIONED.files["model.py"]}
    config = {"triton": 'default_model_filename: "chosen.py"'}

    model = server.load(replace(ADD_SUB, name="file_named", files=files, native_config=config))

    assert_answers(server.client(), model)


@rule(
    "loading.config-line-ends",
    source="protobuf.dev/reference/protobuf/textformat-spec/#whitespace",
)
def test_config_from_windows(own_server: Server) -> None:
    """A config with CRLF line ends, tabs and an accent in a comment loads as a plain one does."""
    model = own_server.load(with_config(ADD_SUB, "from_windows", _CRLF_CONFIG))

    assert_answers(own_server.client(), model)


@rule(
    "loading.auto-complete",
    source=f"{CONFIGURATION}#auto-generated-model-configuration",
    needs=("auto-complete",),
)
@cases("model", _COMPLETED)
def test_model_without_a_config(
    server: Server, start_server: Callable[[StartOptions], Server], model: Model
) -> None:
    """A model with no config gets one with its own tensors, and answers."""
    server.require_runtime(model.runtime)
    completing = start_server(StartOptions(release_defaults=True))

    bare = completing.load(with_config(model, "bare", None))

    described = completing.client().model_metadata(bare)
    described.status.require_ok()
    for side, specs in (("inputs", model.inputs), ("outputs", model.outputs)):
        found = [(each["name"], each["datatype"], each["shape"]) for each in described.body[side]]
        wanted = [(spec.name, spec.datatype, [-1, *spec.shape]) for spec in specs]
        expect(found == wanted, "wrong tensors", f"The {side} are {found}; expected {wanted}.")
    assert_answers(completing.client(), bare)


@rule("loading.warm-up", source=f"{CONFIGURATION}#model-warmup")
def test_warm_up_comes_first(own_server: Server) -> None:
    """Each warm-up sample has run, with the data that the config names, before any request."""
    assert_answers(own_server.client(), own_server.load(WARMED))


@rule("loading.failed-warm-up", source=f"{CONFIGURATION}#model-warmup")
def test_failed_warm_up_refuses_the_model(own_server: Server) -> None:
    """A model that fails on a warm-up sample is refused, and is not READY."""
    samples = {**WARMED.overrides, "warmup/second": np.array([-1, -1], "<i4").tobytes()}
    model = replace(WARMED, name="fails_warm_up", overrides=samples)

    assert_refused(own_server, model, own_server.try_load(model))
