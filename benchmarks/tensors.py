"""Time nearkin on tensors beside chunked `torch.cdist` + `topk`, build plus query.

    python tensors.py [cpu] [cuda] [more]

By default, the CPU job and, if there is a GPU, the two main GPU jobs. `more` adds other shapes.
cdist gets the best of several chunk sizes. On a GPU it is also timed with TF32 allowed.
"""

import functools
import sys
import time
from collections.abc import Callable

import torch

import nearkin

# rows, queries, columns, k, metric, data
JOBS = {
    "cpu": [(100_000, 10_000, 128, 10, "euclidean", "normal")],
    "cuda": [(1_000_000, 10_000, d, 10, "euclidean", "normal") for d in (128, 768)],
    "more": [
        (1_000_000, 10_000, 768, 10, "cosine", "topics"),
        (1_000_000, 10_000, 384, 100, "euclidean", "topics"),
        (1_000_000, 10_000, 128, 10, "euclidean", "tight"),
        (1_000_000, 10_000, 3, 10, "euclidean", "normal"),
        (10_000_000, 2000, 96, 10, "euclidean", "normal"),
        (100_000, 10_000, 128, 10, "euclidean", "normal"),
        (1_000_000, 100, 768, 10, "euclidean", "normal"),
        (10_000, 1000, 128, 10, "euclidean", "normal"),
    ],
}


def make(data: str, rows: int, columns: int, device: str) -> torch.Tensor:
    """Normal rows; or rows around 1,000 centres, with an offset as embeddings have."""
    draw = functools.partial(torch.randn, device=device)
    torch.manual_seed(0)
    if data == "normal":
        return draw(rows, columns)
    centres = draw(1000, columns) + draw(columns)
    spread = 0.7 if data == "topics" else 0.01
    return centres[torch.randint(1000, (rows,), device=device)] + spread * draw(rows, columns)


def by_cdist(X: torch.Tensor, Q: torch.Tensor, k: int, metric: str, chunk: int) -> torch.Tensor:
    if metric == "cosine":  # a bare product is the faster way to write it
        X, Q = (torch.nn.functional.normalize(table) for table in (X, Q))
        return torch.cat([(part @ X.T).topk(k).indices for part in Q.split(chunk)])
    return torch.cat([torch.cdist(part, X).topk(k, largest=False)[1] for part in Q.split(chunk)])


def best_of(runs: int, job: Callable[[], object]) -> float:
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def race(device: str, rows: int, count: int, columns: int, k: int, metric: str, data: str) -> None:
    X, Q = make(data, rows + count, columns, device).split([rows, count])
    chunks = [2**power // rows for power in ((23, 25, 27) if device == "cpu" else (29, 31))]

    def peer() -> float:
        jobs = (functools.partial(by_cdist, X, Q, k, metric, chunk) for chunk in chunks)
        return min(best_of(1 if device == "cpu" else 2, job) for job in jobs)

    theirs = peer()
    ours = best_of(3, lambda: nearkin.Index(X, metric).query(Q, k))
    index = nearkin.Index(X, metric)
    again = best_of(3, lambda: index.query(Q, k))
    found = index.query(Q, k).indices
    points = [table.double() for table in (X, Q[:16])]
    if metric == "cosine":
        points = [torch.nn.functional.normalize(table) for table in points]
    for query, answer in zip(points[1], found, strict=False):
        truth = (points[0] - query).square_().sum(dim=1).topk(k, largest=False).indices
        assert answer.equal(truth), "wrong neighbours"
    wrong = (by_cdist(X, Q, k, metric, chunks[0]).sort()[0] != found.sort()[0]).any(dim=1)
    line = (
        f"{device} {rows:,} x {columns}, {count:,} queries, k={k}, {metric}, {data}: "
        f"{theirs / ours:.1f}x. nearkin {ours:.4f} s (query alone {again:.4f}), "
        f"torch {theirs:.4f} s [{wrong.float().mean():.2%} wrong]"
    )
    if device == "cuda":
        torch.set_float32_matmul_precision("high")
        line += f", with TF32 {peer():.4f} s"
        torch.set_float32_matmul_precision("highest")
    print(f"{line}\n    {index.plan}", flush=True)


if __name__ == "__main__":
    gpu = torch.cuda.is_available()
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name() if gpu else 'no GPU'}")
    for group in sys.argv[1:] or ["cpu", "cuda"][: 1 + gpu]:
        for job in JOBS[group]:
            race("cuda" if gpu and group != "cpu" else "cpu", *job)
