import sys

import pytest

from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.environments.interpreters import find_interpreter

search = find_interpreter.__wrapped__
# No Python has this version, so pytest's own never fits.
WANTED = ("3.99",)


@pytest.fixture(autouse=True)
def no_pythons(tmp_path, monkeypatch):
    for name in ("PATH", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))


def install(folder, *, shared=True, version="3.99"):
    """A program that describes itself as a Python would."""
    folder.mkdir(parents=True)
    program = folder / "python3.99"
    program.write_text(f"#!/bin/sh\nprintf '%s\\n' {version} '{program}' '{folder}'")
    program.chmod(0o755)
    if shared:
        (folder / f"libpython{version}.so.1.0").touch()
    return program


@pytest.mark.parametrize(
    "place", ["PATH", "PYENV_ROOT/versions/3.99.1/bin", "UV_PYTHON_INSTALL_DIR/cpython-3.99/bin"]
)
def test_another_python_is_found_when_pytests_does_not_fit(tmp_path, place):
    program = install(tmp_path / place)

    assert search(WANTED).executable == program


def test_a_static_python_and_a_broken_shim_are_passed_over(tmp_path):
    install(tmp_path / "PATH").write_text("#!/bin/sh\nexit 127")
    install(tmp_path / "UV_PYTHON_INSTALL_DIR/static/bin", shared=False)
    program = install(tmp_path / "PYENV_ROOT/versions/3.99.1/bin")

    assert search(WANTED).executable == program


def test_with_none_the_message_says_what_to_install():
    with pytest.raises(SetupError) as raised:
        search(WANTED)

    assert "Python 3.99 with a shared libpython, and none is installed" in raised.value.cause
    assert "uv python install 3.99" in raised.value.fix


def test_a_chosen_python_is_used_or_refused_and_never_replaced(tmp_path):
    install(tmp_path / "PATH")
    chosen = install(tmp_path / "my python")

    assert search(WANTED, str(chosen)).executable == chosen
    with pytest.raises(SetupError, match="is not one"):
        search(WANTED, sys.executable)
