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


def reviews(rows, seed=0):
    """A few words among many say whether the writer liked it."""
    rng = np.random.default_rng(seed)
    liked = rng.random(rows) < 0.5
    verdicts = np.array(
        [["bitter", "stale", "refund", "awful"], ["fresh", "tasty", "again", "love"]]
    )
    texts = [
        " ".join(rng.permutation([*rng.choice(own, 2), *(f"w{n}" for n in rng.zipf(1.3, 9) % 500)]))
        for own in verdicts[liked * 1]
    ]
    table = {"review": texts, "price": rng.integers(2, 30, rows), "liked": liked}
    return pd.DataFrame(table)


def flats(rows, seed=0, longitude=10.7):
    """Rents fall with the distance from the centre of a northern town."""
    rng = np.random.default_rng(seed)
    north, east = rng.normal(0, 5, (2, rows))
    sqm = rng.integers(20, 120, rows)
    return pd.DataFrame(
        {
            "lat": 60 + north / 111.2,
            "sqm": sqm,
            "lon": (longitude + east / 55.6 + 180) % 360 - 180,
            "rent": 8 * sqm + 900 * np.exp(-np.hypot(north, east) / 5) + rng.normal(0, 15, rows),
        }
    )


def embedded(rows, seed=0):
    rng = np.random.default_rng(seed)
    topic = rng.integers(3, size=rows)
    vectors = np.eye(3, 24)[topic] * 3 + rng.normal(size=(rows, 24))
    return pd.DataFrame({"e": list(vectors), "age": rng.integers(18, 80, rows), "topic": topic})
