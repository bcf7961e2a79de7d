import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.report.folder import copy_logs, prepare_folder
from tests.report.building import plain_report, store
from tests.running import write_files


def test_an_earlier_report_cannot_pass_for_this_runs(tmp_path):
    write_files(tmp_path, {"report.json": "earlier", "notes.txt": ""})

    prepare_folder(tmp_path)

    assert {path.name for path in tmp_path.iterdir()} == {"report.previous.json", "notes.txt"}
    assert (tmp_path / "report.previous.json").read_text() == "earlier"


def test_a_file_in_the_folders_place_is_refused_before_the_run(tmp_path):
    write_files(tmp_path, {"report": ""})

    with pytest.raises(BadInput, match=r"cannot be written to .* Name a writable folder"):
        prepare_folder(tmp_path / "report")


def test_logs_are_copied_without_secrets_whatever_their_bytes(tmp_path):
    write_files(tmp_path, {"server.log": b"key=hunter2 \xff\n"})

    copy_logs([tmp_path / "server.log"], tmp_path, {"hunter2"})

    assert (tmp_path / "logs/server.log").read_text(encoding="utf-8") == "key=*** \ufffd\n"


def test_an_earlier_runs_pages_and_logs_go_and_the_users_own_logs_stay(tmp_path):
    write_files(tmp_path, {"server.log": "", "out/logs/training.log": ""})
    folder = store(tmp_path / "out", plain_report())
    copy_logs([tmp_path / "server.log"], folder, ())

    prepare_folder(folder)

    left = {each.name for each in folder.rglob("*") if each.is_file()}
    assert left == {"report.previous.json", "training.log"}
