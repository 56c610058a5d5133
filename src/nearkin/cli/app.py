"""The `nearkin` command. The library takes a second to load, so only `jobs` imports it."""

import contextlib
import errno
import gc
import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import nearkin
from nearkin.cli.options import Columns, Fitting, Reading, Scale, spread

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # help in panels takes a third longer to show
    context_settings={"help_option_names": ["--help", "-h"]},
)
BAD_INPUT, CLOSED_PIPE = 1, 141

Train = Annotated[
    str,
    typer.Argument(help="A table whose target is known, or a model saved by `fit`. - is stdin."),
]
New = Annotated[
    str | None,
    typer.Argument(help="The rows to predict; by default, those of TRAIN that have no target."),
]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", help="A .csv, .tsv, .parquet, .xlsx, .json or .jsonl file."),
]
Raw = Annotated[
    bool, typer.Option("--raw", help="In CSV, put no apostrophe before text like a formula.")
]
Plot = Annotated[str | None, typer.Option(help="Draw it, to a .png, .svg or .pdf file.")]
Folds = Annotated[
    int | None, typer.Option("--folds", "--cv", min=2, help="How many; by default 5.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextlib.contextmanager
def _jobs(inputs: list[str | None], outputs: list[str | None]) -> Iterator[Any]:
    """Yield the module that does the work, and tell whatever goes wrong in one line."""
    from nearkin.runtime.progress import progress
    from nearkin.show.text import harmless

    try:
        _check_paths([path for path in inputs if path], [path for path in outputs if path])
        with progress("Starting"):
            from nearkin.cli import jobs
        yield jobs
        sys.stdout.flush()
    except (ValueError, OSError, MemoryError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(CLOSED_PIPE) from None
        words = "there is not enough memory" if isinstance(error, MemoryError) else str(error)
        if isinstance(error, OSError) and error.strerror:
            absent = isinstance(error, FileNotFoundError)  # Systems word this differently.
            reason = "No such file or directory" if absent else error.strerror
            words = f"{error.filename or 'stdout or TMPDIR'}: {reason}"
        typer.echo(f"nearkin: {harmless(words)}", err=True)
        raise typer.Exit(BAD_INPUT) from None


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls a write to a closed pipe an invalid argument."""
    invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (invalid and sys.platform == "win32")


def _check_paths(inputs: list[str], outputs: list[str]) -> None:
    if inputs.count("-") > 1:
        raise ValueError("only one file can be stdin")
    existing = [os.stat(path) for path in inputs if path != "-"]
    with contextlib.suppress(OSError):
        existing += [os.fstat(sys.stdin.fileno())] * ("-" in inputs)
    for path in outputs:
        if os.path.isfile(path) and any(os.path.samestat(os.stat(path), each) for each in existing):
            raise ValueError(f"{path} is an input, and would be replaced; choose another name")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ValueError(f"{path} cannot be written, since its folder does not exist")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"nearkin {nearkin.__version__}")
        raise typer.Exit


@app.callback()
def commands(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Exact k-nearest neighbours, from a spreadsheet to explained predictions."""


@app.command()
@spread
def predict(
    train: Train,
    new: New = None,
    *,
    fitting: Fitting,
    output: Output = None,
    why: Annotated[
        bool, typer.Option("--why", help="Add each class's share or a range, and the nearest rows.")
    ] = False,
    raw: Raw = False,
    columns: Columns,
    reading: Reading,
) -> None:
    """Predict NEW's rows. Each is written as typed, with its answer and any doubt about that."""
    with _jobs([train, new], [output]) as jobs:
        jobs.predict(jobs.Inputs(train, fitting, columns, reading), new, output, raw=raw, why=why)


@app.command()
@spread
def fit(
    train: Train,
    *,
    fitting: Fitting,
    output: Annotated[str, typer.Option("--output", "-o", help="The model's file.")],
    columns: Columns,
    reading: Reading,
) -> None:
    """Save a model. It holds the rows, and can stand wherever TRAIN and --target do."""
    with _jobs([train], [output]) as jobs:
        jobs.fit(jobs.Inputs(train, fitting, columns, reading), output)


@app.command()
@spread
def evaluate(
    train: Train,
    *,
    fitting: Fitting,
    test: Annotated[str | None, typer.Option(help="A table to test on, instead of folds.")] = None,
    folds: Folds = None,
    plot: Plot = None,
    calibration: Annotated[
        str | None, typer.Option(help="Draw how far the shares can be trusted, as --plot does.")
    ] = None,
    json: Json = False,
    columns: Columns,
    reading: Reading,
) -> None:
    """Score the model on unseen rows, beside a baseline."""
    with _jobs([train, test], [plot, calibration]) as jobs:
        given = jobs.Inputs(train, fitting, columns, reading)
        jobs.evaluate(given, test, folds, plot, calibration, as_json=json)


@app.command()
@spread
def choose_k(
    train: Train,
    *,
    fitting: Fitting,
    max_k: Annotated[int | None, typer.Option(min=1, help="Try every k up to this.")] = None,
    output: Output = None,
    plot: Plot = None,
    columns: Columns,
    reading: Reading,
) -> None:
    """Write the leave-one-out error of each k."""
    with _jobs([train], [output, plot]) as jobs:
        jobs.choose_k(jobs.Inputs(train, fitting, columns, reading), max_k, output, plot)


@app.command()
@spread
def explain(
    train: Train,
    query: Annotated[
        list[str] | None,
        typer.Argument(
            help="A table, by default TRAIN; and name=value for an ID, or every column."
        ),
    ] = None,
    *,
    fitting: Fitting,
    row: Annotated[int | None, typer.Option(min=1, help="Which row of the table, from 1.")] = None,
    line: Annotated[int | None, typer.Option(min=1, help="Which line of the file.")] = None,
    plot: Plot = None,
    json: Json = False,
    columns: Columns,
    reading: Reading,
) -> None:
    """Show one row's neighbours and their vote."""
    words = list(query or [])
    file = words.pop(0) if words and ("=" not in words[0] or os.path.exists(words[0])) else None
    with _jobs([train, file], [plot]) as jobs:
        given = jobs.Inputs(train, fitting, columns, reading)
        jobs.explain(given, file, (words, row, line), plot, as_json=json)


@app.command()
@spread
def neighbors(
    data: Annotated[str, typer.Argument(help="The table or .npy file to search.")],
    queries: Annotated[
        str | None, typer.Argument(help="By default DATA, each row left out of its own answer.")
    ] = None,
    *,
    k: Annotated[int | None, typer.Option("-k", min=1, help="How many; by default 5.")] = None,
    metric: Annotated[
        str | None, typer.Option(help="Any metric of Index; by default euclidean.")
    ] = None,
    p: Annotated[float | None, typer.Option("-p", help="Minkowski's power.")] = None,
    scale: Annotated[
        Scale, typer.Option(help="Unless 'none', categories and gaps count too.")
    ] = "none",
    output: Output = None,
    columns: Columns,
    reading: Reading,
) -> None:
    """Write each query's nearest rows, with no target. Rows count from 0."""
    with _jobs([data, queries], [output]) as jobs:
        jobs.neighbors(
            data, queries, k, {"metric": metric, "p": p}, scale, output, columns, reading
        )


@app.command()
@spread
def report(
    train: Train,
    new: New = None,
    *,
    fitting: Fitting,
    output: Annotated[str, typer.Option("--output", "-o", help="The page's file.")] = "report.html",
    folds: Folds = None,
    columns: Columns,
    reading: Reading,
) -> None:
    """Write one HTML page. It shows how well the model does, and where it goes wrong."""
    with _jobs([train, new], [output]) as jobs:
        jobs.report(jobs.Inputs(train, fitting, columns, reading), new, output, folds)


def main() -> None:
    gc.set_threshold(200_000)  # most objects are those of imports, and live to the end
    try:
        app(prog_name="nearkin")
    finally:
        gc.freeze()
