"""`Codes.leaders` as one Triton kernel, which never writes the scores out."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from nearkin.search.engines.device.codes import BUNDLE, GROUP, Codes, Leaders

_TILE = 128  # queries; 256 gained 5% on wide rows, and needs more shared memory than most GPUs have


@triton.jit
def _lead_groups(  # type: ignore[no-untyped-def]
    queries,
    codes,
    biases,
    best,
    runners_up,
    count,
    bundles,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    GROUP: tl.constexpr,
    BUNDLE: tl.constexpr,
):
    # Programs that run together read the same rows, which so stay in cache.
    tiles = tl.cdiv(count, TILE)
    tile, bundle = tl.program_id(0) % tiles, (tl.program_id(0) // tiles).to(tl.int64)
    mine = tile * TILE + tl.arange(0, TILE)
    columns, members, slots = tl.arange(0, STEP), tl.arange(0, GROUP), tl.arange(0, BUNDLE)
    own = queries + tl.minimum(mine, count - 1)[:, None] * WIDTH + columns[None, :]
    others = codes + bundle * (BUNDLE * GROUP * WIDTH) + members[None, :] * WIDTH + columns[:, None]
    leaders = tl.zeros((TILE, BUNDLE), tl.float32)
    runner_up = tl.full((TILE,), float("inf"), tl.float32)
    for slot in range(BUNDLE):
        products = tl.zeros((TILE, GROUP), tl.float32)
        for first in range(0, WIDTH, STEP):
            rows = tl.load(others + (slot * (GROUP * WIDTH) + first))
            products = tl.dot(tl.load(own + first), rows, products)
        scores = tl.load(biases + (bundle * BUNDLE + slot) * GROUP + members)[None, :] - products
        # A score's lowest bits give way to its place, so one minimum finds both.
        keys = scores.to(tl.int32, bitcast=True) & -GROUP | members[None, :]
        scores = keys.to(tl.float32, bitcast=True)
        least = tl.min(scores, 1)
        beaten = keys != least.to(tl.int32, bitcast=True)[:, None]
        runner_up = tl.minimum(runner_up, tl.min(tl.where(beaten, scores, float("inf")), 1))
        leaders = tl.where(slots[None, :] == slot, least[:, None], leaders)
    cells = mine.to(tl.int64) * bundles + bundle
    tl.store(best + cells[:, None] * BUNDLE + slots[None, :], leaders, (mine < count)[:, None])
    tl.store(runners_up + cells, runner_up, mine < count)


def leaders(codes: Codes, queries: Tensor, count: int) -> Leaders:
    (places, width), device = codes.codes.shape, codes.device
    bundles = places // (GROUP * BUNDLE)
    best = codes.biases.new_empty((len(queries), bundles * BUNDLE))
    runners_up = codes.biases.new_empty((len(queries), bundles))
    with torch.cuda.device(device):
        _lead_groups[(triton.cdiv(len(queries), _TILE) * bundles,)](
            codes.padded(queries),
            codes.codes,
            codes.biases,
            best,
            runners_up,
            len(queries),
            bundles,
            WIDTH=width,
            GROUP=GROUP,
            BUNDLE=BUNDLE,
            TILE=_TILE,
            STEP=width if width <= 128 else 64,
            num_warps=4,
            num_stages=2 if width == 128 else 3,
        )
    least, groups = best.topk(count, largest=False, sorted=False)
    members = least.view(torch.int32) & (GROUP - 1)
    return Leaders(least, groups * GROUP + members, runners_up.amin(dim=1))
