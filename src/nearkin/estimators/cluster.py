"""Estimators on Dask: one model sent to every worker, or one whose rows are spread over them."""

import copy
import functools
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin.learn.labels import checked_weights, encode
from nearkin.learn.weights import KERNELS
from nearkin.search.alignment import in_order_of, queries_for
from nearkin.search.distributed.index import Block, ClusterIndex, as_array, chunks_of, stacked, task
from nearkin.search.distributed.shards import Found, merged
from nearkin.search.validation import is_dask


def fit_spread(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Targets and weights stay with their rows. Only the classes and their totals are fetched."""
    rows = as_array(X, "X")

    def beside(values: Any, name: str) -> Any:
        array = as_array(values, name) if is_dask(values) else da.from_array(np.asarray(values))
        if array.shape != rows.shape[:1]:
            raise ValueError(
                f"on a cluster, {name} needs shape {rows.shape[:1]}, not {array.shape}"
            )
        return array.rechunk(rows.chunks[:1])

    targets = beside(y, "y")
    weights = (
        da.ones(len(rows), chunks=rows.chunks[:1])
        if sample_weight is None
        else beside(sample_weight, "sample_weight")
    )
    pairs = zip(chunks_of(targets), chunks_of(weights), strict=True)
    sums = dask.compute(*(task(_totals, clone(model), a[0], b[0]) for a, b in pairs))
    labels, totals = (np.concatenate(parts) for parts in zip(*sums, strict=True))
    checked_weights(totals, len(totals), "sample_weight")
    model._take_in(labels)  # one row for each class of each chunk
    scaled = model._weighed(totals)
    factors = np.zeros(len(model.classes_)) if is_classifier(model) else None
    if factors is not None:
        np.maximum.at(factors, model._outputs[0][1], scaled / np.where(totals, totals, 1))
        targets = targets.map_blocks(
            functools.partial(_codes, model.classes_), dtype=np.int64, meta=np.empty(0, int)
        )
        weights = weights * targets.map_blocks(factors.take, meta=np.empty(0))
    weighted = sample_weight is not None or getattr(model, "class_weight", None) is not None
    model._fit(X, cargo=[targets, weights][: 1 + weighted], mask=weights > 0 if weighted else None)
    model._sample_weight, model._studies = None, {}


def _totals(model: Any, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if np.any(weights):
        checked_weights(weights, len(y), "sample_weight")
    if is_classifier(model):
        classes, codes = encode(np.asarray(y))
        return classes, np.bincount(codes, weights)
    model._take_in(y)
    return y[:1], np.array([weights.sum()], np.float64)


def _codes(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    places = {label: code for code, label in enumerate(classes.tolist())}
    met, codes = encode(np.asarray(y))
    return np.array([places[label] for label in met.tolist()], np.int64)[codes] if len(y) else codes


def lazy_answer(model: Any, method: str, X: Any, *arguments: Any) -> Any:
    """A method's answer for each block of `X`, as a Dask collection of the same kind."""
    check_is_fitted(model)
    if isinstance(getattr(model, "_index", None), ClusterIndex):
        return _spread_answer(model, method, X, arguments)
    rows = np.arange(model.n_samples_fit_)
    voter = rows[:1] if getattr(model, "_allowed", None) is None else rows[model._allowed][:1]
    unnamed = copy.copy(model)
    vars(unnamed).pop("feature_names_in_", None)
    sample = getattr(unnamed, method)(model._rows(voter, rows), *arguments)
    if isinstance(sample, list):
        raise ValueError("on Dask, probabilities are given for one target at a time")
    sent = delayed(model, traverse=False, pure=False)  # one key, which each worker fetches once
    if not hasattr(X, "map_partitions"):
        chunks = chunks_of(as_array(in_order_of(model._names, X, "X"), "X"))
        parts = [task(_called, chunk, sent, method, arguments) for chunk, _, _ in chunks]
        return stacked(parts, [size for _, _, size in chunks], sample)
    import dask.dataframe as dd

    names = model.classes_ if method == "predict_proba" else None
    parts = [
        task(_framed_answer, part, sent, method, arguments, sample, names)
        for part in X.to_delayed()
    ]
    meta = _framed_answer(X._meta, model, method, arguments, sample, names)
    return dd.from_delayed(
        parts, meta, X.divisions if X.known_divisions else None, verify_meta=False
    )


def _called(rows: Any, model: Any, method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(model, method)(rows, *arguments)


def _framed_answer(
    frame: Any, model: Any, method: str, arguments: Any, sample: np.ndarray, names: Any
) -> Any:
    import pandas as pd

    values = _called(frame, model, method, arguments) if len(frame) else sample[:0]
    if values.ndim == 1:
        return pd.Series(values, frame.index, name="prediction")
    return pd.DataFrame(values, frame.index, names)


def _spread_answer(model: Any, method: str, X: Any, arguments: tuple[Any, ...]) -> Any:
    index, bare = model._index, copy.copy(model)
    bare._index, bare.n_samples_fit_ = None, index.size - (X is None)
    bare._row_weights = None
    X = queries_for(model._names, model.metric, X, "X")
    blocks, sent = index.blocks(X), delayed(bare, traverse=False, pure=False)
    parts = [task(_voted, _voters(bare, index, block), sent, method, arguments) for block in blocks]
    if method == "predict_proba":
        sample = np.empty((0, len(model.classes_)))
    elif is_classifier(model):
        sample = model.classes_
    else:
        sample = np.empty((0, *map(len, arguments)))
    answer = stacked(parts, [block.size for block in blocks], sample)
    return answer if X is None or is_dask(X) else answer.compute()


def _voters(model: Any, index: ClusterIndex, block: Block) -> Any:
    """All the rows that the vote on a block of queries can ask for."""
    if not hasattr(model, "n_neighbors"):
        return index.within(block, model.radius, by_row=True)
    k = model._checked_k(None, np.empty((block.size, 0)))
    further = model.ties == "share" or (isinstance(model.weights, str) and model.weights in KERNELS)
    found = index.nearest(block, min(k + further, model.n_samples_fit_))
    if model.ties != "share":
        return found
    return task(_either, found, index.within(block, task(_edges, found, k), by_row=False))


def _edges(found: Found, k: int) -> np.ndarray:
    return found.query(None, k).distances[:, -1]


def _either(nearest: Found, tied: Found) -> Found:
    """For each query, the longer of two lists of which one starts the other."""
    longer = np.diff(tied.rows.offsets) > np.diff(nearest.rows.offsets)
    parts = [nearest.only(~longer[nearest.rows.owners]), tied.only(longer[tied.rows.owners])]
    return merged(parts, None, False)


def _voted(found: Found, model: Any, method: str, arguments: tuple[Any, ...]) -> Any:
    """The model's own method, with the rows that were found standing in for its index."""
    local, (targets, *weights) = copy.copy(model), found.cargo
    local._row_weights = weights[0] if weights else None
    if is_classifier(model):
        local._outputs = [(model.classes_, targets)]
    else:
        local._targets, local._single = targets[None].astype(np.float64), False
    local._search = lambda _: (found, ())
    return getattr(local, method)((), *arguments)
