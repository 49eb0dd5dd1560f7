"""From the user's arguments to one checked study."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpudiff._core.notes import Wording
from gpudiff.backends.shuffle import EXACT_IN_FLOAT32
from gpudiff.errors import InputError, some_of
from gpudiff.study.covariates import encode_covariates
from gpudiff.study.design import Codes, Design, check_sizes
from gpudiff.study.groups import choose_groups, choose_reference, trend_levels
from gpudiff.study.matrix import Matrix
from gpudiff.study.repeats import Repeats
from gpudiff.study.samples import Samples, without_blanks
from gpudiff.study.sources import is_anndata

_LEFT_OUT = Wording("left_out", "Left out {n:#sample} with {reason}.")
_REASONS = {
    "unlabelled": "no label",
    "not_in_matrix": "a label but no values",
    "in_one_matrix": "values in only one of the two matrices",
    "not_compared": "a group that was not compared",
    "in_no_subset": "no subset",
}
_LABELS_ALIKE = Wording(
    "labels_alike", "Some labels differ only in case or spaces, and were taken as separate groups."
)
_CODES_AS_CATEGORIES = Wording(
    "codes_as_categories",
    "Covariate {names} holds a few whole numbers, so each number was taken as a category.",
)


@dataclass(frozen=True)
class Inputs:
    """The arguments that describe the data, as the user gave them."""

    data: Any
    groups: Any
    other: Any = None
    compare: Sequence[Hashable] | None = None
    reference: Hashable = None
    by: Any = None
    trend: bool = False
    strata: Any = None
    unit: Any = None
    covariates: Any = None
    layer: str | None = None
    counts: bool | tuple[bool, bool] = False
    """One for each matrix, if they differ."""
    check_depth: bool = True


@dataclass(frozen=True)
class Study:
    """The labelled samples of one or two matrices, in one order. Features have distinct names."""

    matrix: Matrix
    design: Design
    other: Matrix | None = None
    reference: Hashable = None
    """The first group, `REST`, or None to compare all the groups at once."""
    subsets: pd.Categorical | None = None
    repeats: Repeats = field(default_factory=Repeats)
    left_out: dict[str, int] = field(default_factory=dict)
    """How many samples were not used, for each reason."""
    variables: dict[str, Any] = field(default_factory=dict)
    """The names of the columns that gave the groups, strata and so on, where they had names."""
    notes: tuple[str, ...] = ()

    def select(self, samples: Codes, groups: Sequence[int] | None = None) -> "Study":
        """Keep some samples, by position."""
        return replace(
            self,
            matrix=self.matrix.select(samples),
            design=self.design.select(samples, groups),
            other=None if self.other is None else self.other.select(samples),
            subsets=None if self.subsets is None else self.subsets[samples],
        )

    def of_groups(self, groups: Sequence[int]) -> "Study":
        """Keep some groups, in the order given."""
        return self.select(np.flatnonzero(np.isin(self.design.labels, groups)), groups)


def open_study(inputs: Inputs, min_group_size: int = 2) -> Study:
    """Validate the arguments that describe the data, and keep the samples to compare."""
    _check_combinations(inputs)
    groups = pd.Series(inputs.groups) if isinstance(inputs.groups, Mapping) else inputs.groups
    samples = Samples(inputs.data, groups.index if isinstance(groups, pd.Series) else None)
    labels = samples.variable("groups", groups)
    left_out = {"unlabelled": int(labels.isna().sum())}
    if isinstance(groups, pd.Series) and samples.named:
        left_out["not_in_matrix"] = int(without_blanks(groups).notna().sum() - labels.notna().sum())
    if inputs.other is not None:
        partners = Samples(inputs.other, samples.names if samples.named else None)
        places = samples.places_in(partners)
        left_out["in_one_matrix"] = len(places) + len(partners.names) - 2 * int((places >= 0).sum())
        left_out["unlabelled"] = int(labels[places >= 0].isna().sum())
        labels = labels.where(places >= 0)
    if inputs.by is not None:
        subsets = samples.variable("by", inputs.by)
        left_out["in_no_subset"] = int((labels.notna() & subsets.isna()).sum())
        labels = labels.where(subsets.notna())

    names = choose_groups(labels, inputs.compare, inputs.reference, inputs.trend)
    reference, names = choose_reference(inputs.reference, names)
    as_index = pd.Index(names, dtype=object, tupleize_cols=False)
    codes = as_index.get_indexer(pd.Index(labels, dtype=object))
    kept = np.flatnonzero(codes >= 0)
    if len(kept) > EXACT_IN_FLOAT32:
        raise InputError(
            f"There are {len(kept):,} samples, and the limit is {EXACT_IN_FLOAT32:,}. Use fewer."
        )
    left_out["not_compared"] = int(labels.notna().sum()) - len(kept)

    table = None if inputs.covariates is None else samples.table(inputs.covariates, kept)
    covariates, as_categories = (None, []) if table is None else encode_covariates(table)
    independent = inputs.unit is None or inputs.unit is False
    design = Design(
        names,
        codes[kept],
        None if inputs.strata is None else samples.codes("strata", inputs.strata, kept),
        None if independent else samples.codes("unit", inputs.unit, kept),
        covariates,
        trend_levels(names) if inputs.trend else None,
        ranks_by_name(samples.names[kept]) if samples.named else None,
    )
    if reference is None and inputs.by is None:
        check_sizes(design, min_group_size)

    matrices = [samples.matrix(kept, inputs.layer)]
    matrices += [] if inputs.other is None else [partners.matrix(places[kept], None)]
    repeats = Repeats(matrix.features for matrix in matrices)
    matrix, *others = (replace(m, features=repeats.distinct(m.features)) for m in matrices)

    notes: list[str] = [
        _LEFT_OUT(n=n, reason=_REASONS[reason]) for reason, n in left_out.items() if n
    ]
    notes += samples.notes
    if len({str(name).strip().casefold() for name in names}) < len(names):
        notes.append(_LABELS_ALIKE())
    if as_categories:
        notes.append(_CODES_AS_CATEGORIES(names=some_of(as_categories)))
    return Study(
        matrix,
        design,
        others[0] if others else None,
        reference,
        None
        if inputs.by is None
        else pd.Categorical(subsets.iloc[kept]).remove_unused_categories(),
        repeats,
        left_out,
        _variables(inputs, table),
        tuple(notes),
    )


def _check_combinations(inputs: Inputs) -> None:
    both = inputs.other is not None and np.shape(inputs.counts) == (2,)
    counts: Any = inputs.counts if both else [inputs.counts]
    for flag, value in ("trend", inputs.trend), *(("counts", each) for each in counts):
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{flag} must be True or False, not {type(value).__name__}.")
    if is_anndata(inputs.data) and inputs.unit is None:
        raise InputError(
            "With AnnData, set unit to the obs column that names each cell's donor, or to False "
            "if the rows are independent. Treating one donor's cells as replicates reports "
            "differences between donors as differences between groups."
        )
    if inputs.layer is not None and not is_anndata(inputs.data):
        raise InputError("layer applies only to AnnData.")
    if inputs.other is not None and len(getattr(inputs.other, "shape", ())) != 2:
        raise InputError(f"other must be a matrix like data, not {type(inputs.other).__name__}.")
    if inputs.trend and inputs.reference is not None:
        raise InputError("A trend has no reference. Give trend or reference, but not both.")


def ranks_by_name(names: "pd.Index[Any]") -> Codes:
    """Shorter names come first, so that s1 to s12 keep the order, and the table, of an array."""
    if names.dtype.kind in "iu":
        order = np.argsort(names.to_numpy(), kind="stable")
    else:
        text = pa.array(
            [str(name).encode(errors="replace") for name in names.tolist()], pa.binary()
        )
        keys = pa.table({"length": pc.binary_length(text), "text": text})
        order = pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy()
    ranks = np.empty(len(order), dtype=np.intp)
    ranks[order] = np.arange(len(order))
    return ranks


def _variables(inputs: Inputs, covariates: pd.DataFrame | None) -> dict[str, Any]:
    given = {name: getattr(inputs, name) for name in ("groups", "by", "strata", "unit")}
    titles = {
        key: x if isinstance(x, str) else getattr(x, "name", None) for key, x in given.items()
    }
    named: dict[str, Any] = {key: str(title) for key, title in titles.items() if title is not None}
    return named if covariates is None else named | {"covariates": [*map(str, covariates.columns)]}
