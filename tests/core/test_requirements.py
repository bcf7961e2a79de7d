"""`requirements` takes files, as pip does."""

import pytest

from pytest_servecheck.core.errors import BadInput
from pytest_servecheck.core.settings import validate_settings
from pytest_servecheck.diagnosis.setup import setup_of
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.servers.triton.frameworks import requirements_for
from tests.running import write_files

LISTED = """\
# Pinned.
a==1  # why
-r more/base.txt

b @ https://example.com/b.zip#sha256=0a
c==3 \\
    --hash=sha256:0a
--extra-index-url https://example.com/simple
"""


def requirements(folder, *entries):
    return list(validate_settings({"requirements": list(entries)}, folder, "here").requirements)


@pytest.mark.parametrize("entry", ["-r r.txt", "-rr.txt", "--requirement=r.txt", "r.txt"])
@pytest.mark.parametrize(
    "content", [LISTED, "\ufeff" + LISTED.replace("\n", "\r\n"), LISTED.encode("utf-16")]
)
def test_a_file_gives_its_lines_and_those_of_its_own_files(tmp_path, entry, content):
    write_files(tmp_path, {"r.txt": content, "more/base.txt": "./d-1.whl\n-c pins.txt"})

    assert requirements(tmp_path, entry, "e") == [
        "a==1",
        (tmp_path / "more/d-1.whl").as_uri(),
        f"--constraint={(tmp_path / 'more/pins.txt').as_uri()}",
        "b @ https://example.com/b.zip#sha256=0a",
        "c==3 --hash=sha256:0a",
        "--extra-index-url https://example.com/simple",
        "e",
    ]


@pytest.mark.parametrize(
    ("content", "says"),
    [("-r r.txt", "includes itself"), ("-r gone.txt", "gone.txt"), ("-e .", "Build its wheel")],
)
def test_a_file_that_cannot_be_installed_is_refused(tmp_path, content, says):
    write_files(tmp_path, {"r.txt": content})

    with pytest.raises(BadInput, match=says):
        requirements(tmp_path, "-r r.txt")


@pytest.mark.parametrize(
    ("line", "keeps_numpy_1"),
    [
        *((each, True) for each in ("numpy", "NumPy>=1.20", "numpy==1.23.5", "numpy~=1.22.0")),
        *((each, False) for each in ("numpy>=2", "numpy==2.1.0 --hash=sha256:0a")),
    ],
)
def test_a_local_triton_keeps_numpy_1_unless_that_is_ruled_out(line, keeps_numpy_1):
    assert ("numpy<2" in requirements_for([], [line], "3.11")) == keeps_numpy_1


def test_a_pin_with_a_hash_is_known_before_the_server_starts(tmp_path):
    write_files(tmp_path, {"r.txt": "scikit_learn==1.2.2 \\\n  --hash=sha256:0a"})
    given = {"target": "mlserver+local:1.7.1", "requirements": "r.txt"}

    assert setup_of(make_plan(given, tmp_path).targets[0]).stack["scikit-learn"] == "1.2.2"
