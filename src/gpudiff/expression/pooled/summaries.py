"""The few numbers that stand for a slot: a sample's value, or a unit's mean rank scores."""

from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, row_means, take_rows, zero_missing
from gpudiff.backends import Backend
from gpudiff.errors import InputError
from gpudiff.expression.pooled.histograms import bin_edges, count_bins, find_bins, sparse_histograms
from gpudiff.expression.pooled.layout import Layout
from gpudiff.study.matrix import Indices, Matrix

# Location, spread and skew. Equal weights cost a plain shift up to a quarter of its calls.
_EMPHASIS = (1.0, 0.5, 0.25)
_RIDGE = 1e-10
_LARGEST = 1e140  # Sums of squares must stay finite.


@dataclass(frozen=True)
class Summaries:
    """A block of features, on the device or the host. All are float64."""

    values: Array
    """(features, parts, slots), and 0 where a slot is empty."""
    sizes: Array
    """(features or 1, slots): the values that each slot has."""
    emphasis: Array
    """(features, parts): each part's weight in the test."""
    level: Array
    """(features,): what the variances' prior follows."""


def summarise(matrix: Matrix, rows: Indices, layout: Layout, backend: Backend) -> Summaries:
    """Read some features, and summarise each slot."""
    xp = backend.xp
    if layout.ranked and matrix.sparse and layout.within is None:
        return _of_ranks(
            sparse_histograms(matrix.compressed(rows, backend), layout.of_sample, backend)
        )[0]
    values = matrix.dense(rows, backend)
    if layout.ranked:
        bins = find_bins(values, bin_edges(values))
        counts = count_bins(bins, backend.asarray(layout.of_sample), len(layout.labels), backend)
        summaries, scores = _of_ranks(counts)
        if layout.within is None:
            return summaries
        scores = xp.concat([scores, xp.full_like(scores[..., :1], xp.nan)], axis=2)
        bins = xp.take(bins, backend.asarray(layout.order), axis=1)
        cells = xp.stack([take_rows(part, bins) for part in xp.unstack(scores, axis=1)], axis=1)
    else:
        values = xp.take(values, backend.asarray(layout.order), axis=1)
        level = row_means(values)
        # A constant row must stay exactly constant, which taking off its mean would not ensure.
        lowest = xp.min(xp.where(xp.isnan(values), xp.inf, values), axis=1, keepdims=True)
        cells = (values - lowest)[:, None, :]
        if xp.any(cells > _LARGEST):
            raise InputError(
                f"Values over {_LARGEST:g} apart overflow a variance. Take their logs."
            )
        sizes = _slot_sums(_present(values), layout, backend)
        means = (
            _slot_sums(zero_missing(cells), layout, backend) / xp.maximum(sizes, 1.0)[:, None, :]
        )
        summaries = Summaries(means, sizes, xp.ones_like(level), level[:, 0])
        if layout.within is None:
            return summaries
    adjusted = summaries.values - _composition(cells, summaries.values, layout, backend)
    return replace(summaries, values=adjusted)


def rank_scores(masses: Array) -> Array:
    """Return (features, parts, bins) polynomials of the mid-ranks, orthonormal over the cells.

    A feature with few distinct values has no higher ones, and gets zeros.
    """
    xp = array_namespace(masses)
    ranks = xp.cumulative_sum(masses, axis=1) - masses / 2 - 0.5
    distinct = xp.count_nonzero(masses, axis=1)[:, None]
    found = [xp.ones_like(masses)]
    for degree in range(1, len(_EMPHASIS) + 1):
        score = ranks * found[-1]
        for earlier in found:
            score = score - earlier * xp.sum(masses * score * earlier, axis=1, keepdims=True)
        length = xp.sqrt(xp.sum(masses * score**2, axis=1, keepdims=True))
        found.append(xp.where(distinct > degree, score / length, 0.0))
    return xp.stack(found[1:], axis=1)


def _of_ranks(counts: Array) -> tuple[Summaries, Array]:
    xp = array_namespace(counts)
    sizes = xp.sum(counts, axis=2)
    masses = xp.sum(counts, axis=1) / xp.maximum(xp.sum(sizes, axis=1, keepdims=True), 1.0)
    scores = rank_scores(masses)
    means = scores @ counts.mT / xp.maximum(sizes, 1.0)[:, None, :]
    # Among mostly zeros, the spread of the rest mainly reads a donor's sequencing depth.
    untied = 1 - xp.max(masses, axis=1, keepdims=True)
    emphasis = xp.concat([xp.ones_like(untied), *(x * untied**2 for x in _EMPHASIS[1:])], axis=1)
    return Summaries(means, sizes, emphasis, untied[:, 0]), scores


def _composition(cells: Array, means: Array, layout: Layout, backend: Backend) -> Array:
    """Return the part of each unit's means that its mix of strata and covariates accounts for.

    `cells` is (features, parts, samples), in `layout.order`. The slopes are fitted within units,
    where no group's effect can reach them.
    """
    xp = backend.xp
    columns = xp.take(backend.asarray(layout.within), backend.asarray(layout.order), axis=0)
    present = _present(cells[:, 0, :])[:, None, :]
    held = present * columns.T
    totals = _slot_sums(held, layout, backend)
    mixes = totals / xp.maximum(_slot_sums(present, layout, backend), 1.0)
    gram = held @ columns - mixes @ totals.mT
    cross = zero_missing(cells) @ columns - means @ totals.mT
    ridge = _RIDGE * columns.shape[0] * xp.eye(columns.shape[1], dtype=xp.float64)
    return cross @ xp.linalg.inv(gram + ridge) @ mixes


def _present(values: Array) -> Array:
    """Mark the values with 1, in a single row if none is missing."""
    xp = array_namespace(values)
    present = ~xp.isnan(values)
    return xp.astype(present[:1, :] if xp.all(present) else present, xp.float64)


def _slot_sums(x: Array, layout: Layout, backend: Backend) -> Array:
    """Add up each slot's samples along the last axis, which is in `layout.order`."""
    xp = backend.xp
    if x.shape[-1] == len(layout.labels):
        return x
    bounds = backend.asarray(np.r_[0, np.cumsum(np.bincount(layout.of_sample))])
    running = xp.cumulative_sum(x, axis=-1, include_initial=True)
    return xp.diff(xp.take(running, bounds, axis=-1), axis=-1)
