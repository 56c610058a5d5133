"""The kernels stay inside their arrays. `make bounds` runs more of the tests in this way."""

import platform

import pytest
from support.processes import TESTS, run_python

CHECKED = """
import numpy as np
from support import bounds_plugin
from support.engines import searchers
from support.shapes import make
from nearkin.search.kernels.products import orthonormalise
from nearkin.search.kernels.structs import launch

for shape, rows, columns in [("normal", 33, 1), ("ties", 700, 17), ("normal", 300, 129)]:
    X, Q = make(shape, rows, 19, columns)
    for searcher in searchers(X.astype(float), "euclidean").values():
        searcher.search(Q, 30, 2)
print(bounds_plugin.faults())

launch(orthonormalise, np.ones(64, np.float32)[:31], 1, 32)
print(bounds_plugin.faults())
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs 47-bit addresses")
def test_every_engine_is_in_bounds_and_one_value_too_far_is_noticed():
    clean, overrun = run_python(CHECKED, PYTHONPATH=str(TESTS)).splitlines()
    assert clean == "[]"
    assert "store at products.py" in overrun
