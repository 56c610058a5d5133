"""Threads, forks, imports and the cache of compiled kernels."""

import compileall
import multiprocessing
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.processes import run_python
from support.shapes import make

import nearkin
from nearkin import Index
from nearkin.runtime.threads import for_each, thread_count


@pytest.mark.parametrize("columns", [3, 40])
def test_many_threads_on_one_index(columns):
    X, Q = make("normal", 8000, 1600, columns)
    expected, index = Index(X, n_jobs=1).query(Q, 5), Index(X)
    parts = np.split(Q, [*range(1, 60), *range(100, 1600, 100)])
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda part: index.query(part, 5), parts))
    np.testing.assert_array_equal(np.concatenate(answers, axis=1), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child():
    X, Q = make("normal", 8000, 3000, 40)
    index = Index(X, n_jobs=2)
    expected = index.query(Q, 5)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(index.query(Q, 5), expected)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_an_interrupt_stops_every_thread():
    done, caller, begun = [], threading.current_thread(), threading.Event()

    def task(number):
        if threading.current_thread() is caller:
            begun.set()
            raise KeyboardInterrupt
        begun.wait()
        threading.Event().wait(0.01)
        done.append(number)

    with pytest.raises(KeyboardInterrupt):
        for_each(range(1000), 2, task)
    assert len(done) < 100


def test_a_job_that_is_queued_though_its_thread_cannot_start_is_waited_for(monkeypatch):
    pool, helping, done = ThreadPoolExecutor(1), threading.Event(), []
    caller = threading.current_thread()

    def submit(job):
        pool.submit(job)
        raise RuntimeError("can't start new thread")

    def task(number):
        if threading.current_thread() is caller:
            assert helping.wait(30)
        else:
            helping.set()
            threading.Event().wait(0.2)
        done.append(number)

    monkeypatch.setattr("nearkin.runtime.threads._pool", SimpleNamespace(submit=submit))
    for_each(range(2), 2, task)
    assert sorted(done) == [0, 1]


def test_a_search_when_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    X, Q = make("normal", 8000, 1200, 32)
    monkeypatch.setattr("nearkin.runtime.threads._pool", ThreadPoolExecutor(2))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    found = Index(X, n_jobs=2).query(Q, 5)
    np.testing.assert_array_equal(found, Index(X, n_jobs=1).query(Q, 5))


def test_thread_counts(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert [thread_count(n_jobs) for n_jobs in (None, 3)] == [2, 3]


def test_imports_are_light():
    loaded = "print([name for name in ('numba', 'sklearn') if name in sys.modules])"
    assert run_python(f"import sys, nearkin, nearkin.cli.app; {loaded}") == "[]"
    assert (
        run_python(f"import sys, nearkin; nearkin.Index([[1]]).query([1], 1); {loaded}")
        == "['numba']"
    )


SEARCH = """
import nearkin
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    for algorithm in {algorithms}:
        found = nearkin.Index([[0.0], [3.0]], algorithm=algorithm).query([1.0], 1)
print(found.distances.item(), "compiled" if compiled.buffer else "loaded")
"""
BRUTE = SEARCH.format(algorithms=["brute"])


@pytest.fixture
def install(tmp_path):
    """A copy of the package, and the settings that run it with a home folder of its own."""
    shutil.copytree(
        Path(nearkin.__file__).parent,
        tmp_path / "nearkin",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    home = str(tmp_path / "home")
    return tmp_path / "nearkin/search/kernels", {
        "PYTHONPATH": str(tmp_path),
        "HOME": home,
        "XDG_CACHE_HOME": home,
    }


def test_a_second_process_compiles_nothing(install):
    code = SEARCH.format(algorithms=["brute", "tree", "cells"])
    assert [run_python(code, **install[1]) for _ in range(2)] == ["1.0 compiled", "1.0 loaded"]


def test_an_edit_to_an_inlined_file_is_noticed(install):
    kernels, environment = install
    assert run_python(BRUTE, **environment) == "1.0 compiled"
    vectors = kernels / "vectors.py"
    vectors.write_text(vectors.read_text().replace('_instruction("fsub"', '_instruction("fmul"'))
    assert run_python(BRUTE, **environment) == "0.0 compiled"


def test_a_frozen_program_notices_new_kernels(install):
    kernels, environment = install
    vectors, frozen = kernels / "vectors.py", f"import sys; sys.frozen = True\n{BRUTE}"
    edited = vectors.read_text().replace('_instruction("fsub"', '_instruction("fmul"')

    def freeze():
        compileall.compile_dir(kernels, legacy=True, quiet=1)
        for source in kernels.glob("*.py"):
            source.unlink()

    freeze()
    assert [run_python(frozen, **environment) for _ in range(2)] == ["1.0 compiled", "1.0 loaded"]
    vectors.write_text(edited)
    freeze()
    assert run_python(frozen, **environment) == "0.0 compiled"


def test_a_damaged_cache_is_rebuilt(install):
    kernels, environment = install
    run_python(BRUTE, **environment)
    for path in kernels.glob("__pycache__/*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_python(BRUTE, **environment) == "1.0 compiled"


def test_a_read_only_install(install):
    kernels, environment = install
    (kernels / "__pycache__").touch()  # a file in the way stops even root, unlike permissions
    assert [run_python(BRUTE, **environment) for _ in range(2)] == ["1.0 compiled", "1.0 loaded"]
    shutil.rmtree(environment["HOME"])
    Path(environment["HOME"]).touch()
    assert run_python(BRUTE, **environment) == "1.0 compiled"
