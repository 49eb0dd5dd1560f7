"""The passes in order: count the pairs, fit, count the permuted pairs, then keep the best."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.driver import Analysis, Run, long_table
from gpudiff._core.memory import check_fits
from gpudiff.backends import to_host
from gpudiff.correlation import limitations
from gpudiff.correlation.models import METHODS as METHODS
from gpudiff.correlation.models.method import Evidence, Method
from gpudiff.correlation.null.counting import Goal, count_null
from gpudiff.correlation.null.loading import nothing_to_test, pool_samples
from gpudiff.correlation.null.significance import (
    Scored,
    permutation_qvalues,
    posterior_qvalues,
    ranges_of_calls,
)
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES
from gpudiff.correlation.pairs.passes import Pairs, constants_of
from gpudiff.correlation.pairs.regions import Region, choose_regions
from gpudiff.correlation.pairs.selection import Verdicts
from gpudiff.correlation.result import CorrelationResult
from gpudiff.correlation.tables import Comparison, LongLayout, effort
from gpudiff.errors import InputError, some_of
from gpudiff.preparation.depth.correlation import for_correlation
from gpudiff.study import Study
from gpudiff.study.contrasts import Contrast
from gpudiff.study.design import REST

_BYTES_PER_ROW = 300
_MOST_GROUPS = 16  # A compiled loop holds a product of each, and six with missing values.


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide a table."""

    measure: str
    method: str
    components: int
    permutations: int | None
    fdr: str
    top: int | None

    def for_study(self, study: Study) -> "Settings":
        """Settle the measure and the method that will be used."""
        names, method = study.design.names, self.method
        if study.reference is None and len(names) > 2 and not METHODS[method].several_groups:
            if method != "adaptive" or self.fdr == "posterior":
                asked = f"method={method!r}" if method != "adaptive" else "fdr='posterior'"
                raise InputError(
                    f"There are {len(names)} groups: {some_of(names, 12)}. {asked} compares two: "
                    "choose them with compare, or test each against one with reference."
                )
            method = "fisher"
        if study.reference is None and len(names) > _MOST_GROUPS:
            raise InputError(
                f"There are {len(names)} groups, and one test of correlations takes at most "
                f"{_MOST_GROUPS}. Choose some with compare, or name a reference."
            )
        return replace(self, method=method, measure=METHODS[method].measure or self.measure)


@dataclass(frozen=True)
class Counted:
    """One comparison, before the whole table's q-values are known."""

    pairs: Pairs
    method: Method
    scored: Scored
    names: "pd.Index[Any]"
    n_in_data: int


@dataclass(frozen=True)
class PairTests(Analysis[Counted, CorrelationResult]):
    """A test of each pair, in each contrast."""

    name = "correlation"
    min_group_size = MIN_SAMPLES
    requested: Settings
    chosen_pairs: Any

    def run(self, study: Study, contrast: Contrast, run: Run) -> Counted:
        settings, runtime, options = self.requested.for_study(run.study), run.runtime, run.options
        regions, n_repeats = choose_regions(study, self.chosen_pairs)
        n_requested, n_contrasts = sum(x.n_pairs for x in regions), _count_contrasts(run.study)
        _check_size(n_requested, settings.top, n_contrasts)
        pairs = _prepare(study, regions, settings, run)
        observed, pool = pairs.histogram(runtime), pairs.pool
        if len(observed.bins) == 0:
            raise nothing_to_test(pool.skipped)
        method = METHODS[settings.method].fit(
            Evidence(observed, constants_of(pool), settings.components, runtime.backend)
        )
        null, goal = None, Goal(options.alpha, n_contrasts)
        if settings.fdr == "permutation" and settings.permutations != 0:
            null = count_null(
                pairs, method, observed, settings.permutations, goal, options.seed, runtime
            )
        if n_repeats:
            run.note(contrast, limitations.REPEATED_PAIRS(n=n_repeats))
        run.note(contrast, *limitations.untested(pairs, n_requested, int(observed.counts.sum())))
        if settings.fdr == "permutation":
            run.note(contrast, *limitations.too_few_labellings(pairs, null, options.alpha))
        # A finished comparison keeps no device memory, and nothing that it can work out again.
        pairs = replace(pairs, pool=replace(pool, values=to_host(pool.values)))
        scored = Scored(observed, method.scores(observed.bins), null)
        own, other = study.matrix.features, study.other
        names = own if other is None else own.append(other.features)
        return Counted(pairs, method.stripped(), scored, names, len(own))

    def join(self, parts: dict[Contrast, Counted], run: Run) -> CorrelationResult:
        settings, alpha = self.requested.for_study(run.study), run.options.alpha
        qvalues_of = posterior_qvalues if settings.fdr == "posterior" else permutation_qvalues
        scored = [part.scored for part in parts.values()]
        judged = zip(parts.items(), qvalues_of(scored), ranges_of_calls(scored, alpha), strict=True)
        comparisons, tables, hubs = {}, {}, {}
        for (contrast, part), qvalues, calls in judged:
            by_bin = {"score": part.scored.scores, "qvalue": qvalues}
            if contrast != Contrast():
                by_bin["qvalue_within"] = qvalues_of([part.scored])[0]
            verdicts = Verdicts(part.pairs, part.method, part.scored.observed, by_bin, alpha)
            select = partial(verdicts.select, settings.top, run.runtime)
            best, degrees = run.runtime.within_memory(select)
            comparison = Comparison(verdicts, part.scored.null, calls, part.names, part.n_in_data)
            comparisons[contrast] = comparison
            tables[contrast], hubs[contrast] = comparison.pairs(best), comparison.hubs(degrees)
            if (n_hidden := verdicts.n_significant - len(tables[contrast])) > 0:
                run.note(contrast, limitations.TABLE_IS_SHORT(n=n_hidden))
        self._record(settings, comparisons, run)
        return _assemble(comparisons, tables, hubs, run)

    def _record(self, settings: Settings, parts: dict[Contrast, Comparison], run: Run) -> None:
        if settings.measure != self.requested.measure:
            note = "The interaction test fits the values themselves, so r is Pearson's."
            run.note(Contrast(), note)
        if settings.method != self.requested.method:
            run.note(Contrast(), limitations.SEVERAL_GROUPS())
        if settings.fdr == "posterior":
            run.note(Contrast(), limitations.POSTERIOR_IS_NO_FDR())
        n_pairs = max(part.n_pairs for part in parts.values())
        run.arguments |= {
            "correlation": next(iter(parts.values())).verdicts.pairs.pool.measure,
            "method": settings.method,
            "components": settings.components,
            "permutations": "auto" if settings.permutations is None else settings.permutations,
            "fdr": settings.fdr,
            "other": None if run.study.other is None else len(run.study.other.features),
            "pairs": None if self.chosen_pairs is None else n_pairs,
            "top": settings.top,
        }


def _assemble(
    comparisons: dict[Contrast, Comparison],
    tables: dict[Contrast, pd.DataFrame],
    hubs: dict[Contrast, pd.DataFrame],
    run: Run,
) -> CorrelationResult:
    each = [*comparisons.values()]
    if plain := comparisons.get(Contrast()):
        layout, table, all_hubs, skipped = (
            None,
            tables[Contrast()],
            hubs[Contrast()],
            plain.skipped(),
        )
    else:
        groups = None if run.study.reference is not None else [*run.study.design.names]
        layout = LongLayout(groups, any(x.verdicts.pairs.pool.gaps for x in each))
        table = layout.joined({key: (x, tables[key]) for key, x in comparisons.items()})
        all_hubs = long_table(hubs).sort_values(
            "n_pairs", ascending=False, kind="stable", ignore_index=True
        )
        skipped = long_table({key: x.skipped() for key, x in comparisons.items()})
    ranges = [x.n_significant_range for x in each if x.n_significant_range]
    calls = (sum(x[0] for x in ranges), sum(x[1] for x in ranges)) if ranges else None
    fields = run.shared_fields()
    fields["record"] |= effort(each, calls)
    return CorrelationResult(
        table,
        sum(x.verdicts.n_significant for x in each),
        n_pairs=sum(x.n_pairs for x in each),
        hubs=all_hubs,
        model=plain.model if plain else None,
        skipped=skipped,
        n_significant_range=calls,
        _comparisons=comparisons,
        _layout=layout,
        **fields,
    )


def _prepare(study: Study, regions: list[Region], settings: Settings, run: Run) -> Pairs:
    """Pool the features that the regions need, and renumber the regions by the pool's rows."""
    method = METHODS[settings.method]
    needed = np.unique(np.concatenate([region.features for region in regions if region.n_pairs]))
    study, measure = for_correlation(study, settings.measure)
    pool = pool_samples(
        study, measure, run.options.seed, run.runtime, needed, by_name=not method.directed
    )
    numbers = np.full(sum(len(m.features) for m in (study.matrix, study.other) if m), -1)
    numbers[pool.features] = np.arange(len(pool.features))
    regions = [region for region in (x.renumbered(numbers) for x in regions) if region.n_pairs]
    if pool.gaps:
        regions = [
            x for whole in regions for x in whole.split_by_gaps(pool.incomplete, method.directed)
        ]
    return Pairs(pool, regions, method.bins_for(constants_of(pool)))


def _count_contrasts(study: Study) -> int:
    """The most comparisons that the table can hold."""
    n_subsets = 1 if study.subsets is None else len(study.subsets.categories)
    if study.reference is None:
        return n_subsets
    return n_subsets * (len(study.design.names) - (study.reference != REST))


def _check_size(n_pairs: int, top: int | None, n_contrasts: int) -> None:
    if n_pairs == 0:
        raise InputError("Correlations need at least two features, and data has one.")
    n_rows = n_contrasts * (n_pairs if top is None else min(top, n_pairs))
    check_fits(
        _BYTES_PER_ROW * n_rows,
        f"A table of {n_rows:,} pairs",
        "Set a smaller top; significant_pairs() streams every significant pair whatever it is.",
    )
