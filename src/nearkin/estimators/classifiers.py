"""Classification by the neighbours' vote."""

import warnings
from typing import Any

import numpy as np

from nearkin.estimators.answering import Classifying, lazy_on_dask, warn_of_column
from nearkin.estimators.voting import NearestVoting, RadiusVoting, Voting
from nearkin.learn import vote
from nearkin.learn.labels import class_weights, encode, joined_classes
from nearkin.learn.weights import Weighting


class _Classifier(Classifying, Voting):
    class_weight: Any = None
    ties = "first"

    def _take_in(self, y: np.ndarray, *, more: bool = False) -> None:
        if not more:
            warn_of_column(y, 4)
        self._outputs: list[tuple[np.ndarray, np.ndarray]] = [
            joined_classes(*self._outputs[output], column) if more else encode(column)
            for output, column in enumerate(y.reshape(len(y), -1).T)
        ]
        self.outputs_2d_ = len(self._outputs) > 1
        self.classes_ = self._per_output([classes for classes, _ in self._outputs])

    def _expecting(self, classes: Any) -> Any:
        if classes is not None and not self.outputs_2d_:
            ((known, codes),) = self._outputs
            self.classes_, places = joined_classes(known, codes, np.asarray(classes))
            self._outputs, self._studies = [(self.classes_, places[: len(codes)])], {}
        return self

    def _weighed(self, sample_weight: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return sample_weight
        choices = self.class_weight
        choices = choices if isinstance(choices, list) else [choices] * len(self._outputs)
        if len(choices) != len(self._outputs):
            raise ValueError(
                f"class_weight has {len(choices)} entries, but y has {len(self._outputs)} outputs"
            )
        weights = np.ones(len(self._outputs[0][1])) if sample_weight is None else sample_weight
        for choice, (classes, codes) in zip(choices, self._outputs, strict=True):
            weights = weights * class_weights(choice, classes, codes, sample_weight)[codes]
        return weights

    def _per_output(self, results: list[np.ndarray]) -> Any:
        return results if self.outputs_2d_ else results[0]

    def _outlier(self, output: int, queries: np.ndarray) -> Any:
        """The label for these queries, on which nobody votes."""
        raise NotImplementedError

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes. `X=None` predicts each fitted row from the others."""
        ballots, fair, columns = self._ballots(X), self.ties == "share", []
        for output, (classes, codes) in enumerate(self._outputs):
            winners = vote.winners(ballots, codes, len(classes), fair=fair)
            columns.append(classes[winners])
            if len(outliers := (winners == vote.NOBODY).nonzero()[0]):
                columns[-1][outliers] = self._outlier(output, outliers)
        return self._delivered(np.column_stack(columns) if self.outputs_2d_ else columns[0], X)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`; a list per output."""
        ballots, results = self._ballots(X), []
        for output, (classes, codes) in enumerate(self._outputs):
            results.append(vote.shares(ballots, codes, len(classes)))
            if len(outliers := np.isnan(results[-1][:, 0]).nonzero()[0]):
                results[-1][outliers] = classes == self._outlier(output, outliers)
        return self._delivered(self._per_output(results), X)

    def _answered(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.predict(X), self.predict_proba(X).max(axis=1)

    def _targets_of(self, output: int) -> tuple[np.ndarray, np.ndarray]:
        classes, codes = self._outputs[output]
        return codes, classes

    @property
    def _output_count(self) -> int:
        return len(self._outputs)

    @property
    def _y(self) -> np.ndarray:
        """Private in scikit-learn, but its subclasses and recipes read it."""
        columns = [codes for _, codes in self._outputs]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    @property
    def _given_targets(self) -> np.ndarray:
        columns = [classes[codes] for classes, codes in self._outputs]
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(_Classifier, NearestVoting):
    """Classify by the vote of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : str or callable, default="uniform"
        "uniform"; "distance" (1/d, and exact matches take all); "triangular", "epanechnikov" or
        "gaussian", scaled by the distance to the first row left out; or a function of distances.
    {parameters}
    class_weight : dict or "balanced", optional
        Scales the votes of each class's rows.
    ties : {"first", "share"}, default="first"
        With "first", the lower row takes a tied place and the first class wins a tied vote. With
        "share", rows tied at the k-th distance share the last places, and a tied vote goes to
        the class with the nearer neighbour, so that the order of the rows does not matter.

    Examples
    --------
    >>> X, y = [[7, 7], [7, 4], [3, 4], [1, 4]], ["bad", "bad", "good", "good"]
    >>> KNeighborsClassifier(n_neighbors=3).fit(X, y).predict([[3, 7]]).tolist()
    ['good']
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        class_weight: Any = None,
        ties: str = "first",
    ) -> None:
        self._keep(locals())


class RadiusNeighborsClassifier(_Classifier, RadiusVoting):
    """Classify by the vote of all rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`, with kernels scaled by the radius.
    {parameters}
    outlier_label : label, list of labels or "most_frequent", optional
        The answer for a query with no row in reach, which is otherwise an error.
    """

    outlier_label: Any

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Any = None,
        outlier_label: Any = None,
    ) -> None:
        self._keep(locals())

    def _weighed(self, sample_weight: np.ndarray | None) -> np.ndarray | None:
        weights, labels = super()._weighed(sample_weight), self.outlier_label
        if isinstance(labels, str) and labels == "most_frequent":
            labels = [
                classes[np.bincount(codes, sample_weight).argmax()]
                for classes, codes in self._outputs
            ]
        elif labels is not None:
            labels = labels if np.ndim(labels) else [labels] * len(self._outputs)
            if len(labels) != len(self._outputs):
                raise ValueError(
                    f"outlier_label has {len(labels)} labels, but y has {len(self._outputs)} "
                    "outputs"
                )
            for label, (classes, _) in zip(labels, self._outputs, strict=True):
                if np.ndim(label) or np.append(classes, label).dtype != classes.dtype:
                    raise TypeError(
                        f"outlier_label {label!r} is not one label of the classes' dtype, "
                        f"{classes.dtype}"
                    )
        self.outlier_label_ = labels
        return weights

    def _outlier(self, output: int, queries: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {queries!r}, so they have no class; use a "
                "larger radius, or give an outlier_label"
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output][0]:
            message = (
                f"Outlier label {label} is not in training classes, so outliers have probability "
                "0 for all"
            )
            warnings.warn(message, stacklevel=3)
        return label
