"""The options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer


def _option(words: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=words, show_default=False, **more)


Scale = Literal["standard", "rank", "range", "none"]


@dataclasses.dataclass(frozen=True)
class Reading:
    missing: Annotated[
        list[str] | None, _option("A number or word that means no value. Repeat for more.")
    ] = None
    sheet: Annotated[str | None, _option("A workbook's sheet, by name or number.")] = None
    new_sheet: Annotated[str | None, _option("The sheet of the second file, if it differs.")] = None
    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    separator: Annotated[str | None, _option("Between cells: a character, 'tab' or 'space'.")] = (
        None
    )
    decimal: Annotated[Literal["point", "comma"] | None, _option("Settles numbers like 1,234.")] = (
        None
    )
    dates: Annotated[Literal["dmy", "mdy"] | None, _option("Settles dates like 01/02/2024.")] = None
    encoding: Annotated[str | None, _option("Such as utf-8 or cp1252.")] = None


@dataclasses.dataclass(frozen=True)
class Columns:
    drop: Annotated[list[str] | None, _option("Leave out a column. Repeat it, or use commas.")] = (
        None
    )
    keep: Annotated[list[str] | None, _option("Use a column that looks like an ID or text.")] = None
    categorical: Annotated[list[str] | None, _option("Read a column as labels, not numbers.")] = (
        None
    )


@dataclasses.dataclass(frozen=True)
class Fitting:
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", help="The column to predict: its name, its place from 1, or 'last'."
        ),
    ] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        _option("What the target is; by default chosen."),
    ] = None
    k: Annotated[
        int | None, _option("How many neighbours vote; by default chosen.", "-k", min=1)
    ] = None
    metric: Annotated[
        Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"] | None,
        _option("The distance; by default chosen."),
    ] = None
    p: Annotated[float | None, _option("Minkowski's power.", "-p")] = None
    scale: Annotated[
        Literal["learned", Scale] | None, _option("How numbers are scaled; by default chosen.")
    ] = None
    weights: Annotated[
        Literal["uniform", "distance", "triangular", "peaked", "epanechnikov", "gaussian"] | None,
        _option("How a vote falls off with distance; by default chosen."),
    ] = None
    column_weights: Annotated[
        Literal["learn", "equal"] | None,
        _option("Whether some columns count for more; by default chosen."),
    ] = None
    adjust: Annotated[
        bool | None,
        _option("Whether neighbours are corrected; by default chosen.", "--adjust/--no-adjust"),
    ] = None
    score: Annotated[
        str | None,
        _option(
            "What k is chosen by: brier, accuracy, balanced_accuracy, f1, f1_macro, top_N, "
            "squared_error or absolute_error."
        ),
    ] = None
    group: Annotated[
        str | None, _option("The column of a customer or patient; by default found. Or 'none'.")
    ] = None
    time: Annotated[
        str | None, _option("The column by which later rows are held out. Or 'none'.")
    ] = None
    balanced: Annotated[
        bool, _option("Pick classes as if all were equally common.", "--balanced")
    ] = False
    threshold: Annotated[
        str | None,
        _option("The share from which the rarer of two classes is picked: 0.2, f1 or CLASS=0.2."),
    ] = None
    any_k: Annotated[bool, _option("Let the chosen k be 1 or even.", "--any-k")] = False


def as_flag(name: str, *values: Any) -> str:
    """Spell an option and its values as they would be typed."""
    flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
    typed = (value if str(value).isalnum() else repr(value) for value in values)
    return " ".join(f"{flag} {value}" for value in typed) or flag


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of any argument that is one of the groups above, as options."""
    parameters = inspect.signature(command).parameters.values()
    groups = {
        p.name: p.annotation for p in parameters if p.annotation in (Reading, Columns, Fitting)
    }

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(
                **{field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**given)

    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for p in parameters
        for each in (
            inspect.signature(p.annotation).parameters.values() if p.name in groups else [p]
        )
    ]
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered
