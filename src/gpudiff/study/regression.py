"""Regress strata and covariates out of rows of values, each over the samples that it has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, zero_missing
from gpudiff.backends import Backend
from gpudiff.study.design import Codes

# For each sample: enough to silence a covariate that does not vary among a feature's samples.
_RIDGE = 1e-13


@dataclass(frozen=True)
class Nuisance:
    """What to regress out."""

    strata: Codes
    """Each sample's stratum, numbered from 0 with no gaps."""
    covariates: NDArray[np.float64]
    """(columns, samples), each of about unit variance."""

    @cached_property
    def sizes(self) -> Codes:
        return np.bincount(self.strata)

    @property
    def only_the_mean(self) -> bool:
        return len(self.sizes) == 1 and len(self.covariates) == 0

    @cached_property
    def complete_basis(self) -> NDArray[np.float64]:
        """The basis of a feature that has every sample."""
        return self.basis(np.ones((1, len(self.strata)), dtype=bool), Backend.on_host())

    def centre(self, x: Array, backend: Backend) -> Array:
        """Subtract each stratum's mean from (rows, samples) values, in which NaN is missing."""
        xp = backend.xp
        missing = xp.isnan(x)
        if xp.any(missing):
            sizes = xp.maximum(self._totals(xp.astype(~missing, xp.float64), backend), 1.0)
            means = self._totals(xp.where(missing, 0.0, x), backend) / sizes
        else:
            means = self._totals(x, backend) / backend.asarray(self.sizes, xp.float64)
        if len(self.sizes) == 1:
            return x - means
        return x - xp.take(means, backend.asarray(self.strata), axis=1)

    def basis(self, present: NDArray[np.bool_], backend: Backend) -> Array:
        """Return centred, orthonormal covariates over each set of samples, with 0 elsewhere."""
        xp, (n_columns, n_samples) = backend.xp, self.covariates.shape
        shape = len(present), n_columns, n_samples
        if n_columns == 0:
            return xp.zeros(shape, dtype=xp.float64)
        columns = xp.where(
            backend.asarray(present)[:, None, :], backend.asarray(self.covariates), xp.nan
        )
        centred = zero_missing(self.centre(xp.reshape(columns, (-1, n_samples)), backend))
        columns = xp.reshape(centred, shape)
        ridge = _RIDGE * n_samples * xp.eye(n_columns, dtype=xp.float64)
        return xp.linalg.inv(xp.linalg.cholesky(columns @ columns.mT + ridge)) @ columns

    def _totals(self, x: Array, backend: Backend) -> Array:
        xp = backend.xp
        if len(self.sizes) == 1:
            return xp.sum(x, axis=1, keepdims=True)
        together = xp.take(x, backend.asarray(self._order), axis=1)
        ends = backend.asarray(np.cumsum(self.sizes) - 1)
        passed = xp.take(xp.cumulative_sum(together, axis=1), ends, axis=1)
        return xp.concat([passed[:, :1], passed[:, 1:] - passed[:, :-1]], axis=1)

    @cached_property
    def _order(self) -> Codes:
        return np.argsort(self.strata, kind="stable")


class Regression:
    """A nuisance, fitted to the samples that each of a block's features has."""

    def __init__(
        self, nuisance: Nuisance, present: NDArray[np.bool_] | None, backend: Backend
    ) -> None:
        self._nuisance, self._backend = nuisance, backend
        self._present = None if present is None else backend.asarray(present)
        self.basis = (
            backend.asarray(nuisance.complete_basis)
            if present is None
            else nuisance.basis(present, backend)
        )
        """(features or 1, covariates, samples)."""

    def residuals(self, x: Array) -> Array:
        """Regress (features or 1, samples) values. A sample that a feature lacks becomes NaN."""
        xp = array_namespace(x)
        if self._present is not None:
            x = xp.where(self._present, x, xp.nan)
        x = self._nuisance.centre(x, self._backend)
        if self.basis.shape[1] == 0:
            return x
        if self._present is None:
            return x - (x @ self.basis[0, ...].T) @ self.basis[0, ...]
        slopes = self.basis @ zero_missing(x)[:, :, None]
        return x - (slopes.mT @ self.basis)[:, 0, :]

    def basis_of(self, features: Codes) -> Array:
        """The bases of some of the features."""
        return look_up(self.basis, self._backend.asarray(features))
