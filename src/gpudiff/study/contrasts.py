"""The comparisons that a study asks for: each subset's, and within it each group's."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpudiff.errors import InputError, some_of
from gpudiff.study.design import REST, check_sizes
from gpudiff.study.opening import Study


class Contrast(NamedTuple):
    """One comparison of a run. Each field is None unless `by`, or `reference`, was given."""

    subset: Hashable = None
    group: Hashable = None

    def __str__(self) -> str:
        parts = zip(self._fields, self, strict=True)
        return ", ".join(f"{kind} {str(name)!r}" for kind, name in parts if name is not None)


@dataclass(frozen=True)
class Family:
    """The contrasts of one subset, which share their samples. `study` has only its own groups."""

    subset: Hashable
    study: Study
    min_group_size: int

    @property
    def contrasts(self) -> list[Contrast]:
        """One for each group but the reference or, with no reference, one for all the groups."""
        reference = self.study.reference
        if reference is None:
            return [Contrast(self.subset)]
        return [Contrast(self.subset, x) for x in self.study.design.names if x != reference]

    def check(self) -> None:
        """Refuse a subset in which nothing can be compared."""
        names, reference = self.study.design.names, self.study.reference
        if len(names) < 2:
            raise InputError(f"At least two groups are needed, and it has only {some_of(names)}.")
        if reference not in (None, REST, *names):
            raise InputError(f"It has no sample of the reference, {str(reference)!r}.")

    def study_of(self, contrast: Contrast) -> Study:
        """Return a contrast's samples, as if no others had been given. The reference is first."""
        study, design = self.study, self.study.design
        if study.reference is not None:
            group = design.names.index(contrast.group)
            if study.reference == REST:
                labels = (design.labels == group).astype(np.intp)
                design = replace(design, names=(REST, contrast.group), labels=labels)
                study = replace(study, design=design, reference=None)
            else:
                study = replace(study.of_groups([0, group]), reference=None)
        check_sizes(study.design, self.min_group_size)
        return study


def families(study: Study, min_group_size: int) -> Iterator[Family]:
    """Split a study by subset."""
    if study.subsets is None:
        yield Family(None, study, min_group_size)
        return
    for code, subset in enumerate(study.subsets.categories):
        samples = np.flatnonzero(study.subsets.codes == code)
        groups = np.unique(study.design.labels[samples]).tolist()
        yield Family(subset, replace(study.select(samples, groups), subsets=None), min_group_size)
