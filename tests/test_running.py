"""The runs that tests start share nothing with one another."""

import json

from tests.running import run_pytest, write_files


def test_each_project_remembers_its_own_failures_under_tox(tmp_path, monkeypatch):
    monkeypatch.setenv("TOX_ENV_DIR", str(tmp_path / "tox"))
    names = ("test_one.py", "test_other.py")
    for name in names:
        project = write_files(tmp_path / name[:-3], {name: "def test_it():\n    assert False\n"})
        assert run_pytest(project).exit_code == 1

    for name in names:
        remembered = tmp_path / name[:-3] / ".pytest_cache/v/cache/lastfailed"
        assert list(json.loads(remembered.read_bytes())) == [f"{name}::test_it"]
