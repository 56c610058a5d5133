"""Classification by the neighbours' vote."""

import dataclasses
from typing import Any

from nearkin.estimators.supervised import Classifier
from nearkin.estimators.voting import NearestVoting, RadiusVoting
from nearkin.runtime.public import public


@public
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class KNeighborsClassifier(NearestVoting, Classifier):
    """Classify by the vote of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many of the nearest rows count.
    weights : str or callable, default="uniform"
        "uniform"; "distance" (1/d, and exact matches take all); "triangular", "peaked",
        "epanechnikov" or "gaussian", scaled by the distance to the first row left out; "softmax";
        or a function of distances.
    {parameters}
    class_weight : dict or "balanced", optional
        Scales the votes of each class's rows.
    temperature : float, default=0.07
        With `weights="softmax"`, a vote falls by a factor of e over this distance.
    ties : {"first", "share"}, default="first"
        With "first", the lower row takes a tied place and the first class wins a tied vote. With
        "share", rows tied at the k-th distance share the last places, and a tied vote goes to
        the class with the nearer neighbour, so that the order of the rows does not matter.
        The vote is then exact, whatever `recall` says.
    {recall}

    Attributes
    ----------
    classes_ : ndarray
        The classes, in order. For several outputs, a list of such arrays.
    outputs_2d_ : bool
        Whether there are several outputs.
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> X, y = [[7, 7], [7, 4], [3, 4], [1, 4]], ["bad", "bad", "good", "good"]
    >>> nearkin.KNeighborsClassifier(n_neighbors=3).fit(X, y).predict([[3, 7]]).tolist()
    ['good']
    """

    class_weight: Any = None


@public
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RadiusNeighborsClassifier(RadiusVoting, Classifier):
    """Classify by the vote of all rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        How far a neighbour may be. Rows exactly at it count.
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`, with kernels scaled by the radius, and no "softmax".
    {parameters}
    outlier_label : label, list of labels or "most_frequent", optional
        The answer for a query with no row in reach, which is otherwise an error.

    Attributes
    ----------
    classes_ : ndarray
        The classes, in order. For several outputs, a list of such arrays.
    outputs_2d_ : bool
        Whether there are several outputs.
    outlier_label_ : list or None
        For each output, the answer for a query with no row in reach.
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.RadiusNeighborsClassifier(2, outlier_label="most_frequent")
    >>> model.fit([[0], [8], [9]], list("abb")).predict([[1], [50]]).tolist()
    ['a', 'b']
    """

    outlier_label: Any = None
