"""The pair kernel against the portable code."""

from dataclasses import replace

import numpy as np
import pytest
from backends.cuda.variants import BLOCKS

from gpudiff.backends import Backend, to_host
from gpudiff.backends.cuda import tiles
from gpudiff.backends.cuda.checks import moved, sample_batch
from gpudiff.backends.tiles import PairBatch, tile_bins

HOST = Backend.on_host()


def make_block(name, n_rows, n_columns, upper, seed=3):
    """Rows of unit length in two groups, with the products that missing values need."""
    rng, like = np.random.default_rng(seed), BLOCKS[name]
    each, lefts, rights = len(like.lefts) // 2, [], []
    for n_samples in 13, 22:
        mask = (rng.random((n_rows + n_columns, n_samples)) > 0.3 * (each > 1)).astype("f4")
        unit = rng.normal(size=mask.shape).astype("f4") * mask
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        unit[2:3] = np.nan  # A constant feature.
        lefts += [x[:n_rows] for x in [unit, mask, unit**2, mask, unit, mask][:each]]
        rights += [x[n_rows:] for x in [unit, mask, mask, unit**2, mask, unit][:each]]
    rows, columns = (rng.uniform(1, 2, (2, n)).astype("f4") for n in (n_rows, n_columns))
    return replace(
        like, lefts=lefts, rights=rights, row_terms=rows, column_terms=columns, upper=upper
    )


def picked(backend, block, wanted):
    with backend.activate():
        pieces = backend.pick_pairs(moved(block, backend), backend.asarray(wanted))
        return [[to_host(x) for x in hits] for hits in pieces]


def counted(backend, blocks):
    """Count the blocks as one batch of labellings."""
    factors = [
        [np.stack(x) for x in zip(*(getattr(block, side) for block in blocks), strict=True)]
        for side in ("lefts", "rights")
    ]
    rest = [
        np.stack([getattr(block, name) for block in blocks])
        for name in ("row_terms", "column_terms", "constants")
    ]
    batch = PairBatch(blocks[0].formula, *factors, *rest, blocks[0].upper)
    with backend.activate():
        return to_host(backend.count_batch(moved(batch, backend), batch.formula.bins.count))


def joined(pieces):
    return [np.concatenate(parts, axis=-1) for parts in zip(*pieces, strict=True)]


def check_block(card, block):
    n_bins = block.formula.bins.count
    rows, columns, bins, products = joined(picked(card, block, np.arange(n_bins) > 0))
    shape = block.row_terms.shape[1], block.column_terms.shape[1]
    with HOST.activate():
        exact, expected = tile_bins(block, slice(0, shape[0]), slice(0, shape[1]))
        again = block.bins(products, block.row_terms[:, rows], block.column_terms[:, columns])
    (counts,) = counted(card, [block])

    np.testing.assert_array_equal(rows * shape[1] + columns, np.flatnonzero(expected))
    np.testing.assert_allclose(products, np.stack(exact)[:, rows, columns], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(counts[1:], np.bincount(bins, minlength=n_bins)[1:])
    # From the same products, only a logarithm's last bit can move a pair, and only next door.
    side = getattr(block.formula.bins, "side", 1)
    assert set(np.abs(bins - again)) <= {0, 1, side}
    assert np.mean(bins != again) < 0.005


@pytest.mark.parametrize("name", BLOCKS)
def test_every_formula_equals_the_portable_code(card, name):
    check_block(card, make_block(name, 71, 130, upper=False))


@pytest.mark.parametrize("name", ["grid-2", "grid-12"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "upper"),
    [(1, 1, False), (1, 67, False), (65, 2, False), (2, 2, True), (64, 64, True), (131, 131, True)],
)
def test_ragged_and_triangular_blocks(card, name, n_rows, n_columns, upper):
    check_block(card, make_block(name, n_rows, n_columns, upper))


def test_a_batch_counts_each_labelling_as_if_it_were_alone(card, monkeypatch):
    monkeypatch.setattr(tiles, "MOST_GRID_ROWS", 2)
    blocks = [make_block("fisher-2", 70, 70, True, seed) for seed in range(5)]
    blocks = [replace(x, constants=x.constants * (1 + i)) for i, x in enumerate(blocks)]
    alone = np.concatenate([counted(card, [block]) for block in blocks])
    np.testing.assert_array_equal(counted(card, blocks), alone)


def test_a_block_of_threads_counts_its_most_pairs_in_one_bin(card, monkeypatch):
    monkeypatch.setattr(tiles, "_BLOCKS", 1)
    block = make_block("grid-2", 2048, 2048, upper=False)
    same = [np.full((2048, 1), 0.5, dtype=np.float32)] * 2
    assert counted(card, [replace(block, lefts=same, rights=same)]).max() == 2048**2


@pytest.mark.parametrize("upper", [False, True])
def test_hits_that_overflow_the_buffer_come_in_bounded_pieces(card, upper):
    block = make_block("grid-2", 333, 333, upper)
    wanted = np.arange(block.formula.bins.count) % 3 > 0
    card.batch_entries = 2**24
    (whole,) = picked(card, block, wanted)
    card.batch_entries = 1
    pieces = picked(card, block, wanted)
    assert len(pieces) > 2
    assert max(len(piece[0]) for piece in pieces) <= 64 * 333
    for found, expected in zip(joined(pieces), whole, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert wanted[whole[2]].all()
    assert picked(card, block, np.zeros_like(wanted)) == []


@pytest.mark.parametrize("name", BLOCKS)
def test_the_first_use_check_reaches_many_bins(name):
    with HOST.activate():
        counts = HOST.count_batch(
            sample_batch(BLOCKS[name], False), BLOCKS[name].formula.bins.count
        )
    assert np.count_nonzero(counts.sum(axis=0)) > 100
