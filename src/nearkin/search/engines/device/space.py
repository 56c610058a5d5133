"""Put rows and queries on the device, with the checks and the messages of the CPU engines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from nearkin.runtime.locks import cached_property
from nearkin.runtime.tensors import from_array, is_tensor, stacked, to_host
from nearkin.search import validation
from nearkin.search.engines.device.distances import lengths_of
from nearkin.search.spaces.metrics import Metric
from nearkin.search.spaces.space import Space

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _as_rows(values: Any, name: str) -> Any:
    """Return a dense tensor of floats as it is, and anything else as the CPU engines take it."""
    if is_tensor(values) and values.dtype in _FLOATS and values.layout == torch.strided:
        return values.detach()
    values = to_host(values)
    return values if validation.is_sparse(values) else validation.as_numbers(values, name)


def _placed(rows: Any, name: str, device: torch.device, *, copy: bool) -> torch.Tensor:
    """Put a table from `_as_rows` on the device, and check that it is finite."""
    if not is_tensor(rows):
        rows = rows.toarray() if validation.is_sparse(rows) else rows
        checked = validation.storage_for(rows, copy=not rows.flags.writeable)
        validation.copy_checked(rows, checked, name, 0)
        return from_array(checked).to(device, copy=copy)
    tensor = rows.to(device, copy=copy, memory_format=torch.contiguous_format)
    if tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
        row = int(torch.stack(tensor.aminmax(dim=1)).isfinite().all(dim=0).byte().argmin())
        wrong = to_host(tensor[row : row + 1])
        validation.copy_checked(wrong, np.empty(wrong.shape), name, row)
    return tensor


class DeviceSpace(Space):
    def __init__(
        self, X: Any, metric: str, device: torch.device, to_space: Callable[..., Space], copy: bool
    ) -> None:
        """`metric` is "euclidean" or "cosine". `to_space` makes the host's space of some rows."""
        validation.check_rows(rows := _as_rows(X, "X"))
        self.source = _placed(rows, "X", device, copy=copy)
        self.lengths = lengths_of(self.source, "X") if metric == "cosine" else None
        self.metric = Metric()
        self.metric.name = metric
        self.device = device
        self._to_space = to_space

    @cached_property
    def on_host(self) -> Space:
        return self._to_space(self.source, copy=False)

    def as_queries(self, values: Any, name: str = "Q") -> torch.Tensor:
        rows = _as_rows(stacked(values), name)
        rows = validation.shaped_queries(rows, self.source.shape[1], name)
        return _placed(rows, name, self.device, copy=False)

    def new_rows(self, given: torch.Tensor, name: str = "X") -> torch.Tensor:
        if self.lengths is not None:
            lengths_of(given, name)
        return given.clone()
