"""The cores and the memory are the container's, and not the host's."""

import os

import numpy as np
import pytest

from nearkin import Index
from nearkin.runtime import limits
from nearkin.runtime.threads import thread_count

MIB = 2**20


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 900 * MIB, "memory.current": 600 * MIB}),
        ("0::/hidden/from/here", {"memory.max": 300 * MIB}),
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": 300 * MIB}),
        (
            "0::/",
            {
                "memory.max": 900 * MIB,
                "memory.current": 900 * MIB,
                "memory.stat": f"anon 5\nactive_file {100 * MIB}\ninactive_file {200 * MIB}",
            },
        ),
        (
            "3:cpu:/\n4:memory:/job",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/job/memory.limit_in_bytes": 400 * MIB,
                "memory/job/memory.usage_in_bytes": 100 * MIB,
            },
        ),
    ],
)
def test_the_memory_of_a_cgroup(tmp_path, monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    assert limits.free_memory() == 300 * MIB
    with pytest.raises(ValueError, match=r"0\.3 GiB of memory is free"):
        Index(np.zeros((10_000, 1))).query(None, 4000)


def test_a_quota_of_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(61), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -2, 5)] == [3, 2, 5]
