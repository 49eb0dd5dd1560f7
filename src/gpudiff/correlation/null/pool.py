"""The samples of all the groups, ready to swap labels, and each group's rows under any labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, count_present, midranks, residuals
from gpudiff.backends import Backend, to_host
from gpudiff.backends.ranks import PADDING, take_groups
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.null.margins import Margins
from gpudiff.study import Design
from gpudiff.study.labellings import Slots
from gpudiff.study.matrix import Indices

Labels = NDArray[np.int8]
"""(labellings, samples): each sample's group."""


class GroupRows(NamedTuple):
    """One group under each of a batch of labellings. Its correlations are ``unit @ right.mT``."""

    unit: Array
    """(labellings, features, width) float32: centred rows of length 1.

    They are 0 where a value is missing, in any padding, and throughout a constant row.
    """
    right: Array
    """The same array, but for a compositional measure."""
    present: Array | None
    """Like `unit`: 1 where there is a value. None if these features lack none."""
    spreads: Array
    """(labellings, features): each centred row's sum of squares."""
    sizes: Indices
    """(labellings,): the group's samples."""


@dataclass(frozen=True)
class Pool:
    """The features that take part. Features, samples and groups are in orders of their own."""

    values: Array
    """(features, samples) float32. For a ranked measure without covariates, the pooled ranks."""
    features: Indices
    """Each row's number, through `data` and then `other`."""
    tied: NDArray[np.bool_]
    """Whether a row has so many ties that covariates must come out after its transform."""
    uneven: NDArray[np.bool_]
    """Whether a row has far more ties in one group."""
    skipped: dict[int, str]
    """Why features cannot be tested. Some still have rows, for the null's sake."""
    design: Design
    groups: Indices
    """Each of the design's groups, as a place in the order that the user gave."""
    slots: Slots
    measure: str

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        """Whether a row can be tested under the real labels."""
        return ~np.isin(self.features, list(self.skipped))

    @cached_property
    def incomplete(self) -> NDArray[np.bool_]:
        """Whether a row lacks a value."""
        return to_host(count_present(self.values) < self.values.shape[1])

    @cached_property
    def gaps(self) -> bool:
        return bool(self.incomplete.any())

    def rows(
        self, labels: Labels | None, features: Indices | None, backend: Backend
    ) -> list[GroupRows]:
        """Apply the measure to each group of each labelling, or of the real one if that is None.

        `features` holds row numbers, for all the labellings or for each. None means every row.
        """
        assigned = self.design.labels[None] if labels is None else labels
        everything = np.arange(len(self.features))
        wanted = everything if features is None else features
        wanted = np.broadcast_to(wanted, (len(assigned), wanted.shape[-1]))
        gaps = self.gaps and bool(self.incomplete[wanted].any())
        compositional = MEASURES[self.measure].compositional
        used = (
            np.broadcast_to(everything, (len(wanted), len(everything))) if compositional else wanted
        )
        groups = []
        for group in range(len(self.design.names)):
            samples, sizes = _members(assigned, group)
            centred = self._centred(used, samples, None if labels is None else group, backend)
            own = _standardised(centred, sizes, gaps, backend)
            if compositional:
                left, right = compositional(own.unit * backend.xp.sqrt(own.spreads)[..., None])
                own = select_rows(own._replace(unit=left, right=right), wanted, backend)
            groups.append(own)
        return groups

    @cached_property
    def _margins(self) -> Margins | None:
        measure, plain = MEASURES[self.measure], self.design.covariates is None
        kept = self.uneven | (~self.tied & measure.follows_tails)
        if not kept.any():
            return None
        return Margins.of(self.values, self.design, kept, self.uneven, measure.ranked and plain)

    def _centred(
        self, features: Indices, samples: Indices, permuted: int | None, backend: Backend
    ) -> Array:
        """One group's rows before scaling. `permuted` is its number, unless the labels are real."""
        xp, measure, covariates = backend.xp, MEASURES[self.measure], self.design.covariates
        places = backend.asarray(features, xp.int32), backend.asarray(samples, xp.int32)
        ready = measure.ranked and covariates is None
        margins = None if permuted is None else self._margins
        kept = np.zeros(features.shape, dtype=bool) if margins is None else margins.kept[features]
        if not kept.all():
            values = (backend.rank_groups if ready else take_groups)(
                backend.asarray(self.values), *places
            )
        if margins is not None and permuted is not None and kept.any():
            real = margins.arranged(permuted, *places, backend)
            values = (
                real if kept.all() else xp.where(backend.asarray(kept)[..., None], real, values)
            )
        elif ready:
            return values

        def transform(x: Array) -> Array:
            flat = xp.reshape(x, (-1, x.shape[-1]))
            flat = measure.centre(midranks(flat) if measure.ranked and not ready else flat)
            return xp.reshape(flat, x.shape)

        if covariates is None:
            return transform(values)
        predictors, tied = backend.asarray(covariates[samples]), self.tied[features]
        centred = transform(residuals(values, predictors))
        if not (measure.robust and tied.any()):
            return centred
        # Regressing first would line up the zeros by covariate, alike in every such feature.
        regressed_last = residuals(transform(values), predictors)
        return xp.where(backend.asarray(tied)[..., None], regressed_last, centred)


def select_rows(rows: GroupRows, places: Indices, backend: Backend) -> GroupRows:
    """Keep the features at some places, which are given for all the labellings or for each."""
    xp, (count, height) = backend.xp, rows.spreads.shape
    flat = backend.asarray((places + height * np.arange(count)[:, None]).ravel())

    def take(x: Array) -> Array:
        taken = xp.take(xp.reshape(x, (-1, *x.shape[2:])), flat, axis=0)
        return xp.reshape(taken, (count, -1, *x.shape[2:]))

    unit = take(rows.unit)
    right = unit if rows.right is rows.unit else take(rows.right)
    present = None if rows.present is None else take(rows.present)
    return GroupRows(unit, right, present, take(rows.spreads), rows.sizes)


def _members(labels: NDArray[np.integer], group: int) -> tuple[Indices, Indices]:
    """List a group's samples under each labelling, padded to one length, and count them."""
    sizes = np.count_nonzero(labels == group, axis=1)
    samples = np.argsort(labels != group, axis=1, kind="stable")[:, : sizes.max()]
    return np.where(np.arange(samples.shape[1]) < sizes[:, None], samples, PADDING), sizes


def _standardised(centred: Array, sizes: Indices, gaps: bool, backend: Backend) -> GroupRows:
    xp, present = backend.xp, None
    if gaps or np.ptp(sizes):
        has_value = ~xp.isnan(centred)
        centred = xp.where(has_value, centred, 0.0)
        present = xp.astype(has_value, xp.float32) if gaps else None
    spreads = xp.vecdot(centred, centred)
    centred *= xp.where(spreads > 0, 1 / xp.sqrt(spreads), 0.0)[..., None]
    return GroupRows(centred, centred, present, spreads, sizes)
