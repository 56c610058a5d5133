"""A progress bar on stderr, for those who are watching."""

import contextlib
import sys
from collections.abc import Callable, Iterator


def is_watched() -> bool:
    return bool(getattr(sys.stderr, "isatty", bool)() or "ipykernel" in sys.modules)


@contextlib.contextmanager
def progress(
    first: str, steps: int | None = None, *, shown: bool = True, forced: bool = False
) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with the name of each further step."""
    if not (shown and (forced or is_watched())):
        yield lambda step: None
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    words = bars.TextColumn("{task.description}", markup=False)
    parts = (bars.SpinnerColumn(), words, bars.BarColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*parts, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first, total=steps)
        yield lambda step: bar.update(task, description=step, advance=1)
