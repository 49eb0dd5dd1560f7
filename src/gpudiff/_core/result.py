"""What every result has: a table, a record of how it was made, and a summary."""

import html
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff import __version__
from gpudiff._core.notes import Reader, worded
from gpudiff._core.options import RunOptions
from gpudiff.backends import Backend
from gpudiff.errors import InputError, counted
from gpudiff.study import Matrix, Study
from gpudiff.study.contrasts import Contrast, Family
from gpudiff.study.design import REST
from gpudiff.study.kept import Checksums, only_compared
from gpudiff.study.repeats import Repeats

_GROUPS_NAMED = 8  # More would not fit on a line.


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The part of a result that the analyses share."""

    table: pd.DataFrame
    n_significant: int
    """The number of calls with a q-value of at most `alpha`."""
    record: dict[str, Any]
    """The version, arguments, group sizes, device and seconds, ready for JSON."""
    notes: list[str]
    """What was left out, and anything that limits what the result can show."""
    _study: Study = field(kw_only=True)
    _options: RunOptions = field(kw_only=True)
    _families: dict[Hashable, Family] = field(kw_only=True, default_factory=dict)
    _repeats: Repeats = field(kw_only=True, default_factory=Repeats)
    """What a method must restore in any table that it returns."""
    _distinct: Any = field(kw_only=True, default=None)
    _checksums: dict[str, Checksums] = field(kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the compared samples if they were in memory, and no cluster or device."""
        study, families = only_compared(self._study, self._families, storing=True)
        options = replace(self._options, client=None, device="auto")
        return vars(self) | {"_study": study, "_families": families, "_options": options}

    def _checked_study(self) -> Study:
        """The study, for a method that reads all of its values."""
        for name, checksums in self._checksums.items():
            checksums.check(getattr(self._study, name))
        return self._study

    @property
    def distinct(self) -> Self:
        """The same result, in which repeated features are named ``TP53 [2]`` and the like."""
        return self._distinct or self

    def with_given_names(self, repeats: Repeats) -> Self:
        """Undo the aliases of repeated features in every table, and add ``occurrence`` columns."""

        def restore(value: Any) -> Any:
            if isinstance(value, dict):
                return type(value)({key: restore(item) for key, item in value.items()})
            return repeats.restore(value) if isinstance(value, pd.DataFrame) else value

        if not repeats:
            return self
        public = [f.name for f in fields(self) if not f.name.startswith("_") and f.name != "record"]
        restored = {name: restore(getattr(self, name)) for name in public}
        return replace(self, **restored, _repeats=repeats, _distinct=self)

    @property
    def contrasts(self) -> list[Contrast]:
        """The ``(subset, group)`` of each comparison in a long table. Empty for a plain one."""
        untested = self.record.get("untested", {})
        listed = (key for family in self._families.values() for key in family.contrasts)
        return [key for key in listed if key != Contrast() and str(key) not in untested]

    def part(self, group: Hashable = None, *, subset: Hashable = None) -> Self:
        """Return one comparison of a run with `reference` or `by`, as a result of its own.

        Its ``qvalue`` is still that of the whole table.
        """
        contrasts = self.contrasts
        if not contrasts and group is None and subset is None:
            return self
        wanted = str(Contrast(subset, group))
        for contrast in contrasts:
            if str(contrast) == wanted:
                return self.distinct._part(contrast).with_given_names(self._repeats)
        if not contrasts:
            raise InputError("This result has no parts: it was run without reference or by.")
        listed = "; ".join(map(str, contrasts[:_GROUPS_NAMED]))
        listed += "; ..." * (len(contrasts) > _GROUPS_NAMED)
        raise InputError(f"Name one of this result's {len(contrasts):,} parts: {listed}.")

    def _part(self, contrast: Contrast) -> Self:
        raise NotImplementedError

    def _fields_of(self, contrast: Contrast) -> dict[str, Any]:
        """The shared fields that differ between a long result and one of its parts."""
        study = self._families[contrast.subset].study_of(contrast)
        design = _describe_design(study)
        arguments = self.record["arguments"] | design.pop("arguments")
        named = {key: str(name) for key, name in contrast._asdict().items() if name is not None}
        record = self.record | design | named | {"arguments": arguments}
        return {"record": record, "_study": study, "_families": {}}

    @property
    def alpha(self) -> float:
        """The false discovery rate at which calls were made."""
        return float(self.record["arguments"]["alpha"])

    @property
    def groups(self) -> "pd.Series[Any]":
        """Each analysed sample's group. The reference is the first category."""
        design = self._study.design
        labels = pd.Categorical.from_codes(
            design.labels, pd.Index(design.names, tupleize_cols=False)
        )
        return pd.Series(labels, index=self._study.matrix.samples, name="group")

    def values(self, features: Iterable[Hashable], *, other: bool = False) -> pd.DataFrame:
        """Read some features' values in the analysed samples, as they were tested.

        A name is sought in `data` and then in `other`, or first in `other` if that is true.
        """
        names: list[Hashable] = [features] if isinstance(features, str) else list(features)
        samples, subsets = self._study.matrix.samples, self._study.subsets
        values = self._read(self._study, names, other)
        for subset, family in self._families.items() if subsets is not None else ():
            # Each subset's counts are normalised on their own, and its empty cells left out.
            places = pd.Index(self._study.matrix.columns).get_indexer(
                pd.Index(family.study.matrix.columns)
            )
            values[:, pd.Series(subsets).isin([subset])] = np.nan
            values[:, places] = self._read(family.study, names, other)
        return pd.DataFrame(values, pd.Index(names), samples)

    def _read(self, study: Study, features: list[Hashable], other: bool) -> NDArray[np.float64]:
        homes = sorted(self._checksums, reverse=other)
        values = np.empty((len(features), len(study.matrix.samples)))
        for row, name in zip(values, features, strict=True):
            home = next((x for x in homes if name in getattr(study, x).features), homes[0])
            matrix = getattr(study, home)
            place = np.array([find_feature(matrix, name, study.repeats)])
            self._checksums[home].check(matrix, place)
            row[:] = matrix.dense(place, Backend.on_host())[0]
        return values

    def _headline(self) -> list[str]:
        raise NotImplementedError

    def summary(self, reader: Reader = "python") -> list[str]:
        """Say in a few lines what was compared, what was found, and what limits it."""
        record = self.record
        title, *findings = self._headline()
        notes = filter(None, (worded(note, reader) for note in self.notes))
        run = f"{record['seconds']:.2f} s on {record['device']}"
        return [f"{title}: {_comparison(record)}", *findings, *notes, run]

    def _first_rows(self) -> list[str]:
        head = self.table.head().dropna(axis=1, how="all")
        text = head.to_string(index=False, float_format="{:.3g}".format, max_colwidth=40)
        return [text] if len(head) else []

    def __repr__(self) -> str:
        return "\n".join([*self.summary(), *self._first_rows()])

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, self.summary())
        head = self.table.head().to_html(index=False, float_format="{:.3g}".format, na_rep="")
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{title}</b><br>'
            f"{'<br>'.join(lines)}</p>{head}</div>"
        )


def find_feature(matrix: Matrix, name: Hashable, repeats: Repeats) -> int:
    """Return the row of the one feature with this name."""
    if not isinstance(name, Hashable):
        raise InputError(f"Name one feature, not {name!r}.")
    row = int(matrix.features.get_indexer(pd.Index([name], tupleize_cols=False))[0])
    if row >= 0:
        return row
    if len(aliases := repeats.rows_named(name)) > 1:
        raise InputError(
            f"{len(aliases)} features are named {name!r}. Say which, as in {aliases[1]!r}."
        )
    raise InputError(f"There is no feature {name!r}.")


def make_record(
    analysis: str,
    study: Study,
    options: RunOptions,
    device: str,
    seconds: float,
    **arguments: object,
) -> dict[str, Any]:
    """Describe a finished run."""
    design = _describe_design(study)
    settings = {"alpha": options.alpha, "rng": options.seed}
    return {
        "analysis": analysis,
        "version": __version__,
        **design,
        "arguments": arguments | design["arguments"] | settings,
        "variables": study.variables,
        **study.left_out,
        "features": sum(len(m.features) for m in (study.matrix, study.other) if m is not None),
        "device": device,
        "seconds": seconds,
    }


def _describe_design(study: Study) -> dict[str, Any]:
    design = study.design
    names = [str(name) for name in design.names]
    units = None
    if design.units is not None:
        sizes = pd.Series(design.units).groupby(design.labels).nunique()
        units = dict(zip(names, sizes.tolist(), strict=True))
    return {
        "arguments": {
            "compare": names,
            "reference": None if study.reference is None else str(study.reference),
            "by": None if study.subsets is None else [*map(str, study.subsets.categories)],
            "trend": design.levels is not None,
            "strata": None if design.strata is None else int(design.strata.max()) + 1,
            "unit": None if design.units is None else int(design.units.max()) + 1,
            "covariates": None if design.covariates is None else design.covariates.shape[1],
        },
        "groups": dict(zip(names, design.sizes.tolist(), strict=True)),
        "units": units,
    }


def _comparison(record: dict[str, Any]) -> str:
    arguments, sizes = record["arguments"], record["groups"]
    groups = [f"{name} ({size:,})" for name, size in sizes.items()]
    if arguments["trend"]:
        along = record["variables"].get("groups", "the groups")
        compared = f"a trend along {along}, in {counted(sum(sizes.values()), 'sample')}"
    elif arguments["reference"] is None:
        compared = " vs ".join(groups)
    else:
        reference = "the rest" if arguments["reference"] == REST else groups.pop(0)
        tested = ", ".join(groups) if len(groups) <= _GROUPS_NAMED else f"{len(groups):,} groups"
        compared = f"{tested} against {reference}"
    subsets = arguments["by"]
    return compared + (f", within {counted(len(subsets), 'subset')}" if subsets else "")
