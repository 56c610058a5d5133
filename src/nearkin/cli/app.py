"""The `nearkin` command."""

from pathlib import Path
from typing import Annotated

import typer

import nearkin

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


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
    """Exact k-nearest neighbours."""


@app.command()
def predict(
    train: Annotated[Path, typer.Argument(help="CSV file of rows whose target is known.")],
    new: Annotated[Path, typer.Argument(help="CSV file of rows to predict.")],
    target: Annotated[str, typer.Option(help="The column of TRAIN to predict.")],
    k: Annotated[
        int | None, typer.Option("-k", min=1, help="How many neighbours vote.", show_default="5")
    ] = None,
) -> None:
    """Print NEW as CSV, with a prediction and its share of the vote added to each row."""
    # These take a second to load, which --help should not wait for.
    from nearkin.estimators.tabular import predict_table
    from nearkin.files.tables import read_table, write_table

    try:
        rows, notes = predict_table(read_table(train), read_table(new), target, k)
    except (ValueError, OSError) as error:
        typer.echo(f"nearkin: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo("\n".join(notes), err=True)
    write_table(rows, typer.get_text_stream("stdout", encoding="utf-8"))


def main() -> None:
    app(prog_name="nearkin")
