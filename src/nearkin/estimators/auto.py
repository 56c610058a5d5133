"""Estimators that take a table as it comes, and make every choice themselves."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from sklearn.base import ClassifierMixin

from nearkin.estimators.supervised import Classifier, Regressor, Supervised, as_row, warn_of_column
from nearkin.explain.report import Report, with_choices
from nearkin.explain.summary import summary_of
from nearkin.neighbors.model import Model
from nearkin.neighbors.samples import Samples
from nearkin.runtime import tensors
from nearkin.runtime.public import public
from nearkin.show.results import Curve
from nearkin.tables.conversion import as_table
from nearkin.tables.table import Table, as_argument
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.fitting import fit_table, table_predictor
from nearkin.tuning.settings import ClassifierSettings, TableSettings, check_table_settings
from nearkin.tuning.stored import from_stored, to_stored
from nearkin.tuning.tuned_model import TunedModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARAMETERS = """n_neighbors : int, optional
        How many rows vote. This and the next five are chosen by leave-one-out unless given.
    weights : {"uniform", "distance", "triangular", "epanechnikov", "gaussian"}, optional
        How a vote falls off with distance.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine"}, optional
        The distance between scaled rows.
    p : float, optional
        Minkowski's power.
    scaling : {"standard", "rank", "range", "none"}, optional
        How numbers are brought to one scale.
    column_weights : "equal", "learn" or dict, optional
        A column that a dict does not name has weight 1. With `scaling="none"`, weights are equal
        unless "learn" is given.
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
    column_weights_, column_kinds_ : dict
        The weight and the kind of each column that is used.
    dropped_columns_, leaks_ : dict
        The columns that are left out, and those that give the target away, with the reasons.
    curve_ : Curve
        The error of each k that was tried.
    tuning_score_ : float
        The error that made the choices. It flatters them: `evaluate` gives an honest figure.
    n_samples_fit_, n_dropped_rows_ : int
        How many rows are used, and how many had no target.
    n_features_in_ : int
        How many columns there were, besides the target.
    feature_names_in_ : ndarray of str
        Their names, if they had any."""


class _Automatic(Supervised):
    _FIXED_BY_FIT = ("device",)
    _DOC_PARTS: ClassVar[dict[str, str]] = {"parameters": _PARAMETERS, "attributes": _ATTRIBUTES}

    def _check(self, settings: dict[str, Any]) -> None:
        check_table_settings(settings, classify=isinstance(self, ClassifierMixin))

    def _fit(self, X: Any, y: Any, sample_weight: Any, row_names: Any) -> Model:
        warn_of_column(y)
        settings = self._settings() | {"device": self.device or tensors.device_of(X)}
        classify = isinstance(self, ClassifierMixin)
        return fit_table(as_table(X, row_names), y, sample_weight, settings, classify=classify)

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
        self, model: TunedModel, X: Any, y: Any, sample_weight: Any, row_names: Any
    ) -> tuple[Any, np.ndarray, Samples]:
        table, found = model.labelled(self._inputs(model, as_table(X, row_names)), y, sample_weight)
        return table, found.y, found.samples

    def _test_rows(self, model: TunedModel, X: Any, y: Any) -> tuple[Any, Any, Any]:
        table, found = model.labelled(self._inputs(model, X), y)
        return table, found.y, found.rows

    def _predicted(self, X: Table) -> Any:
        """The rows are no longer as the user gave them, so a subclass's `predict` is left out."""
        return self._ask(X, Model.predict)

    def _predictor(self, model: TunedModel) -> Predictor:
        return table_predictor(model, self._settings())

    def _completed(self, report: Report) -> Report:
        return with_choices(report, cast(TunedModel, report.model), as_argument)

    def _attributes(self, model: TunedModel) -> dict[str, Any]:
        features, table, k = model.features, model.features.table, model.vote.k
        attributes = {
            "n_features_in_": len(table.header),
            "n_samples_fit_": model.samples.size,
            "n_dropped_rows_": model.samples.without_target,
            "n_neighbors_": k,
            "weights_": model.vote.weighting,
            "metric_": features.metric,
            "p_": features.encoder.p,
            "scaling_": features.scaling,
            "column_weights_": dict(
                zip(features.names, features.importances.tolist(), strict=True)
            ),
            "column_kinds_": {column.name: column.kind for column in table.kept},
            "dropped_columns_": dict(table.left_out),
            "leaks_": dict(model.leaks),
            "curve_": Curve(**vars(model.curve)),
            "tuning_score_": model.curve.error_at(k),
        }
        if table.named:
            attributes["feature_names_in_"] = np.array(table.header, object)
        if model.output.classes is not None:
            attributes["classes_"] = model.output.classes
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
        Scales the votes of each class's rows.
    any_k : bool, default=False
        Let the chosen k be 1 or even.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in order.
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
