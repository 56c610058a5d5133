"""PyTorch tensors in and out, without importing torch for those who never use it."""

import sys
from typing import Any

import numpy as np


def is_tensor(values: Any) -> bool:
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def device_of(values: Any) -> Any:
    """Return a tensor's device, or None for anything else."""
    if type(values) is np.ndarray:
        return None
    if isinstance(values, list | tuple) and values:
        values = values[0]
    return values.device if is_tensor(values) else None


def is_off_host(values: Any) -> bool:
    return is_tensor(values) and values.device.type != "cpu"


def stacked(values: Any) -> Any:
    """Stack a list of tensors as one. Anything else is left as it is."""
    if isinstance(values, list | tuple) and values and all(map(is_tensor, values)):
        if len({tensor.dtype for tensor in values}) > 1:  # torch would round whole numbers.
            return [to_host(tensor) for tensor in values]
        return sys.modules["torch"].stack(list(values))
    return values


def to_host(values: Any) -> Any:
    """Put a tensor's very values in NumPy or SciPy, shared if possible. Others pass through."""
    if (
        type(values) is np.ndarray
        or device_of(values) is None
        or not is_tensor(values := stacked(values))
    ):
        return values
    torch, tensor = sys.modules["torch"], values.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
        tensor = tensor.float()  # NumPy has no bfloat16 or float8
    if tensor.layout == torch.strided or tensor.ndim != 2:
        return tensor.to_dense().numpy(force=True)
    from scipy.sparse import csr_array

    cells = tensor.to_sparse_coo().coalesce()
    return csr_array((cells.values().double().numpy(), cells.indices().numpy()), tensor.shape)


def to_host_compactly(values: Any) -> Any:
    """Do as `to_host` does, but leave bfloat16 that size."""
    values = stacked(values)
    torch = sys.modules.get("torch")
    if (
        torch
        and is_tensor(values)
        and (values.dtype, values.layout) == (torch.bfloat16, torch.strided)
    ):
        return to_host(values.detach().resolve_neg().view(torch.int16)).view(bfloat16())
    return to_host(values)


def bfloat16() -> Any:
    """Return the dtype, which NumPy itself lacks."""
    import ml_dtypes

    return ml_dtypes.bfloat16


def is_bfloat16(values: np.ndarray) -> bool:
    return values.itemsize == 2 and values.dtype.name == "bfloat16"


def from_array(values: np.ndarray) -> Any:
    """Make a tensor on the CPU, which shares the array's memory if torch can."""
    if is_bfloat16(values):
        return from_array(values.view(np.int16)).view(sys.modules["torch"].bfloat16)
    # An axis of length 1 may have any stride, and still count as contiguous.
    odd = any(stride < 0 or stride % values.itemsize for stride in values.strides)
    shared = values.flags.c_contiguous and values.flags.writeable and not odd
    return sys.modules["torch"].from_numpy(values if shared else values.copy())


def on_device(values: Any, device: Any) -> Any:
    """Make an array or tensor a tensor there, or an array if `device` is None.

    Labels that are not numbers stay in NumPy, and float64 stays on the CPU if the device lacks it.
    """
    if device is None:
        return to_host(values)
    if not is_tensor(values) and values.dtype.kind not in "biuf":
        return values
    torch = sys.modules["torch"]
    tensor = values if is_tensor(values) else from_array(values)
    return tensor if tensor.dtype == torch.float64 and device.type == "mps" else tensor.to(device)


def device_named(device: Any) -> Any:
    """Return the torch device, once it is known to be there."""
    try:
        import torch
    except ImportError:
        raise ImportError(
            f"device={device!r} needs PyTorch; install nearkin with its torch extra"
        ) from None
    try:
        named = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"device={device!r} is not a device, such as 'cpu', 'cuda' or 'cuda:1'"
        ) from None
    backend: Any = getattr(torch, named.type, None)
    count = getattr(backend, "device_count", int)()
    if (named.index or 0) >= count:
        raise ValueError(
            f"device={device!r} is not there: torch {torch.__version__} sees {count} "
            f"{named.type} devices; leave out `device` to search on the CPU"
        )
    if named.index is None and named.type != "cpu" and hasattr(backend, "current_device"):
        # A bare "cuda" would follow the current device, and leave the rows behind.
        return torch.device(named.type, backend.current_device())
    return named
