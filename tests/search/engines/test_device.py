"""The contract again, for the device engine: on the CPU, and on a GPU where there is one."""

import contextlib
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.devices import DEVICE, GPU
from support.oracle import assert_same_bits
from support.shapes import SHAPES, make

from nearkin import Index
from nearkin.search.engines.device import distances
from nearkin.search.engines.device.codes import GROUP, Codes

METRICS = ["euclidean", "cosine"]
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")


def on_device(X, metric="euclidean"):
    return Index(X, metric, algorithm="tensor", device=DEVICE)


def assert_as_on_host(X, Q, k, metric):
    index = on_device(X, metric)
    assert_same_bits(index.query(Q, k), Index(X, metric, algorithm="brute").query(Q, k))
    assert index.plan.engine == "tensor"
    return index.plan.reason


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_hard_tables_in_whole_groups(shape, metric):
    """With this many rows the first pass keeps one place in 128, and a GPU's kernel is fused."""
    for columns in (3, 20, 130) if GPU else (20,):
        reason = assert_as_on_host(*make(shape, 42_000, 150 if GPU else 12, columns), 4, metric)
        assert ("fused" in reason) == GPU


@settings(max_examples=settings().max_examples // 2)
@given(
    shape=st.sampled_from(list(SHAPES)),
    metric=st.sampled_from(METRICS),
    rows=st.sampled_from([2, 1024, 1025, 9000, 70_000 if GPU else 3000]),
    columns=st.sampled_from([1, 15, 16, 33, 64, 150]),
    k=st.sampled_from([1, 10, 130, 1024]),
    stored=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_any_table(shape, metric, rows, columns, k, stored, seed):
    X, Q = make(shape, rows, 18, columns, seed)
    if stored:
        assert_as_on_host(X[:300], None, min(k, len(X[:300]) - 1), metric)
    else:
        assert_as_on_host(X, Q, min(k, rows), metric)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [1, 20, 768])
def test_each_row_scores_under_the_limit_of_its_own_distance(shape, columns):
    X, Q = (torch.tensor(table, device=DEVICE) for table in make(shape, 1024, 4, columns))
    codes, Q = Codes.fit(X, None), Q.double()
    coded = codes.code(Q)
    scores = codes.scores(coded.codes, slice(None))
    reaches = distances.euclidean(X[codes.row_at, None].expand(-1, len(Q), -1), Q)
    assert (codes.limits(coded, reaches) >= scores.T).all()


@pytest.mark.parametrize("columns", [16, 128, 768, 8192])
def test_the_product_is_as_accurate_as_the_bound_assumes(columns):
    """Terms of one sign, some far below the sum, are the worst case for sums that truncate."""
    generator = torch.Generator().manual_seed(0)
    codes = Codes.fit(torch.zeros((1024, columns), device=DEVICE), None)
    exponents = torch.rand((1024 + 64, columns), generator=generator) * -14
    exponents[:, 0], exponents[::2, 1:] = 0, -12.01
    values = (2**exponents).to(DEVICE, torch.bfloat16)
    codes.codes[:, :columns], codes.biases[:] = values[:1024], 0
    truth = values[1024:].double() @ values[:1024].double().T
    errors = (codes.scores(values[1024:], slice(None)) + truth).abs() / truth
    assert errors.max() <= columns * 2.0**-22


@needs_gpu
@pytest.mark.parametrize("columns", [5, 64, 128, 200, 768])
@pytest.mark.parametrize("count", [1, 17, 130, 700])
def test_the_fused_kernel_is_the_plain_one(columns, count):
    from nearkin.search.engines.device import fused

    X, Q = (torch.tensor(part, device=DEVICE) for part in make("normal", 5000, 700, columns))
    codes = Codes.fit(X, None)
    queries, groups = codes.code(Q[:count]).codes, len(codes.codes) // GROUP
    ours, plain = fused.leaders(codes, queries, groups), codes.leaders(queries, GROUP, groups)
    close = {"rtol": 2.0**-15, "atol": 1e-4}
    torch.testing.assert_close(ours.scores.sort().values, plain.scores.sort().values, **close)
    torch.testing.assert_close(ours.runner_up, plain.runner_up, **close)
    torch.testing.assert_close(
        codes.scores(queries, slice(None)).gather(1, ours.places), ours.scores, **close
    )


@contextlib.contextmanager
def lowest_precision():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    try:
        with torch.autocast(DEVICE, torch.float16):
            yield
    finally:
        torch.set_float32_matmul_precision(before)
        torch.backends.cuda.matmul.allow_fp16_accumulation = False


@contextlib.contextmanager
def deterministic_doubles():
    torch.use_deterministic_algorithms(True)
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [lowest_precision, deterministic_doubles, torch.inference_mode])
@pytest.mark.parametrize("shape", ["near 1000", "clusters"])
def test_the_settings_of_torch_change_no_bit(mode, shape):
    with mode():
        for metric in METRICS:
            assert_as_on_host(*make(shape, 42_000, 20, 40), 3, metric)


def test_the_filter_settles_most_queries():
    index = on_device(make("normal", 100_000, 2, 32)[0])
    index.query(make("normal", 2, 100, 32, seed=1)[1], 3)
    assert int(index.plan.reason.split(" and ")[1].split()[0]) < 20


def test_k_has_no_cap():
    assert_as_on_host(*make("normal", 5000, 3, 8), 4096, "euclidean")


def test_crowds_of_equal_rows_go_to_the_cpu_engines():
    X = np.random.default_rng(0).integers(2, size=(30_000, 1)).astype(np.float32)
    index = on_device(X)
    assert_same_bits(index.query(None, 3), Index(X).query(None, 3))
    assert "went to the CPU engines" in index.plan.reason


def test_rows_that_are_shut_out_are_never_neighbours():
    X, Q = make("normal", 40_000, 10, 6)
    for allowed in (np.arange(0, 40_000, 3), np.array([5, 325, 645, 39_999])):
        index = on_device(X)
        among = np.isin(np.arange(len(X)), allowed)
        expected = Index(X[allowed]).query(Q, 4)
        found = pickle.loads(pickle.dumps(index)).query(Q, 4, among=among)
        assert_same_bits(found, (expected.distances, allowed[expected.indices]))


@pytest.mark.parametrize(
    ("X", "Q", "message"),
    [
        ([[0, 0], [0, np.nan]], [0.0, 0], "X has NaN at row 1, column 1"),
        ([[0.0, 0]], [[0, 0], [-np.inf, 0]], "Q has -infinity at row 1, column 0"),
        ([[0.0, 0]], [0.0, 0, 0], "Q has 3 columns, but the indexed rows have 2"),
        ([[2**60 + 1]], [0], "float64 cannot hold exactly"),
        ([[1.7e308]], [-1.7e308], "query 0 to row 0 is too large"),
        ([0.0, 1], [0.0], r"its shape is \(2,\)"),
    ],
)
def test_bad_input_is_named(X, Q, message):
    X, Q = (torch.tensor(np.array(table), device=DEVICE) for table in (X, Q))
    with pytest.raises(ValueError, match=message):
        on_device(X).query(Q, 1)


def test_the_plan_says_when_the_cpu_engines_answer():
    X = torch.rand(50, 3, device=DEVICE)
    other, index = on_device(X, "manhattan"), on_device(X)
    assert other.query(X, 2).indices.device == X.device
    assert "only the Euclidean and cosine" in other.plan.reason
    assert index.query_radius(X, 0.0).indices.tolist() == list(range(50))
    assert "no radius search" in index.plan.reason
    assert index.query(X[:0], 2).indices.shape == (0, 2)


@needs_gpu
def test_working_memory_does_not_grow_with_the_queries():
    index, peaks = Index(torch.randn(500_000, 32, device=DEVICE)), []
    for count in (100_000, 400_000):
        Q = torch.randn(count, 32, device=DEVICE)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        index.query(Q, 5)
        peaks.append(torch.cuda.max_memory_allocated() - before - 16 * 5 * count)
    assert peaks[1] < 1.2 * peaks[0] < 3 * 2**30
