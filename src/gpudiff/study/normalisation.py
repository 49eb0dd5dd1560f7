"""What is done to counts as they are read, so that no normalised copy of a matrix is ever held."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, zero_missing
from gpudiff.backends import Backend
from gpudiff.backends.sparse import for_each_stored
from gpudiff.study.design import Codes
from gpudiff.study.thinning import thin

USUAL_DISPERSION = 0.1
"""Of a negative binomial count. It only weighs large counts against small ones."""


@dataclass(frozen=True)
class Normalisation:
    """Values -> counts -> thinned counts -> scaled -> logged, or made residuals. 0 stays 0.

    A value depends on its own feature and sample alone, never on the block that it is read in.
    """

    feature_keys: NDArray[np.uint32]
    sample_keys: NDArray[np.uint32]
    steps: NDArray[np.float64]
    """What one count is worth in each sample of the source, once any log is undone."""
    kept: NDArray[np.float64]
    """The chance that each sample's reads are kept."""
    scales: NDArray[np.float64]
    """What multiplies each sample's thinned counts."""
    log_in: float
    """The natural log of the base of the source's log(1 + x), or 0 if it is not logged."""
    log_out: float
    """The same, for what is returned."""
    declared: bool
    """Whether the user said that these are counts."""
    residuals_within: Codes | None = None
    """Each sample's group, if Pearson residuals are to be returned. Those have no zeros."""

    def of_features(self, rows: Codes) -> "Normalisation":
        return replace(self, feature_keys=self.feature_keys[rows])

    def of_samples(self, samples: Codes) -> "Normalisation":
        names = "sample_keys", "steps", "kept", "scales", "residuals_within"
        held = {name: getattr(self, name) for name in names}
        return replace(self, **{name: x[samples] for name, x in held.items() if x is not None})

    def compressed(self, block: Any, rows: Codes, backend: Backend) -> Any:
        """Normalise a CSR block of these features, in place."""
        own = for_each_stored(self.feature_keys[rows], block)
        block.data = self._normalise(block.data, own, block.indices, backend)
        block.eliminate_zeros()
        return block

    def dense(self, block: Array, rows: Codes, backend: Backend) -> Array:
        """Normalise a block of these features on its own device."""
        xp = backend.xp
        counted = block > 0
        row, column = xp.nonzero(counted)
        own = xp.take(backend.asarray(self.feature_keys[rows]), row)
        normalised = xp.asarray(block, copy=True)
        normalised[counted] = self._normalise(block[counted], own, column, backend)
        return normalised

    def residuals(self, scaled: Array, backend: Backend) -> Array:
        """Measure each count from what its sample's depth and its group's mean would give."""
        if self.residuals_within is None:
            return scaled
        xp, groups = backend.xp, np.unique(self.residuals_within, return_inverse=True)[1]
        members = backend.asarray(np.eye(groups.max() + 1)[groups])
        depths = backend.asarray(1 / self.scales)
        counts = scaled * depths
        exposures = xp.where(xp.isnan(counts), 0.0, depths) @ members
        rates = (zero_missing(counts) @ members) / xp.maximum(exposures, 1e-300)
        expected = (rates @ members.T) * depths
        variances = xp.maximum(expected * (1 + USUAL_DISPERSION * expected), 1e-300)
        return (counts - expected) / xp.sqrt(variances)

    def _normalise(self, values: Array, own: Array, columns: Array, backend: Backend) -> Array:
        xp = backend.xp

        def each(of_samples: NDArray[Any]) -> Array:
            return xp.take(backend.asarray(of_samples), columns)

        counts = unlogged(values, self.log_in)
        if (self.steps != 1).any():
            counts = counts / each(self.steps)
        if (self.kept < 1).any():
            counts = thin(counts, each(self.kept), own + each(self.sample_keys))
        scaled = counts * each(self.scales)
        return xp.log1p(scaled) / self.log_out if self.log_out else scaled


def unlogged(values: Array, log_of_base: float) -> Array:
    """Undo log(1 + x), unless `log_of_base` is 0."""
    return array_namespace(values).expm1(values * log_of_base) if log_of_base else values
