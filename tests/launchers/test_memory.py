"""The default memory cap follows the machine. `container/test_inside.py` has it end a runaway."""

import psutil
import pytest

from pytest_servecheck.launchers.memory import Machine, default_cap
from tests.launchers.booting import booted
from tests.launchers.container.support import inspect
from tests.launchers.places import CONTAINER, SETTINGS, docker
from tests.running import write_files

MIB, GIB = 2**20, 2**30


@pytest.mark.parametrize(
    ("total", "cap"), [(0.5, 0.25), (2, 1.5), (20, 18), (80, 72), (1024, 1016)]
)
def test_the_cap_leaves_room_for_the_rest(total, cap):
    assert default_cap(int(total * GIB)) == cap * GIB


def machine_in(folder, membership, kind, root, files):
    mounts = (
        "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        f"40 22 0:36 {root} {folder}/sys rw shared:9 master:2 - {kind} none rw\n"
    )
    write_files(folder, {"cgroup": membership, "mountinfo": mounts})
    write_files(folder / "sys", {name: f"{value}\n" for name, value in files.items()})
    return Machine(folder)


@pytest.mark.parametrize(
    ("membership", "kind", "root", "files"),
    [
        ("0::/\n", "cgroup2", "/", {"memory.max": GIB}),
        ("0::/job/a:b\n", "cgroup2", "/", {"job/a:b/memory.max": "max", "job/memory.max": GIB}),
        ("0::/job/step\n", "cgroup2", "/", {"job/step/memory.max": GIB, "job/memory.max": 2 * GIB}),
        (
            "4:memory:/docker/a\n1:cpu:/b\n0::/\n",
            "cgroup",
            "/docker/a",
            {"memory.limit_in_bytes": GIB},
        ),
    ],
    ids=["pod", "parent", "lowest", "version-1-container"],
)
def test_a_cgroup_is_the_machine(tmp_path, membership, kind, root, files):
    assert machine_in(tmp_path, membership, kind, root, files).total() == GIB


def test_with_no_limit_it_is_the_physical_memory(tmp_path):
    unlimited = {"memory.limit_in_bytes": 2**63 - 4096}
    physical = psutil.virtual_memory().total

    assert machine_in(tmp_path, "4:memory:/\n", "cgroup", "/", unlimited).total() == physical
    assert Machine(tmp_path / "no-proc").total() == physical


@pytest.mark.parametrize(
    ("cache", "held", "expected"),
    [(0, GIB // 2, True), (GIB // 4, GIB // 2, False), (0, MIB, False)],
)
def test_neither_cached_files_nor_a_tiny_server_fill_the_machine(tmp_path, cache, held, expected):
    stat = f"anon 1\nactive_file {cache}\ninactive_file 0"
    files = {"memory.max": GIB, "memory.current": GIB - MIB, "memory.stat": stat}

    assert machine_in(tmp_path, "0::/\n", "cgroup2", "/", files).is_running_out(held) == expected


@pytest.mark.docker
def test_a_container_gets_most_of_the_daemons_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.launchers.places.SETTINGS", SETTINGS.replace('memory = "2g"', ""))

    with booted(tmp_path, CONTAINER) as server:
        limits = inspect(server)["HostConfig"]

    total = int(docker("info", "--format={{.MemTotal}}"))
    assert (limits["Memory"], limits["OomScoreAdj"]) == (default_cap(total), 1000)
