"""HTML: an explanation for a notebook, and the one-page report."""

import base64
import functools
import os
from collections.abc import Callable
from typing import Any

import jinja2

from nearkin.explanation.evidence import Evidence, plain
from nearkin.explanation.method import method_of
from nearkin.explanation.report import Report
from nearkin.neighbors.model import Model
from nearkin.show import scores
from nearkin.show.text import number, shown
from nearkin.show.worked import answer_of, worked
from nearkin.storage.atomic import replacing
from nearkin.tuning.adjusted_model import AdjustedModel
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.scores import HeldOut

_MOST_PICTURED = 3
_MOST_COLUMNS = 200


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearkin.show"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(worked=worked, scores=scores, picture=_picture)
    environment.globals.update(
        method_of=method_of, answer_of=answer_of, effects_picture=_effects_picture
    )
    environment.filters.update(plain=plain, shown=shown, number=number)
    return environment


def _picture(subject: Any, height: float = 4.0, *, calibration: bool = False) -> str:
    """Draw a curve, an evaluation or an explanation, as the address of an SVG image."""
    from nearkin.show import charts, neighbourhood, pictures

    plots: dict[type, Callable[..., Any]] = {
        ErrorCurve: charts.plot_curve,
        HeldOut: charts.plot_calibration if calibration else charts.plot_evaluation,
        Evidence: neighbourhood.plot_neighbourhood,
    }
    plot = next(plot for kind, plot in plots.items() if isinstance(subject, kind))
    return _address(pictures.rendered(functools.partial(plot, subject), "svg", (6.6, height)))


def _effects_picture(model: Model) -> str:
    """It is empty if the model makes no corrections."""
    if not isinstance(model, AdjustedModel):
        return ""
    from nearkin.show import effects, pictures

    count = min(len(model.adjustment.effects), effects.MOST_EFFECTS)

    def draw(ax: Any) -> None:
        effects.plot_effects(model, effects.grid_in(ax.figure, count))
        ax.remove()

    return _address(pictures.rendered(draw, "svg", effects.size_for(count)))


def _address(image: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"


def explanation_html(why: Evidence) -> str:
    return _templates().get_template("notebook.html").render(why=why)


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    limits = {"most_pictured": _MOST_PICTURED, "most_columns": _MOST_COLUMNS}
    page = _templates().get_template("report.html").render(report._asdict() | limits)
    with replacing(path) as stream:
        stream.write(page.encode(errors="replace"))
