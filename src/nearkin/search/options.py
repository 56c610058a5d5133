"""An index's options, and where they have its rows searched."""

import dataclasses
from typing import Any

from nearkin.runtime import tensors
from nearkin.runtime.threads import thread_count
from nearkin.search import validation
from nearkin.search.approximate.aim import Aim
from nearkin.search.engines.catalogue import ALGORITHMS
from nearkin.search.spaces.catalogue import (
    MetricChoice,
    check_metric,
    device_metric,
    space_for,
    without_alias,
)
from nearkin.search.spaces.space import Space

_DEVICE_COLUMNS = 2**18  # Beyond these, a float32 sum bounds too little.


@dataclasses.dataclass(frozen=True)
class IndexOptions:
    """The parameters of `Index`, which describes them."""

    metric: MetricChoice = None
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    algorithm: str = "auto"
    n_jobs: int | None = None
    device: Any = None
    restored: bool = False  # whether the others come from a saved index
    recall: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", without_alias(self.metric))
        if self.algorithm not in (*ALGORITHMS, "graph"):
            known = ", ".join(ALGORITHMS)
            raise ValueError(f"algorithm {self.algorithm!r} is not one of {known}, graph")
        if self.algorithm == "graph" and self.recall is None:
            raise ValueError("algorithm='graph' is approximate, so it needs a recall, such as 0.95")
        check_metric(self.metric, self.p)
        if not validation.is_recall(self.recall):
            raise ValueError(f"recall must be {validation.RECALL_WORDS}, not {self.recall!r}")

    @property
    def aim(self) -> Aim | None:
        return Aim(float(self.recall)) if self.recall and self.recall < 1 else None

    @property
    def host_algorithm(self) -> str:
        """The name of the exact engine in this process."""
        return "auto" if self.algorithm in ("tensor", "graph") else self.algorithm


class Placement:
    """Where one index keeps its rows, and on how many threads it searches them."""

    def __init__(self, X: Any, options: IndexOptions) -> None:
        self.options = options
        self.threads = thread_count(options.n_jobs)
        self.device, self.why_on_host = self._device_for(X)
        self.home = tensors.device_of(X)  # where answers go if the rows are their own queries

    def _device_for(self, X: Any) -> tuple[Any, str]:
        algorithm, asked = self.options.algorithm, self.options.device
        if algorithm != "tensor" and asked in (None, "cpu") and not tensors.is_off_host(X):
            return None, ""
        device = tensors.device_named(asked or tensors.device_of(X) or "cpu")
        if algorithm != "tensor" and (device.type == "cpu" or algorithm != "auto"):
            return None, ""
        if device.type not in ("cuda", "cpu"):
            return None, f"{device.type} is not known to have exact float64"
        if not self._device_metric():
            return None, "the device engine has only the Euclidean and cosine metrics"
        dense = not (validation.is_sparse(X) or "sparse" in str(getattr(X, "layout", "")))
        if not dense or getattr(X, "shape", (0,))[-1:] > (_DEVICE_COLUMNS,):
            return None, f"the device engine takes dense rows of up to {_DEVICE_COLUMNS:,} columns"
        return device, ""

    def _device_metric(self) -> str | None:
        return device_metric(self.options.metric, self.options.p, self.options.metric_params or {})

    def space(self, X: Any, *, copy: bool, factors: Any = None) -> Space:
        if self.device is None:
            return self._host_space(X, copy=copy, factors=factors)
        from nearkin.search.engines.device.space import DeviceSpace

        return DeviceSpace(X, str(self._device_metric()), self.device, self._host_space, copy)

    def _host_space(self, X: Any, *, copy: bool, factors: Any = None) -> Space:
        options = self.options
        metric = options.metric, options.p, options.metric_params or {}
        copy = copy and not tensors.is_off_host(X)
        rows = tensors.to_host_compactly(X)
        return space_for(
            rows,
            *metric,
            copy=copy,
            threads=self.threads,
            restored=options.restored,
            factors=factors,
        )
