"""`inspect` on the two layouts. `test_live.py` holds its errors against the real servers."""

import bz2
import gzip
import lzma
import pickle
import random
import zlib

import pytest

from pytest_servecheck.artifacts import estimators
from pytest_servecheck.artifacts.errors import Damaged, ReadError
from pytest_servecheck.artifacts.estimators import Estimator, read_estimator
from pytest_servecheck.artifacts.tables import read_table
from pytest_servecheck.cli import main
from pytest_servecheck.diagnosis.inspection import inspect_path
from pytest_servecheck.diagnosis.setup import read_target
from pytest_servecheck.diagnosis.subject import Setup
from tests.running import write_files
from tests.servers.packaged.repositories import (
    KSERVE,
    MLSERVER,
    MLSERVER_RUNTIME,
    OLD_TREE,
    PICKLE,
    SOUND_FOR_KSERVE,
    SOUND_FOR_MLSERVER,
    settings,
    sklearn_model,
)

PACKERS = [bytes, zlib.compress, gzip.compress, bz2.compress, lzma.compress]
FILE = "m/model-settings.json"


def found(folder, files, target=None):
    return inspect_path(write_files(folder, files), read_target(target, folder))


def test_sound_repositories_have_no_findings(tmp_path):
    crlf = {**sklearn_model("crlf"), "crlf/model-settings.json": f"\r\n{settings()}\r\n"}

    assert found(tmp_path / "a", {**SOUND_FOR_MLSERVER, **crlf}) == []
    assert found(tmp_path / "b", SOUND_FOR_KSERVE, KSERVE) == []


@pytest.mark.parametrize(
    ("files", "severity", "says"),
    [
        ({FILE: '{"name": "m",}'}, "error", "is not valid JSON"),
        ({FILE: settings().encode("utf-16")}, "error", "byte-order mark"),
        ({FILE: "[]"}, "error", "is no JSON object"),
        ({FILE: "[" * 100_000}, "warning", "nests too deeply"),
        ({FILE: " " * 2**21}, "warning", "over the limit"),
        ({FILE: "{}"}, "error", "names no implementation"),
        ({FILE: settings("models/Model.py")}, "error", "is no MODULE.CLASS"),
        ({FILE: settings("modles.Model")}, "warning", "modles is not among"),
        ({FILE: settings("a.Model"), "m/a.py": "def ("}, "error", "is not valid Python"),
        (sklearn_model("m", uri="./model.joblib"), "warning", 'Move it into "parameters"'),
        (sklearn_model("m", max_batchsize=4), "warning", "Did you mean 'max_batch_size'"),
        (sklearn_model("m", max_batch_size=4), "warning", "Batching is off"),
        (sklearn_model("m", max_batch_time="1s"), "error", "must be a number"),
        (sklearn_model("m", inputs=[{"name": "x"}]), "error", "needs a name, a datatype"),
        (
            sklearn_model("m", inputs=[{"name": "x", "datatype": "float32", "shape": [1]}]),
            "error",
            "'float32' is none of",
        ),
        ({**sklearn_model("m"), "settings.json": '{"htp_port": 1}'}, "warning", "'http_port'"),
        ({**sklearn_model("m"), "settings.json": "{"}, "error", "settings.json is not valid"),
        ({**sklearn_model("m"), "n/model_settings.json": "{}"}, "error", "Rename model_settings"),
        (
            {**sklearn_model("m/1", name="m"), **sklearn_model("m/2", name="m")},
            "error",
            "only one is served",
        ),
        (
            {
                **{f"{each}/model-settings.json": settings("models.Scale") for each in "ab"},
                **{f"{each}/models.py": f"{MLSERVER_RUNTIME}NAME = '{each}'" for each in "ab"},
            },
            "warning",
            "a module called models",
        ),
        (
            {
                **{f"{each}/model-settings.json": settings(f"{each}.Scale") for each in "ab"},
                **{f"{each}/{each}.py": f"import helper\n{MLSERVER_RUNTIME}" for each in "ab"},
                **{f"{each}/helper.py": f"NAME = '{each}'" for each in "ab"},
            },
            "warning",
            "a module called helper",
        ),
        (sklearn_model("m", b"version https://git-lfs.github.com/spec/v1"), "error", "Git LFS"),
    ],
)
def test_a_fault_in_an_mlserver_repository_is_named(tmp_path, files, severity, says):
    (finding,) = found(tmp_path, files)

    assert finding.severity == severity
    assert says in f"{finding.cause} {finding.fix}"


def test_an_implementation_may_come_from_the_environment(tmp_path):
    setup = Setup("mlserver", variables=("MLSERVER_MODEL_IMPLEMENTATION",))

    assert inspect_path(write_files(tmp_path, {FILE: "{}"}), setup) == []


@pytest.mark.parametrize(
    ("requirements", "code", "says"),
    [
        ("[]", 1, "the server has 1.7.0"),
        ('["Scikit_Learn==1.2.2"]', 0, "No findings. Files were read, not run, against scikit"),
        ('["scikit-learn<1.3"]', 0, "packages this target has is not known"),
    ],
)
def test_a_pickle_is_held_against_the_targets_library(
    tmp_path, monkeypatch, capsys, requirements, code, says
):
    project = {"pyproject.toml": f"[tool.servecheck]\nrequirements = {requirements}"}
    monkeypatch.chdir(write_files(tmp_path, {**project, **sklearn_model("m", OLD_TREE)}))

    assert main(["inspect", "m", f"--target={MLSERVER}"]) == code
    assert says in capsys.readouterr().out


@pytest.mark.parametrize("pack", PACKERS)
def test_a_pickle_is_read_however_joblib_packed_it(tmp_path, pack):
    file = tmp_path / "model.joblib"
    file.write_bytes(pack(PICKLE))
    assert read_estimator(file) == Estimator("1.5.1", has_trees=False, from_main="")

    file.write_bytes(pack(PICKLE)[:-9])
    with pytest.raises(Damaged, match="cut off"):
        read_estimator(file)


@pytest.mark.parametrize("protocol", range(2, 6))
def test_each_protocol_is_read(tmp_path, protocol):
    state = {"n_features_in_": 70_000, "_sklearn_version": "1.10.0rc1"}
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(state, protocol))

    assert read_estimator(tmp_path / "m.pkl") == Estimator("1.10.0rc1", False, "")
    assert len(read_table(tmp_path / "m.pkl").columns) == 70_000


def test_only_the_start_of_a_large_pickle_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(estimators, "MAX_BYTES", 2**12)
    (tmp_path / "m.pkl").write_bytes(zlib.compress(PICKLE + bytes(2**20)))

    assert read_estimator(tmp_path / "m.pkl").version == "1.5.1"


def test_a_pickle_is_never_loaded(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return (type(tmp_path).mkdir, (tmp_path / "loaded",))

    found(tmp_path / "models", sklearn_model("m", pickle.dumps(MakesAFolder())), MLSERVER)

    assert not (tmp_path / "loaded").exists()


def test_a_garbled_pickle_is_read_or_refused(tmp_path):
    draw, file, versions = random.Random(0), tmp_path / "m.pkl", set()
    for _ in range(300):
        data = bytearray(draw.choice(PACKERS)(PICKLE))
        data[draw.randrange(len(data))] = draw.randrange(256)
        file.write_bytes(data)
        try:
            versions.add(read_estimator(file).version)
        except ReadError:
            versions.add(None)

    assert {None, "1.5.1"} <= versions
