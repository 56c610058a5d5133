"""Time every public function and command beside what a user would otherwise write.

    python everyday.py [--rows 100 10000 1000000] [WORD ...]

Only jobs with one of the words in their name are run. A cell is nearkin's lead, and its best time
after a warm-up. ">" marks an alternative that was stopped, at twice nearkin's time or 6 s.
The last two cells give how nearkin's time and peak MiB grow from a tenth of the last size.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import signal
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

from everyday_jobs import JOBS, Data, Peak


def kibibytes(field: str) -> int:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def laps(name: str, data: Data, ours: bool, pipe: Any) -> None:
    """Send None when ready, and then the seconds and the peak MiB of each run."""
    os.setsid()
    warnings.simplefilter("ignore")
    timed, began = JOBS[name][1](data, ours), time.perf_counter()
    Path("/proc/self/clear_refs").write_text("5")
    before = kibibytes("VmRSS")
    pipe.send(None)
    for lap in range(200):
        start = time.perf_counter()
        answer = timed()
        took = time.perf_counter() - start
        pipe.send((took, (answer if type(answer) is Peak else kibibytes("VmHWM") - before) / 1024))
        del answer
        if time.perf_counter() - began > (3 if lap == 0 else 2 if lap < 3 else 0.4):
            break


def best(name: str, data: Data, ours: bool, patience: float = 600) -> tuple[float, float, bool]:
    """Seconds, MiB, and whether it finished. Each side runs in a process of its own."""
    mine, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=laps, args=(name, data, ours, theirs)
    )
    process.start()
    theirs.close()
    mine.recv()
    runs = []
    with contextlib.suppress(EOFError):
        while mine.poll(patience):
            runs.append(mine.recv())
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    if process.exitcode > 0:
        raise SystemExit(f"{name} failed")
    return (min(runs)[0], runs[0][1], True) if runs else (patience, 0, False)


def lead(name: str, data: Data, ours: float) -> str:
    theirs, _, finished = best(name, data, False, max(6, 2 * ours))
    ratio, milliseconds = (float(f"{value:.2g}") for value in (theirs / ours, 1000 * ours))
    return f"{'' if finished else '>'}{ratio:g}x, {milliseconds:,g} ms"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    asked = parser.parse_args()
    with contextlib.ExitStack() as stack:
        *sizes, tenth = (
            Data(size, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            for size in [*asked.rows, asked.rows[-1] // 10]
        )
        for name, (alternative, _) in JOBS.items():
            if asked.words and not any(word in name for word in asked.words):
                continue
            cells = [alternative]
            for data in sizes:
                long, large, _ = best(name, data, True)
                cells.append(lead(name, data, long))
            short, small, _ = best(name, tenth, True)
            cells += [f"{long / short:.1f}", f"{small:,.0f} to {large:,.0f}"]
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
