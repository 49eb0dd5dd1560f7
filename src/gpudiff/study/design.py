"""What is known about each sample, as validated arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.errors import InputError, counted

Codes = NDArray[np.intp]
REST = "rest"


@dataclass(frozen=True)
class Design:
    """Each sample's group, stratum, unit and covariates."""

    names: tuple[Hashable, ...]
    """The groups, reference first."""
    labels: Codes
    strata: Codes | None = None
    units: Codes | None = None
    covariates: NDArray[np.float64] | None = None
    """(samples, q): independent, centred columns of unit variance."""
    levels: NDArray[np.float64] | None = None
    """For a trend, each group's number."""
    ranks: Codes | None = None
    """Each sample's place when they are sorted by name, if they have names."""

    @cached_property
    def order(self) -> Codes:
        """The samples in an order of their own, which that of the input cannot change."""
        if self.ranks is None:
            return np.arange(len(self.labels))
        return np.argsort(self.ranks, kind="stable")

    @property
    def sizes(self) -> Codes:
        return np.bincount(self.labels, minlength=len(self.names))

    def members(self, group: int) -> Codes:
        """The positions of one group's samples."""
        return np.flatnonzero(self.labels == group)

    def select(self, samples: Codes, groups: Sequence[int] | None = None) -> "Design":
        """Keep some samples, which all belong to `groups`, as if there had been no others."""
        groups = list(range(len(self.names)) if groups is None else groups)
        numbers = np.zeros(len(self.names), dtype=np.intp)
        numbers[groups] = np.arange(len(groups))
        return Design(
            tuple(self.names[group] for group in groups),
            numbers[self.labels[samples]],
            None if self.strata is None else pd.factorize(self.strata[samples])[0],
            None if self.units is None else pd.factorize(self.units[samples])[0],
            None if self.covariates is None else independent_columns(self.covariates[samples]),
            None if self.levels is None else self.levels[groups],
            None if self.ranks is None else self.ranks[samples],
        )


def check_sizes(design: Design, minimum: int) -> None:
    """Refuse a group that is too small to test. Along a trend, only the total matters."""
    if design.levels is not None:
        if len(design.labels) < 2 * minimum:
            raise InputError(f"A trend needs at least {2 * minimum} samples.")
        return
    for name, size in zip(design.names, design.sizes.tolist(), strict=True):
        if size < minimum:
            raise InputError(
                f"Group {str(name)!r} has {counted(size, 'sample')}, "
                f"and this test needs at least {minimum}. Choose other groups with compare."
            )


def independent_columns(values: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return a centred, orthogonal basis of the columns, or None if they do not vary."""
    values = values[:, np.ptp(values, axis=0) > 1e-10 * np.abs(values).max(axis=0, initial=0)]
    if values.shape[1] == 0:
        return None
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    _, strengths, directions = np.linalg.svd(values, full_matrices=False)
    kept = strengths > 1e-7 * strengths[0]
    # Projecting, unlike taking the SVD's own vectors, gives equal samples exactly equal rows.
    basis: NDArray[np.float64] = values @ (
        directions[kept].T / strengths[kept] * len(values) ** 0.5
    )
    return basis
