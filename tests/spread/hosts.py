"""Two test hosts for xdist's socket workers, each with its own network, name and folders.

The controller is in a network namespace too, so nothing is bound or changed outside them. It sees
neither host's temporary folder, and they see neither its folders nor each other's.
"""

import shutil
import subprocess
import sys

import pytest

from tests.running import PYTEST, Run, read_report, run_command

_HOST = """
set -e
hostname "host$N"
mount -t tmpfs none "$TOP/controller"
mount -t tmpfs none "$TOP/host$((3 - N))"
ip link set lo up
touch "$TOP/host$N/apart"
until ip address add "10.99.$N.2/24" dev "far$N" 2>/dev/null; do sleep 0.05; done
ip link set "far$N" up
cd "$TOP/host$N"
[ ! -e variables ] || . ./variables
TMPDIR="$PWD/temp" exec "$PYTHON" -m execnet.script.socketserver "10.99.$N.2:8888" >socket.txt 2>&1
"""
_CONTROLLER = """
set -e
ip link set lo up
for N in 1 2; do
    N=$N unshare --net --uts --mount bash -c "$HOST" &
    until [ -e "$TOP/host$N/apart" ]; do sleep 0.05; done
    ip link add "near$N" type veth peer name "far$N" netns $!
    ip address add "10.99.$N.1/24" dev "near$N"
    ip link set "near$N" up
    until grep -qs Accept "$TOP/host$N/socket.txt"; do sleep 0.05; done
    rm "$TOP/host$N/apart"
    mount -t tmpfs none "$TOP/host$N"
done
TMPDIR="$TOP/controller/temp" "$@"
"""
_APART = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")


def copy_to_hosts(top):
    """The project lies in `top`/controller/project. Returns the hosts' copies."""
    probe = [*_APART, "ip", "link", "add", "near", "type", "veth", "peer", "name", "far"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs to make network namespaces")
    for name in ("controller", "host1", "host2"):
        (top / name / "temp").mkdir(parents=True)
    return [shutil.copytree(top / "controller/project", top / f"host{n}/project") for n in (1, 2)]


def run_on_hosts(top, *arguments, env=None):
    """`pytest --servecheck` with a worker on each host."""
    project = top / "controller/project"
    workers = [f"--tx=socket=10.99.{n}.2:8888//chdir={top}/host{n}/project" for n in (1, 2)]
    flags = ("--servecheck", "--servecheck-report=report", "--servecheck-stress=0", "--dist=load")
    # That plugin's workers call the controller on 127.0.0.1. A socket server takes one worker.
    flags += ("-p", "no:rerunfailures", "--max-worker-restart=0")
    script = ("bash", "-c", _CONTROLLER, "-")
    names = {"TOP": top, "HOST": _HOST, "PYTHON": sys.executable, "PYTHONUNBUFFERED": 1}
    command = [*_APART, *script, *PYTEST, *flags, *workers, *arguments]
    run = run_command(project, command, env={**names, **(env or {})}, timeout_s=240)
    return Run(run.exit_code, run.output, read_report(project / "report"))
