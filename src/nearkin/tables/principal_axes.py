"""The directions in which some rows vary most."""

from typing import Any

import numpy as np

_SPARE = 8  # directions
_PASSES = 4


def principal_axes(rows: Any, count: int) -> np.ndarray:
    """Return up to `count` axes as columns, by seeded power iteration. The rows may be sparse."""
    centre = np.asarray(rows.mean(axis=0))
    width = min(count + _SPARE, *rows.shape)
    scores = np.random.default_rng(0).normal(size=(rows.shape[0], width))
    for _ in range(_PASSES):
        axes = np.linalg.qr(rows.T @ scores - np.outer(centre, scores.sum(axis=0))).Q
        scores = rows @ axes - centre @ axes
    return axes @ np.linalg.svd(scores, full_matrices=False).Vh[:count].T
