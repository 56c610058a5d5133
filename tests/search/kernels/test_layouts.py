"""The engines at every vector width: natively where the CPU allows, else in portable form."""

import os
import platform
import subprocess
import sys

import llvmlite.binding
import pytest
from support.processes import TESTS, run_python

from nearkin.search.kernels import cpu

X86 = platform.machine() in ("x86_64", "AMD64")
HOST = {name for name, present in llvmlite.binding.get_host_cpu_features().items() if present}
AVX2 = {"avx", "avx2", "fma", "bmi", "bmi2", "popcnt", "lzcnt", "sse4.2"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
FEATURES = {
    "256": AVX2,
    "256-vnni": AVX2 | {"avxvnni"},
    "512": AVX512,
    "512-vnni": AVX512 | {"avx512vnni"},
}


def target(features):
    return {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in sorted(features)),
    }


TARGETS = {
    layout: target(features) if features <= HOST else {"NEARKIN_LAYOUT": layout}
    for layout, features in FEATURES.items()
    if layout != cpu.LAYOUT_NAME
} | ({"portable": target({"sse2"})} if X86 else {})

DIGEST = f"""
import hashlib, sys
sys.path.insert(0, {str(TESTS)!r})
from support.engines import METRICS, searchers
from support.shapes import embeddings, make
from nearkin import Index
digest = hashlib.sha256()
for metric in METRICS:
    X, Q = make("mixed scales", 3000, 40, 70)
    for searcher in searchers(X, *metric).values():
        digest.update(b"".join(part.tobytes() for part in searcher.search(Q, 30, 2)))
for columns, metric, how in ((136, "l2", "auto"), (121, "cosine", "graph"), (150, "ip", "auto")):
    X, Q = embeddings(7000, 300, columns)
    index = Index(X, metric, recall=0.8, algorithm=how)
    digest.update(b"".join(part.tobytes() for part in index.query(Q, 5)))
    digest.update(index.plan.reason.encode())
    assert index.plan.engine in ("probes", "graph")
for rows, metric in ((X > 0, "hamming"), (X.astype("float16"), "l2")):
    digest.update(b"".join(part.tobytes() for part in Index(rows, metric).query(rows[:99], 5)))
print(digest.hexdigest())
"""


@pytest.mark.parametrize("name", TARGETS)
def test_the_contract_holds_with_the_same_bits(name):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "-p",
        "no:cacheprovider",
        TESTS / "search/engines/test_contract.py",
    ]
    done = subprocess.run(command, env=os.environ | TARGETS[name], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert run_python(DIGEST, **TARGETS[name]) == run_python(DIGEST)


ASSEMBLY = """
import numpy as np
from nearkin.search.kernels.structs import Callback
from nearkin.search.kernels.tiles import Coding, Tiles, score_rows, scorer
for coding in Coding:
    tiles = Tiles(coding, np.empty(0, np.uint8), np.empty(0, np.int32), 1, 1, 1, 1)
    scorer(tiles)
print(*score_rows.inspect_asm().values())
"""


@pytest.mark.skipif(not X86, reason="assembles for x86")
@pytest.mark.parametrize("layout", FEATURES)
def test_the_x86_forms_assemble_even_where_they_cannot_run(layout, tmp_path):
    lines = run_python(
        ASSEMBLY, **target(FEATURES[layout]), NUMBA_CACHE_DIR=str(tmp_path)
    ).splitlines()
    register = "zmm" if layout.startswith("512") else "ymm"
    for instruction in ("vpdpbusd" if "vnni" in layout else "vpmaddubsw", "vpsadbw", "vpmaxub"):
        assert sum(instruction in line and register in line for line in lines) >= 12
