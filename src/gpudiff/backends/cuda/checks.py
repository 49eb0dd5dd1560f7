"""Small made-up cases, on which a kernel must match the portable code before it is trusted."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, midranks
from gpudiff.backends.cuda import ranks, tiles
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.ranks import PADDING, rank_groups
from gpudiff.backends.tiles import PairBatch, PairBlock, tile_bins

ROUNDING = 1e-5
"""How far float32 scores may differ, relative to the largest, when summed in another order."""
# Two libraries' logarithms differ in the last bit, which takes the odd pair over a bin's edge.
_SHARE_MOVED = 0.02


def ranks_agree(backend: Backend) -> bool:
    """Compare the ranks of rows with ties, gaps and padding."""
    rng = np.random.default_rng(0)
    values = rng.integers(40, size=(23, 50)).astype(np.float32)
    features, samples = (
        np.array([rng.permutation(n)[: n * 2 // 3] for _ in range(3)], dtype=np.int32)
        for n in values.shape
    )
    samples[1, -4:] = PADDING
    case = [midranks(np.where(values == 0, np.nan, values)), features, samples]
    found = to_host(ranks.rank_groups(backend, *moved(case, backend)))
    return np.array_equal(found, rank_groups(*case), equal_nan=True)


def pairs_agree(backend: Backend, like: PairBlock | PairBatch, n_bins: int) -> bool:
    """Compare the products, bins and counts of pairs that have the formula of `like`."""
    for upper in False, True:
        batch = sample_batch(like, upper)
        counts = to_host(tiles.count_batch(backend, moved(batch, backend), n_bins))
        blocks = zip(batch.blocks(), counts, strict=True)
        if not all(_block_agrees(backend, block, own) for block, own in blocks):
            return False
    return True


def _block_agrees(backend: Backend, block: PairBlock, counts: Array) -> bool:
    shape = block.row_terms.shape[1], block.column_terms.shape[1]
    with np.errstate(all="ignore"):
        products, expected = tile_bins(block, slice(0, shape[0]), slice(0, shape[1]))
    bins, wanted = np.zeros(shape, dtype=np.int32), backend.xp.arange(len(counts)) > 0
    for hits in tiles.pick_pairs(backend, moved(block, backend), wanted):
        rows, columns, found, their_products = map(to_host, hits)
        bins[rows, columns] += found
        if not np.array_equal(their_products, np.stack(products)[:, rows, columns]):
            return False
    return bool(
        np.array_equal(counts[1:], np.bincount(bins.ravel(), minlength=len(counts))[1:])
        and np.array_equal(bins.ravel() > 0, expected > 0)
        and np.count_nonzero(bins.ravel() != expected) <= _SHARE_MOVED * np.count_nonzero(expected)
    )


def sample_batch(like: PairBlock | PairBatch, upper: bool) -> PairBatch:
    """Two labellings whose products are exact in float32, however summed, and not in TF32.

    The factors' scales vary widely, so that any formula finds pairs that it can test. The sizes
    fill several blocks of threads, and end inside a tile.
    """
    rng, sizes = np.random.default_rng(0), (171, 171 if upper else 133)

    def factor(side: int, depth: int) -> Any:
        scales = 2.0 ** rng.integers(-4, 3, (2, sizes[side], 1))
        # In each sample, one side has more bits than TF32's eleven.
        last_bits = 2.0**-12 * (np.arange(depth) % 2 == side)
        values = rng.integers(-2, 5, (2, sizes[side], depth)) + last_bits
        return (values * scales).astype(np.float32)

    lefts, rights = ([factor(side, 9 + p % 8) for p in range(len(like.lefts))] for side in (0, 1))
    n_terms, n_constants = like.row_terms.shape[-2], like.constants.shape[-1]
    rows, columns = (rng.uniform(1, 9, (2, n_terms, n)).astype(np.float32) for n in sizes)
    constants = to_host(like.constants).reshape(-1, n_constants)[0] * np.array([[1], [2]], "f4")
    return PairBatch(like.formula, lefts, rights, rows, columns, constants, upper)


def moved(case: Any, backend: Backend) -> Any:
    """Copy a made-up case to a device."""
    if isinstance(case, np.ndarray):
        return backend.asarray(case)
    if isinstance(case, list):
        return [moved(item, backend) for item in case]
    if is_dataclass(case) and not isinstance(case, type):
        return replace(
            case, **{f.name: moved(getattr(case, f.name), backend) for f in fields(case)}
        )
    return case
