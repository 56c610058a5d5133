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


def houses(rows, seed=0):
    rng = np.random.default_rng(seed)
    sqm, town = rng.integers(40, 250, rows), rng.integers(3, size=rows)
    price = (2800 * sqm + 45_000 * town) * rng.lognormal(0, 0.06, rows)
    return pd.DataFrame(
        {
            "rooms": (sqm / 45 + rng.normal(0, 0.8, rows)).round().clip(1),
            "town": np.array(["Ashby", "Brill", "Coombe"])[town],
            "sqm": sqm * 1.0,
            "price": price.round(-3),
        }
    )[["sqm", "rooms", "town", "price"]]


def visits(seed=0):
    """Each customer's rows are alike, and their class is a matter of chance."""
    rng = np.random.default_rng(seed)
    who = np.arange(120).repeat(5)
    return pd.DataFrame(
        {
            "customer_id": 1000 + 7 * who,
            "age": rng.uniform(18, 80, 120).round(1)[who],
            "basket": rng.uniform(10, 200, 120)[who] + rng.normal(size=600),
            "churned": rng.choice(["yes", "no"], 120)[who],
        }
    )


def random_walk(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "date": pd.date_range("2023-01-01", periods=400),
            "promo": rng.integers(2, size=400),
            "sales": 200 + rng.normal(0, 3, 400).cumsum(),
        }
    )


def weekends():
    dates = pd.date_range("2024-01-01", periods=98)
    noise = np.random.default_rng(0).normal(0, 4, 98)
    return pd.DataFrame(
        {"date": dates, "sales": (100 + 80 * (dates.day_of_week > 4) + noise).round(1)}
    )
