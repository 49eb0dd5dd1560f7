"""The single steps of preparation. Each returns a new matrix of the kind that it was given."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import count_present, midranks, spans
from gpudiff.errors import InputError, some_of
from gpudiff.preparation.views import (
    BLOCK_VALUES,
    copy_values,
    dense_blocks,
    view,
    with_features,
    with_values,
)
from gpudiff.study import Matrix
from gpudiff.study.matrix import is_sparse


def filter_low(
    data: Any, minimum: float = 1, fraction: float = 0.5, *, layer: str | None = None
) -> tuple[Any, pd.DataFrame]:
    """Keep the features that reach `minimum` in at least `fraction` of the samples.

    Parameters
    ----------
    data : DataFrame, array, sparse matrix or AnnData
    minimum : float
        In the data's units. A missing value does not reach it.
    fraction : float
        To keep features that only one group expresses, stay under the smallest group's share.
    layer : str, optional
        The AnnData layer to judge by, in place of ``X``.

    Returns
    -------
    kept : same kind as `data`
    removed : DataFrame
        ``feature``, ``n_samples`` (how many reach `minimum`) and ``reason``.

    Notes
    -----
    Nabavi et al. (2016) used ``minimum=20, fraction=0.5`` on normalised read counts.
    """
    _check_finite("minimum", minimum)
    if not isinstance(fraction, Real) or not 0 <= fraction <= 1:
        raise InputError(f"fraction must be a number from 0 to 1, not {fraction!r}.")
    matrix = view(data, layer)
    n_samples = len(matrix.samples)
    reached = _count_reaching(matrix, minimum)
    kept = reached / n_samples >= fraction
    if not kept.any():
        raise InputError(
            f"No feature reaches {minimum:g} in {100 * fraction:g}% of the {n_samples:,} samples: "
            f"the best does in {reached.max():,}. Lower the minimum or the fraction."
        )
    reason = f"reaches {minimum:g} in under {100 * fraction:g}% of {n_samples:,} samples"
    removed = pd.DataFrame(
        {"feature": matrix.features[~kept], "n_samples": reached[~kept], "reason": reason}
    )
    return with_features(data, matrix, kept), removed


def cpm(data: Any, *, layer: str | None = None) -> Any:
    """Scale each sample's counts to add up to one million.

    Parameters
    ----------
    data : DataFrame, array, sparse matrix or AnnData
        Counts, none of them negative. A sample's total is over the values that it has.
    layer : str, optional
        The AnnData layer to read and replace, in place of ``X``.

    Returns
    -------
    same kind as `data`
    """
    matrix = view(data, layer)
    values = copy_values(matrix)
    stored = _stored(values)
    _refuse(matrix, values, stored < 0, "Counts per million need counts: is it log-scaled already?")
    if matrix.sparse:
        totals = np.bincount(values.indices, np.nan_to_num(stored), len(matrix.samples))
    else:
        totals = np.nansum(values, axis=0)
    if not totals.all():
        raise InputError(
            f"Sample {some_of(matrix.samples[totals == 0])} has no counts, so it has no counts "
            "per million. Remove it."
        )
    # Dividing first gives equal proportions equal values, so that ties survive rounding.
    stored /= totals[values.indices] if matrix.sparse else totals
    stored *= 1e6
    return with_values(data, values, layer)


def log2(data: Any, offset: float = 1, *, layer: str | None = None) -> Any:
    """Return ``log2(data + offset)``.

    Parameters
    ----------
    data : DataFrame, array, sparse matrix or AnnData
    offset : float
        Must be 1 for a sparse matrix, since no other offset leaves 0 as 0.
    layer : str, optional
        The AnnData layer to read and replace, in place of ``X``.

    Returns
    -------
    same kind as `data`
    """
    _check_finite("offset", offset)
    matrix = view(data, layer)
    if offset != 1:
        _refuse_sparse(matrix, f"log2 with an offset of {offset:g}", "Use an offset of 1")
    values = copy_values(matrix)
    stored = _stored(values)
    advice = f"log2 with an offset of {offset:g} needs values above {0 - offset:g}."
    _refuse(matrix, values, stored <= -offset, advice)
    stored += offset
    np.log2(stored, out=stored)
    return with_values(data, values, layer)


def quantile_normalize(data: Any, *, layer: str | None = None) -> Any:
    """Give every sample the same distribution: the mean of the samples' quantiles.

    Parameters
    ----------
    data : DataFrame, array or dense AnnData
    layer : str, optional
        The AnnData layer to read and replace, in place of ``X``.

    Returns
    -------
    same kind as `data`

    Notes
    -----
    Ties all take the quantile at their mean rank, and a sample with missing values is spread over
    the whole range of quantiles, as in limma's ``normalizeQuantiles`` (Bolstad et al. 2003).
    """
    matrix = view(data, layer)
    _refuse_sparse(matrix, "Quantile normalisation", "Use counts per million")
    if len(matrix.features) < 2:
        raise InputError("Quantile normalisation needs several features, and data has one.")
    by_sample = np.ascontiguousarray(copy_values(matrix).T)
    n_features = len(matrix.features)
    sizes = count_present(by_sample)
    ranks = np.arange(1.0, n_features + 1)
    levels = _levels(ranks, n_features)

    target = np.zeros(n_features)
    for sample, size in zip(by_sample, sizes, strict=True):
        if size:
            target += np.interp(levels, _levels(ranks[:size], size), np.sort(sample)[:size])
    target /= np.count_nonzero(sizes) or 1

    for span in spans(len(by_sample), max(1, BLOCK_VALUES // n_features)):
        block = by_sample[span]
        block[:] = _quantiles(target, _levels(midranks(block), sizes[span, None]))
    return with_values(data, by_sample.T, layer)


def _levels(ranks: NDArray[np.float64], sizes: Any) -> NDArray[np.float64]:
    """Scale ranks to run from 0 to 1. A lone value goes to the middle."""
    return np.where(sizes > 1, (ranks - 1) / np.maximum(sizes - 1, 1), ranks / 2)


def _quantiles(ordered: NDArray[np.float64], levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolate sorted values by position, which spares ``np.interp`` its search."""
    places = levels * (len(ordered) - 1)
    below = np.nan_to_num(places).astype(np.intp)
    steps = np.diff(ordered, append=ordered[-1])
    quantiles: NDArray[np.float64] = ordered[below] + (places - below) * steps[below]
    return quantiles


def _count_reaching(matrix: Matrix, minimum: float) -> NDArray[np.intp]:
    if not matrix.sparse:
        return np.concatenate([(block >= minimum).sum(axis=1) for block in dense_blocks(matrix)])
    values = copy_values(matrix)
    n_stored = np.diff(values.indptr)
    n_zeros = len(matrix.samples) - n_stored
    stored = np.diff(np.searchsorted(np.flatnonzero(values.data >= minimum), values.indptr))
    reached: NDArray[np.intp] = stored + n_zeros * (minimum <= 0)
    return reached


def _stored(values: Any) -> Any:
    return values.data if is_sparse(values) else values


def _check_finite(argument: str, value: object) -> None:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f"{argument} must be a finite number, not {value!r}.")


def _refuse(matrix: Matrix, values: Any, flagged: NDArray[np.bool_], advice: str) -> None:
    """Raise if any stored value is flagged, naming the first."""
    if not flagged.any():
        return
    first = flagged.argmax()
    if matrix.sparse:
        row, column = np.searchsorted(values.indptr, first, "right") - 1, values.indices[first]
    else:
        row, column = np.unravel_index(first, flagged.shape)
    raise InputError(
        f"Feature {str(matrix.features[int(row)])!r} is {values[row, column]:g} in sample "
        f"{str(matrix.samples[column])!r}. {advice}"
    )


def _refuse_sparse(matrix: Matrix, step: str, alternative: str) -> None:
    if matrix.sparse:
        raise InputError(
            f"{step} would fill in the zeros of a sparse matrix. {alternative}, or make the "
            "matrix dense first with .toarray()."
        )
