import numpy as np
import pytest

from nearkin.neighbors.canonical_order import Records
from nearkin.search.kernels.pairs import LANES
from nearkin.tuning.smooth_vote import SmoothVote


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("classes", [False, True])
def test_slopes_are_those_of_finite_differences(p, classes):
    rng, everyone = np.random.default_rng(0), np.arange(80)
    points = rng.normal(size=(80, 2 * LANES)).astype(np.float32)
    targets = points[:, :3].argmax(axis=1) if classes else points[:, 0].astype(float)
    records = Records((), targets, rng.uniform(1, 2, 80), everyone, everyone)
    vote = SmoothVote(points, records, everyone[:50], p, 1)
    slopes = vote.slopes(points)[1]
    step = np.float32(0.02) * slopes / np.linalg.norm(slopes)
    after, before = (np.log(vote.slopes(points + way * step)[0]) for way in (1, -1))
    assert (after - before) / 2 == pytest.approx((slopes * step).sum(), rel=0.02)
