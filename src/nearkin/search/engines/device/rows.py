"""Put rows and queries on the device, with the checks and the messages of the CPU engines."""

from typing import Any

import numpy as np
import torch

from nearkin.runtime.tensors import from_array, is_tensor, stacked, to_host
from nearkin.search import validation
from nearkin.search.engines.device.distances import lengths_of

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def as_rows(values: Any, name: str) -> Any:
    """A dense tensor of floats as it is, and anything else as the CPU engines take it."""
    if is_tensor(values) and values.dtype in _FLOATS and values.layout == torch.strided:
        return values.detach()
    values = to_host(values)
    return values if validation.is_sparse(values) else validation.as_table(values, name)


def placed(rows: Any, name: str, device: torch.device, *, copy: bool) -> torch.Tensor:
    """A table from `as_rows`, on the device and known to be finite."""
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


def as_queries(values: Any, columns: int, device: torch.device) -> torch.Tensor:
    return placed(
        validation.shaped_queries(as_rows(stacked(values), "Q"), columns), "Q", device, copy=False
    )


def new_rows(values: Any, columns: int, device: torch.device, metric: str) -> torch.Tensor:
    given = validation.shaped_queries(as_rows(stacked(values), "X"), columns, "X")
    rows = placed(given, "X", device, copy=True)
    if metric == "cosine":
        lengths_of(rows, "X")
    return rows
