"""More shapes of search, for `race.py --fresh`: the kinds of data that users bring."""

import numpy as np
from workloads import Split, Workload, fashion, hold_out, mlbench, synthetic


def raw_table(n: int, d: int, queries: int) -> Split:
    """Unscaled columns: amounts, counts, flags and measurements, over six orders of magnitude."""
    rng = np.random.default_rng(d)
    size = n + queries
    kinds = (
        lambda: rng.lognormal(size=size) * 10 ** rng.uniform(-1, 4),
        lambda: rng.poisson(10 ** rng.uniform(0, 2), size),
        lambda: rng.random(size) < 0.3,
        lambda: rng.normal(5, 1, size) * 10 ** rng.uniform(-2, 3),
    )
    return hold_out(np.column_stack([kinds[j % 4]() for j in range(d)]), queries)


def laser_scan(n: int, queries: int) -> Split:
    """A simulated scanner in a street, in map coordinates, to the millimetre, in scan order."""
    rng = np.random.default_rng(1)
    turn, tilt = np.linspace(0, 2 * np.pi, n), rng.uniform(-1.2, 0.5, n)
    rays = np.column_stack([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    ranges = np.min(
        np.array([120, 9, 1.8]) / np.maximum(np.c_[abs(rays[:, :2]), -rays[:, 2]], 1e-9), 1
    )
    points = rays * (ranges + 0.004 * rng.normal(size=n))[:, None] + [512_000, 5_403_000, 310]
    return hold_out(points.round(3), queries)


def low_rank(n: int, d: int, decay: float, queries: int) -> Split:
    """Topics, with a spread that falls off as a power, turned so that every column takes part."""
    rng = np.random.default_rng([n, d])
    rank, size = min(d, 512), n + queries
    latent = rng.normal(size=(300, rank))[rng.integers(300, size=size)] + rng.normal(
        size=(size, rank)
    )
    latent *= np.arange(1, rank + 1) ** -decay
    return hold_out(latent.astype(np.float32) @ rng.standard_normal((rank, d), np.float32), queries)


def descriptors() -> Split:
    """SIFT-like bytes: 8 gradient directions in 4 x 4 patches of each Fashion-MNIST image."""
    images = np.concatenate(fashion()).reshape(-1, 28, 28)
    down, across = np.gradient(images, axis=(1, 2))
    direction, strength = np.floor(np.arctan2(down, across) * 4 / np.pi) % 8, np.hypot(down, across)
    bins = [(strength * (direction == b)).reshape(-1, 4, 7, 4, 7).sum((2, 4)) for b in range(8)]
    rows = np.stack(bins, -1).reshape(-1, 128)
    rows *= 512 / np.linalg.norm(rows, axis=1, keepdims=True)
    return hold_out(rows.clip(0, 255).astype(np.uint8), 10_000)


def whole_numbers(n: int, d: int, levels: int, queries: int) -> Split:
    rows = np.random.default_rng(d).integers(levels, size=(n + queries, d))
    return hold_out(rows.astype(np.float32), queries)


def sentinel(n: int, d: int, queries: int) -> Split:
    rows = np.random.default_rng(d).normal(size=(n + queries, d))
    rows[rows[:, 0] > 0.5, 0] = -999_999_999
    return hold_out(rows, queries)


def against_itself(split: Split) -> Split:
    return split[0], split[0]


FRESH = {
    "raw-table-12": Workload(lambda: raw_table(300_000, 12, 50_000)),
    "raw-table-60": Workload(lambda: raw_table(200_000, 60, 10_000)),
    "raw-table-60-l1": Workload(lambda: raw_table(200_000, 60, 2_000), "manhattan"),
    "satellite-36": Workload(lambda: mlbench("Satellite", 4_435)),
    "laser-3": Workload(lambda: laser_scan(2_000_000, 300_000), k=20),
    "laser-3-k1": Workload(lambda: laser_scan(2_000_000, 1_000_000), k=1),
    "uniform-1": Workload(lambda: synthetic("uniform", 500_000, 1, 200_000, np.float64), k=5),
    "uniform-2-k1000": Workload(lambda: synthetic("uniform", 300_000, 2, 10_000), k=1_000),
    "uniform-3-k100": Workload(lambda: synthetic("uniform", 300_000, 3, 50_000), k=100),
    "gauss-4-l1": Workload(lambda: synthetic("gauss", 300_000, 4, 100_000), "manhattan"),
    "gauss-5-all": Workload(lambda: against_itself(synthetic("gauss", 200_000, 5, 0)), k=30),
    "gauss-12": Workload(lambda: synthetic("gauss", 100_000, 12, 10_000, np.float64)),
    "gauss-20-k1": Workload(lambda: synthetic("gauss", 100_000, 20, 10_000), k=1),
    "gauss-50-all": Workload(lambda: against_itself(synthetic("gauss", 30_000, 50, 0)), k=30),
    "gauss-64-k1000": Workload(lambda: synthetic("gauss", 100_000, 64, 2_000), k=1_000),
    "gauss-3072": Workload(lambda: synthetic("gauss", 20_000, 3_072, 2_000)),
    "low-rank-256": Workload(lambda: low_rank(200_000, 256, 1.0, 5_000)),
    "low-rank-1536-cosine": Workload(lambda: low_rank(50_000, 1_536, 0.5, 3_000), "cosine", 100),
    "descriptors-128": Workload(descriptors),
    "binary-100": Workload(lambda: whole_numbers(100_000, 100, 2, 5_000)),
    "repeats-4": Workload(lambda: whole_numbers(200_000, 4, 5, 20_000)),
    "sentinel-5": Workload(lambda: sentinel(200_000, 5, 50_000)),
    "few-queries-128": Workload(lambda: synthetic("gauss", 500_000, 128, 5)),
    "some-queries-128": Workload(lambda: synthetic("gauss", 500_000, 128, 100)),
    "some-queries-3": Workload(lambda: synthetic("uniform", 1_000_000, 3, 100)),
    "small-4": Workload(lambda: synthetic("gauss", 2_000, 4, 2_000), k=5),
    "small-100": Workload(lambda: synthetic("gauss", 2_000, 100, 1_000), k=5),
}
