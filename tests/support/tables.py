"""Seeded tables with every kind of column."""

import numpy as np
import pandas as pd


def customers(rows=200, seed=0):
    """A frame, its classes and its amounts."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "city": rng.choice(["Zürich", "New York", "São Paulo", "Oslo"], rows),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
            "income": rng.integers(900, 90_000, rows),
            "balance": rng.normal(500, 2000, rows).round(2),
            "active": rng.random(rows) < 0.5,
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
        }
    )
    amounts = frame.income / 30_000 + frame.balance / 2000 + (frame.city == "Oslo")
    amounts = (amounts + (frame.joined > "2024") + rng.normal(size=rows) / 2).to_numpy()
    return frame, np.array(["basic", "gold", "silver"])[np.digitize(amounts, [1.7, 3.1])], amounts
