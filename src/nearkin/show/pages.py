"""HTML: an explanation for a notebook, and the one-page report."""

import base64
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from nearkin.show import scores
from nearkin.show.text import number, shown
from nearkin.show.worked import worked

if TYPE_CHECKING:
    from nearkin.learn.evaluation import Evaluation
    from nearkin.learn.explanation import Explanation
    from nearkin.learn.study import Study
    from nearkin.learn.tuning.curve import Curve

_MOST_PICTURED = 3
_MOST_COLUMNS = 200


class Report(NamedTuple):
    study: "Study"
    evaluation: "Evaluation | str"  # or why there is none
    curve: "Curve | None"
    mistakes: list[tuple[int, "Explanation"]]  # each with its training row
    explained: list["Explanation"]
    new_rows: int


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
    environment.filters.update(shown=shown, number=number)
    return environment


def _picture(draw: Callable[[Any], Any], height: float = 4.0) -> str:
    """As the address of an SVG image."""
    from nearkin.show.pictures import rendered

    image = base64.b64encode(rendered(draw, "svg", (6.6, height))).decode()
    return f"data:image/svg+xml;base64,{image}"


def explanation_html(why: "Explanation") -> str:
    return _templates().get_template("notebook.html").render(why=why)


def report_html(report: Report) -> str:
    limits = {"most_pictured": _MOST_PICTURED, "most_columns": _MOST_COLUMNS}
    return _templates().get_template("report.html").render(report._asdict() | limits)
