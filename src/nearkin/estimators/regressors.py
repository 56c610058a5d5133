"""Regression by the neighbours' mean."""

from nearkin.estimators.supervised import Regressor
from nearkin.estimators.voting import NearestVoting, RadiusVoting
from nearkin.runtime.public import public


@public
class KNeighborsRegressor(NearestVoting, Regressor):
    """Predict the mean target of the k nearest rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many of the nearest rows count.
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`.
    {parameters}
    temperature : float, default=0.07
        With `weights="softmax"`, a vote falls by a factor of e over this distance.
    ties : {"first", "share"}, default="first"
        Whether the lower row takes a tied place, or all rows tied at the k-th distance share it.
    {recall}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.KNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
    >>> model.predict([[2]]).tolist()
    [2.0]
    """


@public
class RadiusNeighborsRegressor(RadiusVoting, Regressor):
    """Predict the mean target of all rows within a radius, or NaN and a warning if there is none.

    Parameters
    ----------
    radius : float, default=1.0
        How far a neighbour may be. Rows exactly at it count.
    weights : str or callable, default="uniform"
        As for `KNeighborsClassifier`, with kernels scaled by the radius.
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> import nearkin
    >>> model = nearkin.RadiusNeighborsRegressor(2).fit([[0], [1], [8], [9]], [1, 3, 5, 7])
    >>> model.predict([[7]]).tolist()
    [6.0]
    """
