import os

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.environments.index import uv_index_settings
from tests.running import write_files

NO_FILES = {"PIP_CONFIG_FILE": os.devnull}


def test_a_variable_beats_a_file_and_install_beats_global(tmp_path):
    text = "[install]\ncert = install.pem\n[global]\ncert = global.pem\nindex-url = file:///a"
    write_files(tmp_path, {"pip.conf": text})
    env = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_INDEX_URL": "file:///b%20c"}

    _, variables = uv_index_settings(env)

    assert variables["UV_DEFAULT_INDEX"] == "file:///b%20c"
    assert variables["SSL_CERT_FILE"] == "install.pem"


def test_what_is_set_for_uv_wins():
    env = {**NO_FILES, "PIP_INDEX_URL": "file:///pip", "UV_INDEX_URL": "file:///uv"}

    assert uv_index_settings(env) == ([], {})


def test_a_keyring_mode_that_uv_lacks_is_left_out():
    assert uv_index_settings({**NO_FILES, "PIP_KEYRING_PROVIDER": "import"}) == ([], {})


def test_a_broken_file_is_named(tmp_path):
    write_files(tmp_path, {"pip.conf": "index-url = file:///a"})

    with pytest.raises(SetupError, match=r"pip\.conf cannot be read"):
        uv_index_settings({"PIP_CONFIG_FILE": str(tmp_path / "pip.conf")})
