"""What a user may fix of an automatic model, checked once for Python and the command line."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

from nearkin.learn import weights as kernels
from nearkin.learn.columns.coding import SCALINGS
from nearkin.learn.tuning.sweep import AMOUNT_SCORES, CLASS_SCORES
from nearkin.search.spaces.catalogue import POWERS, check_metric
from nearkin.search.validation import ParameterError


@dataclasses.dataclass(frozen=True)
class Settings:
    """The parameters of the automatic estimators, which describe them."""

    classifying: bool
    n_neighbors: int | None = None
    weights: str | None = None
    metric: str | None = None
    p: float | None = None
    scaling: str | None = None
    column_weights: Any = None
    scoring: str | None = None
    drop: Any = None
    keep: Any = None
    categorical: Any = None
    missing: Any = None
    progress: bool | None = None
    n_jobs: int | None = None
    device: Any = None
    class_weight: Any = None
    any_k: bool = False

    def __post_init__(self) -> None:
        choices = {
            "weights": kernels.NAMES,
            "metric": (*POWERS, "minkowski", "cosine"),
            "scaling": SCALINGS,
            "scoring": CLASS_SCORES if self.classifying else AMOUNT_SCORES,
            "column_weights": ("equal", "learn"),
            "class_weight": ("balanced",),
        }
        for name, names in choices.items():
            value, mapped = getattr(self, name), name in ("column_weights", "class_weight")
            known = (
                value in names if isinstance(value, str) else mapped and isinstance(value, Mapping)
            )
            if value is not None and not known:
                options = ", ".join(map(repr, names)) + ", a dict" * mapped
                raise ParameterError(f"{name} must be {options} or None, not {value!r}")
        k = self.n_neighbors
        if k is not None and not (isinstance(k, numbers.Integral) and k >= 1):
            raise ParameterError(f"n_neighbors must be a whole number from 1 or None, not {k!r}")
        check_metric(self.metric, self.p)

    @property
    def parameters(self) -> dict[str, Any]:
        """As the estimator takes them."""
        others = ("classifying",) if self.classifying else ("classifying", "class_weight", "any_k")
        return {name: value for name, value in vars(self).items() if name not in others}
