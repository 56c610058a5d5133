"""One small pool of threads for kernels that run without the GIL."""

import contextlib
import numbers
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from nearkin.runtime.limits import usable_cores

Task = TypeVar("Task")
_pool: ThreadPoolExecutor
_busy: set[int] = set()  # threads at work for any caller, so that callers do not crowd the cores


def _renew_pool() -> None:
    global _pool
    _busy.clear()
    _pool = ThreadPoolExecutor(os.cpu_count(), "nearkin")


_renew_pool()
if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_renew_pool)


def thread_count(n_jobs: int | None) -> int:
    """`None` is every usable core that OMP_NUM_THREADS allows; -2 is all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = usable_cores()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit):
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (n_jobs or -1))


class _Helper(Future[None]):
    """A job whose future exists before it is queued.

    `submit` can raise after it has queued a job, which some other thread will then run.
    """

    def __init__(self, job: Callable[[], None]) -> None:
        super().__init__()
        self._job = job

    def run(self) -> None:
        if not self.set_running_or_notify_cancel():
            return
        try:
            self._job()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(None)

    def withdraw(self) -> bool:
        """Make sure that the job never starts, and say whether that was in time."""
        if not self.cancel():
            return False
        self._job = lambda: None  # With no thread to empty it, the queue would keep the rows alive.
        return True


def share(tasks: Sequence[Task], threads: int, work: Callable[[Iterator[Task]], None]) -> None:
    """Call `work` once on each thread, the caller's included, with one iterator over the tasks.

    An error or Ctrl-C in any thread ends the others after their current task.
    """
    remaining = iter(list(tasks))
    if threads == 1 or len(tasks) <= 1:
        return work(remaining) if tasks else None

    def run() -> None:
        _busy.add(threading.get_ident())
        try:
            work(remaining)
        finally:
            _busy.discard(threading.get_ident())
            for _ in remaining:
                pass

    helpers = [_Helper(run) for _ in range(min(threads - len(_busy), len(tasks)) - 1)]
    try:
        # A thread may fail to start, past a limit or while Python shuts down.
        with contextlib.suppress(RuntimeError):
            for helper in helpers:
                _pool.submit(helper.run)
        run()
    finally:
        started = [helper for helper in helpers if not helper.withdraw()]
        if started:
            wait(started)
    for helper in started:
        helper.result()
    return None


def slices(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def pieces(rows: int, columns: int) -> list[slice]:
    """Cut rows into runs that stay in cache from one pass over them to the next."""
    return slices(rows, 2**18 // columns)


def for_each(tasks: Sequence[Task], threads: int, action: Callable[[Task], object]) -> None:
    def work(mine: Iterator[Task]) -> None:
        for task in mine:
            action(task)

    share(tasks, threads, work)
