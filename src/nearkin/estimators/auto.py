"""Estimators that take a table as it comes, and make every choice themselves."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from nearkin.estimators.supervised import (
    Classifier,
    Regressor,
    Supervised,
    as_row,
    warn_of_column,
)
from nearkin.explanation.report import Report, with_choices
from nearkin.explanation.summary import summary_of
from nearkin.neighbors.model import Model, predictions_of
from nearkin.neighbors.samples import Samples
from nearkin.runtime import tensors
from nearkin.runtime.public import public
from nearkin.show.results import Curve
from nearkin.storage import format2
from nearkin.tables.conversion import as_table
from nearkin.tables.table import Table, as_argument
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.fitting import fit_table, table_predictor
from nearkin.tuning.relevance import BY_GAPS
from nearkin.tuning.settings import ClassifierSettings, TableSettings, check_table_settings
from nearkin.tuning.stored import from_stored, to_stored
from nearkin.tuning.structure import more_dependence
from nearkin.tuning.tuned_model import TunedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARAMETERS = """n_neighbors : int, optional
        How many rows vote. This and the next six are chosen by leave-one-out unless given.
    weights : {"uniform", "distance", "triangular", "peaked", "epanechnikov", "gaussian"}, optional
        How a vote falls off with distance.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine"}, optional
        The distance between scaled rows.
    p : float, optional
        Minkowski's power.
    scaling : {"learned", "standard", "rank", "range", "none"}, optional
        How numbers are brought to one scale.
    column_weights : "equal", "learn" or dict, optional
        A column that a dict does not name has weight 1. With `scaling="none"`, weights are equal
        unless "learn" is given.
    adjust : bool, optional
        Whether each neighbour is corrected for how it differs from the query. By default it is
        not with `weights="uniform"` or `scaling="none"`, or in a tiny table.
    scoring : str, optional
        What k and the kernel are chosen by: any score of `choose_k`. By default the Brier score
        for classes, and squared error for amounts.
    drop : list of columns, optional
        To leave out.
    keep : list of columns, optional
        To use though they look like IDs or free text.
    categorical : list of columns, optional
        To read as categories.
    missing : list, optional
        Numbers or words that mean no value.
    progress : bool, optional
        By default, a large table shows a progress bar on a terminal or in a notebook.
    n_jobs : int, optional
        Threads. By default, every core that this process may use.
    device : str or torch.device, optional
        Where to search, such as "cuda". By default, where the fitted rows are."""
_ATTRIBUTES = """n_neighbors_, weights_, metric_, p_, scaling_ : object
        The choices.
    adjust_ : float
        The strength of the corrections, from 0 for none to 1.
    column_weights_, column_kinds_ : dict
        The weight and the kind of each column that is used.
    dropped_columns_, leaks_ : dict
        The columns that are left out, and those that give the target away, with the reasons.
    curve_ : Curve
        The error of each k that was tried.
    tuning_score_ : float
        The error that made the choices. It flatters them: `evaluate` gives an honest figure.
    n_samples_fit_, n_dropped_rows_ : int
        How many rows are used, and how many had no target or no values.
    n_features_in_ : int
        How many columns there were, besides the target.
    feature_names_in_ : ndarray of str
        Their names, if they had any."""

_STRUCTURE = """groups : array-like, str or False, optional
    Which customer, patient or other individual each row is of: values, or a column's name. The
    model is tuned and scored for new ones. By default, a column that is named as such and whose
    values repeat; False looks for none.
time : array-like or str, optional
    Dates or numbers, or a column's name. The model is tuned and scored for later rows, and its
    intervals are calibrated on them.
"""
Method = TypeVar("Method")


def _documented_as(plain: Callable[..., Any]) -> Callable[[Method], Method]:
    """Give a method the docstring of the one that it extends by `groups` and `time`."""

    def document(method: Method) -> Method:
        text = inspect.cleandoc(plain.__doc__ or "")
        method.__doc__ = text.replace("\nReturns\n", f"{_STRUCTURE}\nReturns\n")
        return method

    return document


class _Automatic(Supervised):
    # Under scikit-learn's routing, `groups` that are meant for a splitter need no request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False, "time": False}
    __metadata_request__partial_fit = __metadata_request__fit
    _FORMAT = format2.VERSION
    _FIXED_BY_FIT = ("device",)
    _DOC_PARTS: ClassVar[dict[str, str]] = {"parameters": _PARAMETERS, "attributes": _ATTRIBUTES}

    def _check(self, settings: dict[str, Any]) -> None:
        check_table_settings(settings, classify=isinstance(self, ClassifierMixin))

    @_documented_as(Supervised.fit)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        row_names: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        return self._checked_fit(X, y, sample_weight, row_names, groups=groups, time=time)

    @_documented_as(Supervised.partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        row_names: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        return self._grow(X, y, classes, sample_weight, row_names, groups=groups, time=time)

    def _fit(self, X: Any, y: Any, sample_weight: Any, row_names: Any, **structure: Any) -> Model:
        warn_of_column(y)
        settings = self._settings() | {"device": self.device or tensors.device_of(X)}
        classify = isinstance(self, ClassifierMixin)
        return fit_table(
            as_table(X, row_names), y, sample_weight, settings, classify=classify, **structure
        )

    def _inputs(self, model: TunedModel, X: Any) -> Table:
        table, known = as_table(X), model.features.table
        surplus = len(table.names) - len(known.header)
        if not table.named and surplus not in (0, bool(known.set_aside)):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(known.header)} features as input"
            )
        return known.aligned(table)

    def _one_row(self, model: TunedModel, row: Any) -> Table:
        return model.features.table.aligned(as_table(as_row(row)))

    def _more_rows(
        self,
        model: TunedModel,
        X: Any,
        y: Any,
        sample_weight: Any,
        row_names: Any,
        **structure: Any,
    ) -> tuple[Any, np.ndarray, Samples]:
        table = self._inputs(model, as_table(X, row_names))
        dependence = more_dependence(model, table, **structure)
        table, found = model.labelled(table, y, sample_weight, dependence)
        return table, found.y, found.samples

    def _test_rows(self, model: TunedModel, X: Any, y: Any) -> tuple[Any, Any, Any]:
        table, found = model.labelled(self._inputs(model, X), y)
        return table, found.y, found.rows

    def _predicted(self, X: Table) -> Any:
        """The rows are no longer as the user gave them, so a subclass's `predict` is left out."""
        return self._ask(X, predictions_of)

    def _predictor(self, model: TunedModel) -> Predictor:
        return table_predictor(model, self._settings())

    def _completed(self, report: Report) -> Report:
        return with_choices(report, cast(TunedModel, report.model), as_argument)

    def _attributes(self, model: TunedModel) -> dict[str, Any]:
        features, table, k = model.features, model.features.table, model.vote.k
        attributes = {
            "n_features_in_": len(table.header),
            "n_samples_fit_": model.samples.size,
            "n_dropped_rows_": model.samples.without_target + model.samples.without_values,
            "n_neighbors_": k,
            "weights_": model.vote.weighting,
            "adjust_": model.strength,
            "metric_": features.metric,
            "p_": features.encoder.p,
            "scaling_": features.scaling,
            "column_weights_": dict(
                zip(features.names, features.importances.tolist(), strict=True)
            ),
            "column_kinds_": {column.name: column.kind for column in table.kept},
            "dropped_columns_": dict(table.left_out),
            "leaks_": {n: why for n, why in table.left_out.items() if why == BY_GAPS} | model.leaks,
            "curve_": Curve(**vars(model.curve)),
            "tuning_score_": model.curve.error_at(k),
        }
        if table.named:
            attributes["feature_names_in_"] = np.array(table.header, object)
        if model.output.classes is not None:
            attributes["classes_"] = model.output.classes
            attributes["threshold_"] = model.threshold
        return attributes

    def _to_stored(self, model: TunedModel) -> Any:
        return to_stored(model)

    def _from_stored(self, stored: Any, settings: dict[str, Any]) -> Model:
        return from_stored(stored, settings, classify=isinstance(self, ClassifierMixin))

    def summary(self) -> str:
        """Tell what was chosen, left out and noticed.

        Returns
        -------
        str
            A few sentences, one to a line.

        Examples
        --------
        >>> import nearkin
        >>> model = nearkin.AutoKNNClassifier().fit({"size": [0, 1, 8, 9]}, list("aabb"))
        >>> model.summary().splitlines()[0]
        "Classifying 'target' into 2 classes from 1 column."
        """
        return "\n".join(summary_of(self._fitted_model(), as_argument))

    def plot_column_weights(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how much each column counts in the distance.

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
        >>> model = nearkin.AutoKNNClassifier().fit({"size": [0, 1, 8, 9]}, list("aabb"))
        >>> ax = model.plot_column_weights()
        """
        from nearkin.show.charts import plot_column_weights

        features = self._fitted_model().features
        return plot_column_weights(features.names, features.importances, ax)

    def plot_effects(self, ax: "Sequence[Axes] | None" = None) -> NDArray[np.object_]:
        """Draw the fitted effect of each of the columns that correct the neighbours most.

        Parameters
        ----------
        ax : sequence of matplotlib.axes.Axes, optional
            One for each column to draw. By default, up to six in a new figure.

        Returns
        -------
        ndarray of matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        ValueError
            If the model makes no corrections.

        Examples
        --------
        >>> import nearkin
        >>> table = {"size": [1.5, 2, 4, 7, 8, 9], "price": [15, 21, 39, 72, 80, 88]}
        >>> len(nearkin.AutoKNNRegressor(adjust=True).fit(table, "price").plot_effects())
        1
        """
        from nearkin.show.effects import plot_effects

        return plot_effects(self._fitted_model(), ax)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@public
class AutoKNNClassifier(ClassifierSettings, _Automatic, Classifier):
    """Classify the rows of a table as it comes: numbers, categories, dates and gaps.

    Parameters
    ----------
    {parameters}
    class_weight : dict or "balanced", optional
        Scales each class's votes when a class is picked. The probabilities stay as they are.
    threshold : float, "f1" or dict, optional
        For two classes, the share of the vote from which the rarer one is picked. "f1" chooses it
        on held-out rows, and a dict of one entry says which class is meant.
    any_k : bool, default=False
        Let the chosen k be 1 or even.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in order.
    threshold_ : dict or None
        The class that has a threshold, and that threshold.
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> table = {"acid": [7, 7, 3, 1], "strength": [7, 4, 4, 4]}
    >>> model = nearkin.AutoKNNClassifier().fit(table, ["bad", "bad", "good", "good"])
    >>> model.predict([{"acid": 3, "strength": 5}]).tolist()
    ['good']
    """


@public
class AutoKNNRegressor(TableSettings, _Automatic, Regressor):
    """Predict an amount from a table as it comes: numbers, categories, dates and gaps.

    Its quantiles and intervals are calibrated on the errors of held-out rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> table = {"rooms": [2, 3, 6, 7], "price": [100, 140, 300, 340]}
    >>> model = nearkin.AutoKNNRegressor(2).fit(table, "price")
    >>> model.predict([{"rooms": 2}]).tolist()
    [120.0]
    """
