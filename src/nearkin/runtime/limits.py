"""The cores and the memory that this process may use, which in a container are not the host's."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the folder, the limit's file, the usage's file, and the statistics' prefix.
_LAYOUTS = {
    "": ("", "memory.max", "memory.current", ""),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def usable_cores() -> int:
    """Count the cores of the CPU affinity, as far as a container's quota can keep them busy."""
    host = os.cpu_count() or 1
    return _within_quota(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else host)


@functools.cache
def _within_quota(cores: int) -> int:
    """The quota is read once, since that takes longer than a small search."""
    allowed: int = joblib.cpu_count()
    return min(cores, allowed) if allowed < (os.cpu_count() or 1) else cores


def free_memory() -> int:
    """Return the bytes that can be taken without swapping, or being killed."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups()]))


def _room_in_cgroups() -> Iterator[int]:
    """psutil sees only the host, and the limit of any enclosing group holds too."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _LAYOUTS:
            continue
        mount, limit_file, usage_file, prefix = _LAYOUTS[controller]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = _CGROUPS / mount / group
            limit = _text(folder / limit_file)
            if limit.isdecimal():
                usage = int(_text(folder / usage_file) or 0)
                yield int(limit) - usage + _cached_bytes(folder, prefix)


def _cached_bytes(folder: Path, prefix: str) -> int:
    """The cache of files counts as usage, but gives way when memory is asked for."""
    statistics = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
    return sum(int(statistics.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
