"""How much main memory this process may use, which in a container or a SLURM job is less than the machine has."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

PROCESS = Path("/proc/self")
# By the type of the file system, which is "cgroup" for version 1.
LIMIT_FILES = {"cgroup": "memory.limit_in_bytes", "cgroup2": "memory.max"}


def host_capacity() -> int:
    """The bytes of the machine, or the tightest limit of a control group that this process is in."""
    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):  # only Linux has control groups
        for path in _limit_files():
            with suppress(OSError, ValueError):  # a group without a limit has no file, or says "max"
                limits.append(int(path.read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Where the limits of this process's groups are, and those of the groups above them, which bind it too."""
    groups = _own_groups()
    for line in _lines_of("mountinfo"):
        place, _, file_system = line.partition(" - ")
        top, mount_point = place.split()[3:5]  # in a container, only the groups under `top` are mounted
        kind = file_system.split()[0]
        if kind in groups and groups[kind].is_relative_to(top):
            group = groups[kind].relative_to(top)
            yield from (Path(mount_point, level, LIMIT_FILES[kind]) for level in (group, *group.parents))


def _own_groups() -> dict[str, PurePosixPath]:
    groups = {}
    for line in _lines_of("cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(group)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)
    return groups


def _lines_of(name: str) -> list[str]:
    return (PROCESS / name).read_text(errors="surrogateescape").splitlines()
