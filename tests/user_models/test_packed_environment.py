"""Triton unpacks a model's environment, often gigabytes, into /tmp, whatever TMPDIR says."""

import uuid
from pathlib import Path

import pytest

from tests.diagnosis.triton_cases import PACKED, archive
from tests.user_models.writing import check_models, model, outcomes_of, write_project


@pytest.mark.parametrize(("then", "outcome"), [("", "passed"), ("import absent", "failed")])
def test_the_unpacked_copy_does_not_outlive_the_run(tmp_path, then, outcome):
    mark, note = uuid.uuid4().hex, tmp_path / "seen"
    found = f"glob.glob('/tmp/python_env_*/*/{mark}')"
    look = f"import glob\nprint(*{found}, file=open({str(note)!r}, 'a'), flush=True)"
    files = model(at_load=f"{look}\n{then}", more=PACKED)
    files["env.tar.gz"] = archive("bin/activate", mark)

    run = check_models(write_project(tmp_path, {"packed": files}))

    assert outcomes_of(run, "packed")["loads"] == outcome, run
    copies = note.read_text().split()
    assert copies
    assert [each for each in copies if Path(each).exists()] == []
