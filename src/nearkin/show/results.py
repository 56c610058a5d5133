"""The results that users get: plain data that can print and draw itself.

Matplotlib and Jinja are slow to import, so each is loaded when it is first needed.
"""

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from nearkin.explanation.evidence import Evidence, Neighbor
from nearkin.explanation.method import method_of
from nearkin.runtime.public import public
from nearkin.show import scores, worked
from nearkin.tables.conversion import as_frame
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.scores import HeldOut

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from narwhals.typing import IntoDataFrame

_FRAME_FIELDS = Neighbor._fields[: Neighbor._fields.index("values")]
_OPTIONAL = ("corrections", "adjusted", "relations")


def _as_dict(row: Neighbor) -> dict[str, Any]:
    fields = row._asdict().items()
    return {name: value for name, value in fields if value is not None or name not in _OPTIONAL}


@public
class Curve(ErrorCurve):
    """The error of each k, from `choose_k` or an automatic model. Lower is always better.

    Attributes
    ----------
    ks, errors, standard_errors : ndarray
        The ks that were tried, and the error of each with its standard error.
    scoring : str
        The measure of error.
    method : str
        How rows were held out.
    best_k : int
        The k of least error; for classes, among odd ks from 3, unless `any_k` was given.
    elbow_k : int
        The first such k by which the error has made nine tenths of its fall to the best.

    Examples
    --------
    >>> import nearkin
    >>> curve = nearkin.choose_k([[0], [1], [10], [11]], ["a", "a", "b", "b"], any_k=True)
    >>> curve.best_k
    1
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve with its band, the best k and the elbow.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import nearkin
        >>> ax = nearkin.choose_k([[0], [1], [10], [11]], ["a", "a", "b", "b"]).plot()
        """
        from nearkin.show.charts import plot_curve

        return plot_curve(self, ax)


@public
class Evaluation(HeldOut):
    """Held-out predictions, beside those of always answering the commonest class, or the mean.

    Attributes
    ----------
    score, baseline : float
        The model's accuracy or R², and the baseline's.
    standard_error : float
        Of the score.
    scores, baselines : dict
        These and other measures, by name. AUC and average precision are those of the rarer of two
        classes, or the mean over more.
    shuffled : Evaluation or None
        Where whole groups or later rows were held out, the score with rows held out at random.
    precision, recall : dict
        For each class, the share that is right of the rows that were given it, and that have it.
    found : dict
        For each class, how many of its rows were named rightly, and how many it has.
    rows, actual, predicted : ndarray
        The held-out rows and their targets. For classes, the last two are places in `classes`.
    confidence : ndarray or None
        Each predicted class's share of the vote.
    probabilities : ndarray or None
        Every class's share, if there are at most 100.

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
    >>> model.evaluate([[1, 1], [7, 7]], ["low", "high"]).score
    1.0
    """

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix, or predicted against actual.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> ax = model.evaluate([[1, 1], [7, 7]], ["low", "high"]).plot()
        """
        from nearkin.show.charts import plot_evaluation

        return plot_evaluation(self, ax)

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how often a class was right, against its share of the vote.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        ValueError
            If the target is an amount, or has over 100 classes.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> ax = model.evaluate([[1, 1], [7, 7]], ["low", "high"]).plot_calibration()
        """
        from nearkin.show.charts import plot_calibration

        return plot_calibration(self, ax)

    def __repr__(self) -> str:
        return scores.as_text(self)


def as_evaluation(held_out: HeldOut) -> Evaluation:
    fields = {field.name: getattr(held_out, field.name) for field in dataclasses.fields(held_out)}
    fields["shuffled"] = held_out.shuffled and as_evaluation(held_out.shuffled)
    return Evaluation(**fields)


@public
class Explanation(Evidence):
    """One answer and the whole reason for it. `print` it, or leave it at the end of a cell.

    Attributes
    ----------
    prediction : object
        A class or a number.
    votes : dict
        Each class's weight, heaviest first; empty for regression.
    probabilities : dict
        Each class's share of the vote.
    neighbors, runners_up : list of Neighbor
        The rows that vote, and the next few that do not.
    distances, indices : ndarray
        The distances and places of the rows that vote; tensors, if the query was one.
    query : dict
        The query's cells, by column.
    is_far : bool
        Whether the query is unusually far from all the training rows.
    gaps : list of str
        The columns that count, and that the query leaves empty.
    inexact : sequence of str
        For a pipeline, the columns in which a step may have filled, merged or rounded a cell.
    interval : pair of float or None
        For `AutoKNNRegressor`, the ends of the 90% interval.

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
    >>> model.explain([1, 2]).votes
    {'low': 1.0}
    """

    def table(self, *, order: str = "distance", width: int | None = None) -> str:
        """Write the worked table as text.

        Parameters
        ----------
        order : {"distance", "row"}, default="distance"
            Whether the rows come nearest first, or in their own order.
        width : int, optional
            The characters in a line. By default the terminal's, and at least 100.

        Returns
        -------
        str
            The method, the rows and the tally.

        Raises
        ------
        ValueError
            If `order` is neither.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> model.explain([1, 2]).table().splitlines()[-1]
        'low 1: low'
        """
        return worked.as_text(self, order, width)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        columns: Sequence[str | int] | None = None,
        regions: bool = False,
        zoom: bool | None = None,
    ) -> "Axes":
        """Draw the query among the training rows, with its neighbours ringed.

        For a model of two numeric columns, the edge of the neighbourhood is drawn too.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, in a new figure.
        columns : pair of str or int, optional
            The two to draw. By default, more than two are projected.
        regions : bool, default=False
            Whether to shade each place by its answer.
        zoom : bool, optional
            By default the view zooms in where the neighbours would be too close to see.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        ValueError
            If a column is unknown, or `regions` is asked of a model with other columns than two.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> ax = model.explain([1, 2]).plot(regions=True)
        """
        from nearkin.show.neighbourhood import plot_neighbourhood

        return plot_neighbourhood(self, ax, columns, regions=regions, zoom=zoom)

    def to_frame(self, backend: str | None = None) -> "IntoDataFrame":
        """List the neighbours and the runners-up in a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default, the first that is installed.

        Returns
        -------
        DataFrame
            The fields of each `Neighbor`, with a column for each value, share and correction.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> model.explain([3, 4]).to_frame("pyarrow")["votes"].to_pylist()
        [True, False]
        """
        columns = {
            name: [getattr(row, name) for row in self.rows]
            for name in _FRAME_FIELDS + ("adjusted",) * bool(self.corrections)
        }
        for name in self.query:
            own = f"{name} (value)" if name in columns else name
            columns[own] = [row.values[name] for row in self.rows]
        for name in self.query if self.shares is not None else ():
            columns[f"{name} (share)"] = [row.shares.get(name, 0.0) for row in self.rows]
        if self.corrections:
            names, parts = self.corrections.named()
            columns |= {
                f"{n} (correction)": p for n, p in zip(names, parts.T.tolist(), strict=True)
            }
        for name, relation in (self.relations or {}).items():
            columns[f"{name} ({relation.heading})"] = relation.cells
        return as_frame(columns, backend)

    def to_dict(self) -> dict[str, Any]:
        """Gather the explanation as plain values.

        Returns
        -------
        dict
            `prediction`, `votes`, `interval`, `is_far`, `gaps`, `inexact`, `method`, `query`,
            `neighbors` and `runners_up`.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> model.explain([1, 2]).to_dict()["prediction"]
        'low'
        """
        return {
            "prediction": self.prediction,
            "votes": [{"class": label, "weight": weight} for label, weight in self.votes.items()],
            "interval": self.interval,
            "is_far": self.is_far,
            "gaps": self.gaps,
            "inexact": list(self.inexact),
            "method": method_of(self.model),
            "query": self.query,
            "neighbors": [_as_dict(row) for row in self.neighbors],
            "runners_up": [_as_dict(row) for row in self.runners_up],
        }

    def to_json(self, **options: Any) -> str:
        """Write `to_dict` as strict JSON, with null for NaN and infinity.

        Parameters
        ----------
        **options
            Those of `json.dumps`.

        Returns
        -------
        str
            One JSON object.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.KNeighborsClassifier(1).fit([[0, 0], [9, 9]], ["low", "high"])
        >>> model.explain([1, 2]).to_json()[:20]
        '{"prediction": "low"'
        """
        text = json.dumps(self.to_dict(), default=str)
        return json.dumps(json.loads(text, parse_constant=lambda _: None), **options)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from nearkin.show.pages import explanation_html

        return explanation_html(self)
