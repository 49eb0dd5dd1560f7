"""How much memory this process may use, and the refusal of work that needs more."""

import sys
from pathlib import Path

import psutil

from gpudiff.errors import InputError

_TRIFLE = 2**23  # Too little to be worth the milliseconds that looking takes.


def available_memory() -> int:
    """Return the bytes that this process can still take, under any Docker, Slurm or ulimit cap."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        room += [cap - used.rss for cap in _cgroup_caps()]
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            cap = process.rlimit(resource)[0]
            if cap != psutil.RLIM_INFINITY:
                room.append(cap - taken)
    return max(0, int(min(room)))


def check_fits(n_bytes: float, what: str, advice: str) -> None:
    """Refuse `what` if it needs more memory than is left."""
    if n_bytes > _TRIFLE and n_bytes > (room := available_memory()):
        raise InputError(
            f"{what} needs about {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and {room / 2**30:,.1f} GiB is available. {advice}"
        )


def _cgroup_caps() -> list[int]:
    """Read the memory caps of this process's control groups and of their parents."""
    membership = Path("/proc/self/cgroup")
    caps = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"  # Version 1, or 2.
        group = Path(path.lstrip("/"))
        for folder in group, *group.parents:
            file = Path("/sys/fs/cgroup", controller, folder, name)
            if file.exists() and (cap := file.read_text().strip()).isdigit():
                caps.append(int(cap))
    return caps
