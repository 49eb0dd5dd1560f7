"""The statistic: the variance between groups over the moderated variance within them."""

from collections.abc import Sequence

from gpudiff._core.arrays import Array
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend
from gpudiff.expression.pooled.layout import MOST_OVERLAP, Layout
from gpudiff.expression.pooled.prior import Prior
from gpudiff.expression.pooled.regression import ROUNDING, Regression
from gpudiff.expression.pooled.summaries import Summaries


def unit_variances(summaries: Summaries, layout: Layout, backend: Backend) -> Array:
    """Estimate the variance between a group's units, where a cell's score has variance 1.

    This is DerSimonian and Laird's (1986) estimate, as (features, parts), or NaN if there is none.
    """
    xp = backend.xp
    model = xp.concat([backend.asarray(layout.nuisance), backend.asarray(layout.real)], axis=1)
    estimates = []
    for values in xp.unstack(summaries.values, axis=1):
        fit = Regression(values, summaries.sizes, model)
        reach = xp.sum(summaries.sizes * (1 - fit.leverages), axis=1)
        known = (fit.total > 0) & (fit.freedom > 0)
        estimates.append(xp.where(known, (fit.total - fit.freedom) / reach, xp.nan))
    return xp.stack(estimates, axis=1)


class Ratios:
    """A block's regressions, one for each part of its summaries, and their fit to the groups.

    Units are weighed by their cells, given each part's `unit_variance`. Samples are weighed alike.
    """

    def __init__(
        self, summaries: Summaries, layout: Layout, unit_variance: Floats | None, backend: Backend
    ) -> None:
        xp = backend.xp
        self._layout, self._backend = layout, backend
        self._nuisance = backend.asarray(layout.nuisance)
        self._emphasis = summaries.emphasis
        sizes = self._without_lone_values(summaries.sizes)
        self._present = xp.sign(sizes)
        self._parts = []
        for i, values in enumerate(xp.unstack(summaries.values, axis=1)):
            weights = self._present
            if unit_variance is not None:
                weights = sizes / (1 + float(unit_variance[i]) * sizes)
            self._parts.append(Regression(values, weights, self._nuisance))

        self.real = self.predictors(layout.labels[None])
        fits = [part.explained(self.real) for part in self._parts]
        totals = xp.stack([part.total for part in self._parts], axis=1)
        within = totals - xp.concat([between for between, _ in fits], axis=1)
        self._rank = fits[0][1]
        self.tested = (self._rank[:, 0] > 0) & xp.any(totals > 0, axis=1)
        self.freedom = xp.where(self.tested, self._parts[0].freedom - self._rank[:, 0], 0.0)
        """Each feature's degrees of freedom within groups."""
        self.variances = xp.where(within > ROUNDING * totals, within / self.freedom[:, None], 0.0)
        """(features, parts): within groups."""

    def predictors(self, labels: Array) -> Array:
        """Code the host's (labellings, slots) labels as (contrasts, slots, labellings)."""
        return self._backend.asarray(self._layout.coding[labels].T)

    def scores(self, predictors: Array, priors: Sequence[Prior]) -> Array:
        """Return (features, labellings) scores, or -1 where a feature cannot use a labelling.

        Each ratio is put as a log likelihood ratio, whose null hardly depends on its degrees of
        freedom. So a feature's parts can be added, and features with gaps can share a pool.
        """
        xp = self._backend.xp
        scores: Array = 0.0
        for i, (part, prior) in enumerate(zip(self._parts, priors, strict=True)):
            between, rank = part.explained(predictors)
            borrowed = prior.freedom * self._backend.asarray(prior.variances)
            within = xp.maximum(part.total[:, None] - between, 0.0) + borrowed[:, None]
            weight = self._emphasis[:, i] * (self.freedom + prior.freedom)
            scores = scores + weight[:, None] * xp.log1p(between / within)
        return xp.where(self.tested[:, None] & (rank == self._rank), scores, -1.0)

    def repeats_real(self, predictors: Array) -> Array:
        """Mark the labellings that a feature's gaps leave nearly the same as the real one."""
        xp = self._backend.xp
        gapped = xp.any(self._present == 0, axis=1, keepdims=True)
        if not xp.any(gapped):
            return gapped
        shared: Array = 0.0
        total: Array = 0.0
        for contrast in xp.unstack(self.real[..., 0]):
            fit = Regression(contrast[None, :], self._present, self._nuisance)
            shared, total = shared + fit.explained(predictors)[0], total + fit.total[:, None]
        return gapped & (shared > (MOST_OVERLAP + ROUNDING) * total)

    def _without_lone_values(self, sizes: Array) -> Array:
        """A group with one value sits out, as it does under a feature's own null."""
        layout, backend, xp = self._layout, self._backend, self._backend.xp
        if layout.is_trend:
            return sizes
        labels = backend.asarray(layout.labels)
        members = xp.arange(len(layout.coding), dtype=labels.dtype) == labels[:, None]
        totals = sizes @ xp.astype(members, xp.float64)
        return xp.where(xp.take(totals, labels, axis=1) > 1, sizes, 0.0)
