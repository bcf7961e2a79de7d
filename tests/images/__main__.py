"""Build the test images: `python -m tests.images [YY.MM ...]`. Needs Docker and mmdebstrap."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_servecheck.servers.triton.releases import find_release
from pytest_servecheck.servers.triton.wheels import WHEELS, install_server
from tests.images import IMAGE, RELEASES

BASE = "servecheck-test/base:bookworm"
PYTHON = "3.11"
# NumPy and no torch, as in NVIDIA's image. python3-venv lets a test install pytest there.
PACKAGES = f"python3,python3-numpy,python3-venv,libstdc++6,libpython{PYTHON}"


def run(*command):
    subprocess.run([str(part) for part in command], check=True, timeout=1200)


def build_base(scratch):
    if subprocess.run(["docker", "image", "inspect", BASE], capture_output=True).returncode == 0:
        return
    archive = scratch / "base.tar"
    run("mmdebstrap", "--variant=essential", f"--include={PACKAGES}", "bookworm", archive)
    run("docker", "import", archive, BASE)


def build_release(release, context):
    server = install_server(WHEELS[release.version], PYTHON, print)
    shutil.copytree(server, context / "root/opt/tritonserver")
    # The wheel's programs look for their libraries three folders above bin/.
    for libraries in server.parents[1].glob("*.libs"):
        shutil.copytree(libraries, context / "root" / libraries.name)
    for name in ("Dockerfile", "entrypoint.sh"):
        shutil.copy(Path(__file__).with_name(name), context)
    arguments = {"BASE": BASE, "TAG": release.tag, "VERSION": release.version}
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    name = IMAGE.format(release=release.tag)
    run("docker", "build", "--quiet", "--network=none", *flags, f"--tag={name}", context)
    print(name)


def main(names):
    for program in ("docker", "mmdebstrap"):
        if not shutil.which(program):
            sys.exit(f"The images need the program {program}. Install it.")
    releases = [find_release(name) for name in names]
    if not all(release and release.version in WHEELS for release in releases):
        sys.exit(f"Choose from {', '.join(find_release(version).tag for version in WHEELS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        build_base(Path(scratch))
        for release in releases:
            build_release(release, Path(scratch, release.tag))


main(sys.argv[1:] or RELEASES)
