"""Format 3: what is added by a search with a recall. Anything else is in an earlier format."""

from typing import TypedDict

import numpy as np

VERSION = 3


class Aim(TypedDict):
    """What an index holds besides. An estimator has `recall` among its settings."""

    recall: float
    examples: np.ndarray | None  # of the queries that `calibrate` was given
