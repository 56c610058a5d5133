"""Estimators on Dask: one model sent to every worker, or one whose rows are spread over them."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed

from nearkin.neighbors.ballots import Vote
from nearkin.neighbors.classes import encode_classes
from nearkin.neighbors.model import Model, Question, probabilities_of
from nearkin.neighbors.pool import Pool
from nearkin.neighbors.samples import Samples, checked_weights
from nearkin.neighbors.targets import Output, Targets, name_of
from nearkin.neighbors.weights import KERNELS
from nearkin.search.alignment import in_order_of, queries_for
from nearkin.search.distributed.index import (
    ClusterIndex,
    QueryBlock,
    as_array,
    chunks_of,
    stacked,
    task,
)
from nearkin.search.distributed.shards import Found
from nearkin.search.protocol import Listed
from nearkin.search.validation import is_dask


def spread_targets(
    X: Any, y: Any, sample_weight: Any, settings: dict[str, Any], classify: bool
) -> tuple[Targets, Samples, dict[str, Any]]:
    """Return a row for each class of each chunk with its total weight, and the shards' cargo.

    The rows' own targets and weights stay with them.
    """
    rows, class_weight = as_array(X, "X"), settings.get("class_weight")

    def beside(values: Any, name: str) -> Any:
        array = as_array(values, name) if is_dask(values) else da.from_array(np.asarray(values))
        if array.shape != rows.shape[:1]:
            raise ValueError(
                f"on a cluster, {name} needs shape {rows.shape[:1]}, not {array.shape}"
            )
        return array.rechunk(rows.chunks[:1])

    values, weights = beside(y, "y"), da.ones(len(rows), chunks=rows.chunks[:1])
    weights = weights if sample_weight is None else beside(sample_weight, "sample_weight")
    pairs = zip(chunks_of(values), chunks_of(weights), strict=True)
    sums = dask.compute(*(task(_totals, a[0], b[0], classify) for a, b in pairs))
    labels, totals = (np.concatenate(parts) for parts in zip(*sums, strict=True))
    checked_weights(totals, len(totals), "sample_weight")
    targets = Targets.of(labels, name_of(y), classify=classify)._replace(float32=False)
    codes, classes = targets.outputs[0]
    if classes is not None:
        factors, scaled = np.zeros(len(classes)), targets.row_weights(totals, class_weight)
        np.maximum.at(factors, codes, scaled / np.where(totals, totals, 1))
        coded = functools.partial(_codes, classes)
        values = values.map_blocks(coded, dtype=np.int64, meta=np.empty(0, int))
        weights = weights * values.map_blocks(factors.take, meta=np.empty(0))
    weighted = sample_weight is not None or class_weight is not None
    spread = {"cargo": [values, weights], "mask": weights > 0} if weighted else {"cargo": [values]}
    return targets, Samples(len(totals), weights=totals), spread


def _totals(y: np.ndarray, weights: np.ndarray, classify: bool) -> tuple[np.ndarray, np.ndarray]:
    if np.any(weights):
        checked_weights(weights, len(y), "sample_weight")
    ((values, classes),) = Targets.of(np.asarray(y), "", classify=classify).outputs
    if classes is None:
        total = np.array([weights.sum()], np.float64)
        return values @ weights / np.where(total, total, 1), total
    return classes, np.bincount(values, weights)


def _codes(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    places = {label: code for code, label in enumerate(classes.tolist())}
    met, codes = encode_classes(np.asarray(y))
    return np.array([places[label] for label in met.tolist()], np.int64)[codes] if len(y) else codes


def lazy_answer(model: Model, X: Any, question: Question, ask: Callable[[Any], Any]) -> Any:
    """Answer each block of `X`, as a Dask collection of its kind. `ask` answers one block."""
    if model.pool.search.is_distributed:
        return _spread_answer(model, X, question)
    features, rows = model.features, np.arange(model.samples.size)
    voter = rows[:1] if model.pool.weights is None else rows[model.pool.weights > 0][:1]
    sample = model.ask(features.inputs(voter, rows), question)
    if isinstance(sample, list):
        raise ValueError("on Dask, probabilities are given for one target at a time")
    sent = delayed(ask, traverse=False, pure=False)  # It is one key, which a worker fetches once.
    if not hasattr(X, "map_partitions"):
        chunks = chunks_of(as_array(in_order_of(features.header, X, "X"), "X"))
        parts = [task(operator.call, sent, chunk) for chunk, _, _ in chunks]
        return stacked(parts, [size for _, _, size in chunks], sample)
    import dask.dataframe as dd

    names = model.output.classes if question is probabilities_of else None
    parts = [task(_framed_answer, part, sent, sample, names) for part in X.to_delayed()]
    meta = _framed_answer(dd.utils.make_meta(X), ask, sample, names)
    divisions = X.divisions if X.known_divisions else None
    return dd.from_delayed(parts, meta, divisions, verify_meta=False)


def _framed_answer(frame: Any, ask: Callable[[Any], Any], sample: np.ndarray, names: Any) -> Any:
    import pandas as pd

    values = ask(frame) if len(frame) else sample[:0]
    if values.ndim == 1:
        return pd.Series(values, frame.index, name="prediction")
    return pd.DataFrame(values, frame.index, names)


def _spread_answer(model: Model, X: Any, question: Question) -> Any:
    index = cast(ClusterIndex, model.pool.search)
    X = queries_for(model.features.header, model.features.metric, X, "X")
    blocks, vote, size = index.blocks(X), model.vote, index.size - (X is None)
    if not vote.by_radius:
        shape = np.empty((sum(block.size for block in blocks), 0))
        vote = model.pool.feasible(vote, None if X is None else shape)
    # The workers need only the rule of the vote, the classes and the answer for outliers.
    absent: Any = None
    settings = {"outlier_label": model.outlier_labels}
    bare = Model(absent, absent, model.targets, model.samples, vote, settings)
    sent = delayed(bare, traverse=False, pure=False)
    parts = [task(_voted, sent, question, size, *_voters(index, b, vote, size)) for b in blocks]
    lone = Pool(Listed(1, nearest=(np.zeros((1, 1)), np.zeros((1, 1), int))), 1, None)
    sample = question(dataclasses.replace(bare, pool=lone, vote=Vote(1)), ())
    answer = stacked(parts, [block.size for block in blocks], sample)
    return answer if X is None or is_dask(X) else answer.compute()


def _voters(index: ClusterIndex, block: QueryBlock, vote: Vote, size: int) -> tuple[Any, Any]:
    """Find the nearest rows and those within a radius, as far as the vote can ask for them."""
    if vote.by_radius:
        return None, index.within(block, vote.radius, by_row=True)
    index = index.exact() if vote.share_ties else index
    further = vote.share_ties or (isinstance(vote.weighting, str) and vote.weighting in KERNELS)
    nearest = index.nearest(block, min(vote.k + further, size))
    if not vote.share_ties:
        return nearest, None
    return nearest, index.within(block, task(_edges, nearest, vote.k), by_row=False)


def _edges(nearest: Found, k: int) -> np.ndarray:
    return nearest.rows.distances[nearest.rows.offsets[:-1] + k - 1]


def _voted(
    bare: Model, question: Question, size: int, nearest: Found | None, within: Found | None
) -> Any:
    """Ask a model whose training rows are those that were found, laid end to end."""
    cargo = zip(*(found.cargo for found in (nearest, within) if found), strict=True)
    values, *weights = map(np.concatenate, cargo)
    lists, first = dict[str, Any](), 0
    if nearest:
        distances = nearest.rows.distances.reshape(len(nearest.rows.offsets) - 1, -1)
        lists["nearest"] = distances, np.arange(distances.size).reshape(distances.shape)
        first = distances.size
    if within:
        lists["within"] = *within.rows[:2], np.arange(first, len(values))
    classes = bare.output.classes
    output = Output(values.astype(np.float64) if classes is None else values, classes)
    pool = Pool(Listed(size, **lists), size, weights[0] if weights else None)
    targets = bare.targets._replace(outputs=(output,))
    return question(dataclasses.replace(bare, pool=pool, targets=targets), ())
