"""Real uv, against an index on loopback."""

import hashlib
import subprocess
from pathlib import Path

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.settings import validate_settings
from pytest_servecheck.environments.cache import cache_root
from pytest_servecheck.environments.installer import python_environment, unpack_wheel
from tests.environments.package_index import PackageIndex, write_wheel
from tests.running import write_files

pytestmark = pytest.mark.usefixtures("bare_machine")
PLATFORM = "x86_64-manylinux_2_35"


def tiny_in(environment):
    command = [environment / "bin/python", "-I", "-c", "import tiny; print(tiny.SAYS)"]
    return subprocess.check_output(command, text=True).strip()


def refusal(python, *requirements):
    with pytest.raises(SetupError) as raised:
        python_environment(python, requirements, print)
    assert not any(path.is_dir() for path in (cache_root() / "entries").glob("*"))
    return raised.value


def test_an_environment_is_built_once_and_then_needs_no_index(python, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    said = []
    first = python_environment(python, ["tiny<2"], said.append)
    index.requests.clear()

    second = python_environment(python, ["tiny<2"], said.append)

    assert (second, tiny_in(second)) == (first, "1.0")
    assert said == [f"installing tiny<2 for Python {python.version} (once)"]
    assert index.requests == []
    assert tiny_in(python_environment(python, ["tiny"], print)) == "2.0"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("../home/.config/pip/pip.conf", "\ufeff[global]\r\nindex_url = URL\r\n"),
        ("../home/.pip/pip.conf", "[install]\nindex-url = URL"),
        ("../home/.config/uv/uv.toml", 'index-url = "URL"'),
        ("uv.toml", '[pip]\nindex-url = "URL"'),
        ("../pyproject.toml", '[[tool.uv.index]]\nname = "ours"\nurl = "URL"\ndefault = true'),
        ("uv.toml", 'no-index = true\nfind-links = ["../index/simple/tiny"]'),
    ],
)
def test_the_users_index_settings_are_used(python, index, monkeypatch, file, text):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    # Nothing of this machine's own pip settings may take part.
    monkeypatch.setattr("pytest_servecheck.environments.index._SYSTEM_FILE", Path("absent"))
    write_files(Path.cwd(), {file: text.replace("URL", index.url)})

    assert tiny_in(python_environment(python, ["tiny"], print)) == "2.0"


def test_a_folder_of_wheels_serves_offline(python, monkeypatch):
    write_wheel(Path("wheels"), "tiny", "3.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "absent wheels")

    assert tiny_in(python_environment(python, ["tiny"], print)) == "3.0"


def test_an_extra_index_does_not_hide_the_main_one(python, index, tmp_path, monkeypatch):
    with PackageIndex(tmp_path / "extra") as extra:
        extra.add("tiny", "0.1")
        monkeypatch.setenv("PIP_INDEX_URL", index.url)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra.url)

        assert tiny_in(python_environment(python, ["tiny>=1"], print)) == "2.0"


def test_the_projects_own_pins_do_not_reach_the_server(python, index, monkeypatch):
    settings = f"""
        [project]
        name = "theirs"
        version = "1"
        [tool.uv]
        index-url = "{index.url}"
        required-version = "<0.1"
        override-dependencies = ["tiny>=2"]
        pip = {{ target = "vendored" }}
    """
    write_files(Path.cwd(), {"pyproject.toml": settings, "pins.txt": "tiny==2.0"})
    for name in ("UV_OVERRIDE", "UV_CONSTRAINT"):
        monkeypatch.setenv(name, "pins.txt")
    for name in ("UV_SYSTEM_PYTHON", "UV_REQUIRE_HASHES"):
        monkeypatch.setenv(name, "1")

    assert tiny_in(python_environment(python, ["tiny<2"], print)) == "1.0"


def test_a_wheel_beside_the_settings_is_installed_anew_when_it_changes(python, tmp_path):
    home = tmp_path / "modèles et co"
    table = {"requirements": "dist/tiny-1.0-py3-none-any.whl"}
    requirements = validate_settings(table, home, "test").requirements
    assert "cannot be read" in refusal(python, *requirements).cause

    for content in ("first", "second"):
        write_wheel(home / "dist", "tiny", "1.0", content)

        assert tiny_in(python_environment(python, requirements, print)) == content


def test_an_index_that_is_down_is_named_and_its_password_is_not(python, dead_index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", dead_index.replace("//", "//user:hunter2@"))

    error = refusal(python, "tiny")

    assert error.cause == "Installing tiny failed: no package index could be reached."
    assert "PIP_FIND_LINKS" in error.fix
    assert "hunter2" not in error.evidence


def test_credentials_are_passed_on_and_wrong_ones_are_named(python, index, monkeypatch):
    index.credentials = "user:right"
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//user:wrong@"))
    assert "turned the request away" in refusal(python, "tiny").cause

    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//user:right@"))
    assert tiny_in(python_environment(python, ["tiny"], print)) == "2.0"


@pytest.mark.parametrize("requirement", ["tiny>5", "networkx"])
def test_a_package_that_the_index_lacks_is_no_network_fault(
    python, index, monkeypatch, requirement
):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)

    assert "has no versions that fit" in refusal(python, requirement).cause


@pytest.mark.parametrize("variable", ["UV_OFFLINE", "PIP_NO_INDEX"])
def test_an_index_that_is_switched_off_is_named(python, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")

    assert "no package index could be reached" in refusal(python, "tiny").cause


def test_a_wheel_is_unpacked_only_with_its_hash(index, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("UV_NO_VERIFY_HASHES", "1")
    digest = hashlib.sha256(index.add("tiny", "3.0").read_bytes()).hexdigest()

    unpack_wheel("tiny==3.0", digest, PLATFORM, tmp_path / "right")
    with pytest.raises(SetupError, match="not the one that its maker published"):
        unpack_wheel("tiny==3.0", digest[::-1], PLATFORM, tmp_path / "wrong")

    assert (tmp_path / "right/tiny.py").exists()
    assert not (tmp_path / "wrong/tiny.py").exists()
