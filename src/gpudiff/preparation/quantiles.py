"""The arithmetic of quantile normalisation, on any device."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, count_present, midranks, spans, take_rows, zero_missing
from gpudiff.preparation.views import BLOCK_VALUES


def equal_quantiles(by_sample: Array) -> Array:
    """Give each row the mean of the rows' distributions, in place."""
    xp = array_namespace(by_sample)
    n_samples, n_features = by_sample.shape
    sizes = xp.astype(count_present(by_sample), xp.float64)[:, None]
    levels = xp.arange(n_features, dtype=xp.float64)[None, :] / (n_features - 1)
    blocks = list(spans(n_samples, max(1, BLOCK_VALUES // n_features)))

    target = xp.zeros((1, n_features), dtype=xp.float64)
    for span in blocks:
        ordered = zero_missing(xp.sort(by_sample[span, :], axis=1, stable=False))
        curves = _interpolated(ordered, levels * xp.maximum(sizes[span, :] - 1, 0.0))
        target += xp.sum(curves, axis=0)
    target /= max(1, int(xp.count_nonzero(sizes)))

    for span in blocks:
        ranks, size = midranks(by_sample[span, :]), sizes[span, :]
        # A lone value goes to the middle.
        own = xp.where(size > 1, (ranks - 1) / xp.maximum(size - 1, 1.0), ranks / 2)
        by_sample[span, :] = _interpolated(target, own * (n_features - 1))
    return by_sample


def _interpolated(ordered: Array, places: Array) -> Array:
    """Read sorted rows at fractional positions. One row may serve for all."""
    xp, known = array_namespace(ordered), zero_missing(places)
    below, above = (
        take_rows(ordered, xp.astype(x, xp.int64)) for x in (xp.floor(known), xp.ceil(known))
    )
    return below + (places - xp.floor(known)) * (above - below)
