"""The memory limit, read from copies of the files that Linux shows in each kind of control group."""

import psutil
import pytest
import torch

from vidcl import host_memory
from vidcl.hardware import memory_capacity

V1_UNLIMITED = 9223372036854771712
MACHINE = psutil.virtual_memory().total


def capacity(folder, monkeypatch, kind, memberships, limits, top="/"):
    mounts = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw", f"40 22 0:36 {top} {folder} rw shared:9 - {kind} cgroup rw"]
    (folder / "mountinfo").write_text("\n".join(mounts))
    (folder / "cgroup").write_text(memberships)
    for group, limit in limits.items():
        (folder / group).mkdir(parents=True, exist_ok=True)
        (folder / group / ("memory.max" if kind == "cgroup2" else "memory.limit_in_bytes")).write_text(f"{limit}\n")
    monkeypatch.setattr(host_memory, "PROCESS", folder)
    return memory_capacity(torch.device("cpu"))


@pytest.mark.parametrize(
    ("kind", "memberships", "limits", "expected"),
    [
        ("cgroup2", "0::/", {".": 1000}, 1000),
        ("cgroup2", "0::/slurm/job/step", {"slurm": 3000, "slurm/job": 1000, "slurm/job/step": "max"}, 1000),
        ("cgroup2", "0::/mine", {"mine": "max", "other": 1000}, MACHINE),
        ("cgroup", "4:memory:/job/step\n1:cpu:/\n0::/", {".": V1_UNLIMITED, "job": 3000, "job/step": 1000}, 1000),
        ("cgroup", "4:cpuset,memory:/job:7", {"job:7": 1000}, 1000),
        ("cgroup", "4:memory:/job", {"job": V1_UNLIMITED}, MACHINE),
    ],
)
def test_the_tightest_limit_over_the_process_counts(tmp_path, monkeypatch, kind, memberships, limits, expected):
    assert capacity(tmp_path, monkeypatch, kind, memberships, limits) == expected


def test_a_container_sees_only_its_own_part_of_the_groups(tmp_path, monkeypatch):
    limits = {".": 3000, "job": 1000}
    assert capacity(tmp_path, monkeypatch, "cgroup", "4:memory:/docker/a1/job", limits, top="/docker/a1") == 1000


def test_without_control_groups_the_machine_is_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory, "PROCESS", tmp_path / "absent")
    assert host_memory.host_capacity() == MACHINE
