"""The single steps of preparation. Each returns a new matrix of the kind that it was given."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, row_means, zero_missing
from gpudiff.backends import to_host
from gpudiff.backends.sparse import for_each_stored
from gpudiff.errors import InputError, some_of
from gpudiff.preparation.quantiles import equal_quantiles
from gpudiff.preparation.views import (
    at_home,
    copy_values,
    dense_blocks,
    view,
    with_features,
    with_values,
)
from gpudiff.study import Matrix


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
    with at_home(matrix) as backend:
        values = copy_values(matrix, backend)
        stored = _stored(values)
        advice = "Counts per million need counts: is it log-scaled already?"
        _refuse(matrix, values, stored < 0, advice)
        if matrix.sparse:
            totals = backend.bincount(values.indices, len(matrix.samples), zero_missing(stored))
        else:
            totals = backend.xp.sum(zero_missing(values), axis=0)
        if (empty := to_host(totals) == 0).any():
            raise InputError(
                f"Sample {some_of(matrix.samples[empty])} has no counts, so it has no counts "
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
    with at_home(matrix) as backend:
        values = copy_values(matrix, backend)
        stored = _stored(values)
        advice = f"log2 with an offset of {offset:g} needs values above {0 - offset:g}."
        _refuse(matrix, values, stored <= -offset, advice)
        stored += offset
        backend.xp.log2(stored, out=stored)
        return with_values(data, values, layer)


def clr(data: Any, offset: float | None = None, *, layer: str | None = None) -> Any:
    """Return the centred log-ratio: ``log(data + offset)``, less its mean in each sample.

    It suits compositions, such as a microbiome's, where only ratios between features are measured.

    Parameters
    ----------
    data : DataFrame, array or dense AnnData
        Counts or proportions. A sample's mean is over the values that it has.
    offset : float, optional
        By default half the smallest positive value, or 0 if there are no zeros.
    layer : str, optional
        The AnnData layer to read and replace, in place of ``X``.

    Returns
    -------
    same kind as `data`
    """
    if offset is not None:
        _check_finite("offset", offset)
    matrix = view(data, layer)
    _refuse_sparse(matrix, "The centred log-ratio", "Test the counts as they are, with counts=True")
    with at_home(matrix) as backend:
        xp, values = backend.xp, copy_values(matrix, backend)
        advice = "The centred log-ratio needs counts or proportions: is it log-scaled already?"
        _refuse(matrix, values, values < 0, advice)
        if offset is None:
            least = float(xp.min(xp.where(values > 0, values, xp.inf)))
            offset = least / 2 if least < np.inf and xp.any(values == 0) else 0
        _refuse(matrix, values, values <= -offset, "The centred log-ratio needs a larger offset.")
        logs = xp.log(values + offset)
        return with_values(data, logs - row_means(logs.T).T, layer)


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
    with at_home(matrix) as backend:
        return with_values(data, equal_quantiles(copy_values(matrix, backend).T).T, layer)


def _count_reaching(matrix: Matrix, minimum: float) -> NDArray[np.intp]:
    with at_home(matrix) as backend:
        if not matrix.sparse:
            blocks = dense_blocks(matrix, backend)
            counts = (backend.xp.count_nonzero(block >= minimum, axis=1) for block in blocks)
            return np.concatenate([to_host(count) for count in counts])
        values = copy_values(matrix, backend)
        rows = for_each_stored(np.arange(values.shape[0], dtype=np.int32), values)
        stored = to_host(backend.bincount(rows[values.data >= minimum], values.shape[0]))
    n_zeros = len(matrix.samples) - np.diff(values.indptr)
    reached: NDArray[np.intp] = stored + n_zeros * (minimum <= 0)
    return reached


def _stored(values: Any) -> Any:
    return values.data if hasattr(values, "indptr") else values


def _check_finite(argument: str, value: object) -> None:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f"{argument} must be a finite number, not {value!r}.")


def _refuse(matrix: Matrix, values: Any, flagged: Array, advice: str) -> None:
    """Raise if any stored value is flagged, naming the first."""
    if not array_namespace(flagged).any(flagged):
        return
    first = to_host(flagged).argmax()
    if matrix.sparse:
        row, column = np.searchsorted(values.indptr, first, "right") - 1, values.indices[first]
        value = float(values.data[first])
    else:
        row, column = np.unravel_index(first, flagged.shape)
        value = float(values[int(row), int(column)])
    raise InputError(
        f"Feature {str(matrix.features[int(row)])!r} is {value:g} in sample "
        f"{str(matrix.samples[int(column)])!r}. {advice}"
    )


def _refuse_sparse(matrix: Matrix, step: str, alternative: str) -> None:
    if matrix.sparse:
        raise InputError(
            f"{step} would fill in the zeros of a sparse matrix. {alternative}, or make the "
            "matrix dense first with .toarray()."
        )
