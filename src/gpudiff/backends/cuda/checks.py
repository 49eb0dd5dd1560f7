"""Small made-up cases, on which a kernel must match the portable code before it is trusted."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from gpudiff._core.arrays import midranks
from gpudiff.backends.cuda import ranks, tiles
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.tiles import PairBlock, tile_cells


def ranks_agree(backend: Backend) -> bool:
    """Compare the ranks of rows with ties and gaps."""
    rng = np.random.default_rng(0)
    values = rng.integers(40, size=(23, 50)).astype(np.float32)
    pooled, samples = midranks(np.where(values == 0, np.nan, values)), rng.permutation(50)[:31]
    found = ranks.rerank(backend, backend.asarray(pooled), backend.asarray(samples))
    return np.array_equal(to_host(found), midranks(pooled[:, samples]), equal_nan=True)


def pairs_agree(backend: Backend, like: PairBlock, n_cells: int) -> bool:
    """Compare the products, cells and counts of blocks that have the formula of `like`."""
    return all(_block_agrees(backend, sample_block(like, x), n_cells) for x in (False, True))


def _block_agrees(backend: Backend, block: PairBlock, n_cells: int) -> bool:
    shape = block.row_terms.shape[1], block.column_terms.shape[1]
    with np.errstate(all="ignore"):
        products, expected = tile_cells(block, slice(0, shape[0]), slice(0, shape[1]))
    block, cells = moved(block, backend), np.zeros(shape, dtype=np.int32)
    for hits in tiles.pick_pairs(backend, block, backend.asarray(np.arange(n_cells) > 0)):
        rows, columns, found, their_products = map(to_host, hits)
        cells[rows, columns] += found
        if not np.array_equal(their_products, np.stack(products)[:, rows, columns]):
            return False
    counts = to_host(tiles.count_pairs(backend, block, n_cells))
    # Two libraries' logarithms differ in the last bit, which takes the odd pair over a cell's edge.
    return bool(
        np.array_equal(counts[1:], np.bincount(cells.ravel(), minlength=n_cells)[1:])
        and np.array_equal(cells.ravel() > 0, expected > 0)
        and np.count_nonzero(cells.ravel() != expected) <= 0.02 * np.count_nonzero(expected)
    )


def sample_block(like: PairBlock, upper: bool) -> PairBlock:
    """Factors whose products are exact in float32, however they are summed, and not in TF32.

    Their scales vary widely, so that any formula finds pairs that it can test.
    """
    rng, sizes = np.random.default_rng(0), (299, 299 if upper else 261)

    def factor(side: int, depth: int) -> Any:
        scales = 2.0 ** rng.integers(-6, 3, (sizes[side], 1))
        # In each sample, one side has more bits than TF32's eleven.
        last_bits = 2.0**-12 * (np.arange(depth) % 2 == side)
        values = rng.integers(-2, 5, (sizes[side], depth)) + last_bits
        return (values * scales).astype(np.float32)

    lefts, rights = ([factor(side, 9 + p) for p in range(len(like.lefts))] for side in (0, 1))
    terms = (rng.uniform(1, 9, (like.row_terms.shape[0], n)).astype(np.float32) for n in sizes)
    return PairBlock(
        like.formula, lefts, rights, next(terms), next(terms), to_host(like.constants), upper
    )


def moved(case: Any, backend: Backend) -> Any:
    """Copy walks or a block to a device."""
    if isinstance(case, np.ndarray):
        return backend.asarray(case)
    if isinstance(case, list):
        return [moved(item, backend) for item in case]
    if is_dataclass(case) and not isinstance(case, type):
        return replace(
            case, **{f.name: moved(getattr(case, f.name), backend) for f in fields(case)}
        )
    return case
