"""`differential_correlation`: check the arguments, run the passes, and say what limits them."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpudiff._core.driver import Analysis, Run, drive
from gpudiff._core.notes import Wording
from gpudiff._core.options import RunOptions, permutation_count, whole_number
from gpudiff.backends import Backend
from gpudiff.backends.shuffle import EXACT_IN_FLOAT32
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES
from gpudiff.correlation.pairs.regions import choose_regions
from gpudiff.correlation.pipeline import METHODS, Outcome, Settings, run_passes
from gpudiff.correlation.result import CorrelationResult
from gpudiff.correlation.tables import Tables
from gpudiff.errors import InputError, check_choice, counted, some_of
from gpudiff.study import Inputs, Study
from gpudiff.study.contrasts import Contrast

_POSTERIOR_IS_NO_FDR = Wording(
    "published_qvalue",
    "fdr='posterior' is Discordant's published q-value. It is not a false discovery rate: it can "
    "call many pairs of pure noise. Use it only to reproduce published work.",
    page="",
)
_REPEATED_PAIRS = Wording(
    "repeated_pairs",
    "pairs had {n:#repeat}; each pair was tested once.",
    page="The list of pairs had {n:#repeat}; each pair was tested once.",
)
_SKIPPED = Wording(
    "skipped_features",
    "Skipped {n:#feature}; .skipped gives the reasons.",
    command="Skipped {n:#feature}; the .skipped file gives the reasons.",
    page="Skipped {n:#feature}; the reasons are listed below the table.",
)
_TABLE_IS_SHORT = Wording(
    "table_is_short",
    "The table leaves out {n:#significant pair}. "
    "Raise top, or stream them all with significant_pairs().",
    command="The table leaves out {n:#significant pair}. "
    "Raise --top, or stream them all with --significant-pairs FILE.",
    page="The table leaves out {n:#significant pair}. The counts and hubs include them.",
)
_NO_PERMUTATIONS = Wording(
    "no_permutations",
    "With permutations=0 there are no q-values, so nothing can be called.",
    page="Without permutations there are no q-values, so nothing can be called.",
)


def differential_correlation(
    data: Any,
    groups: Any,
    *,
    other: Any = None,
    compare: Sequence[Hashable] | None = None,
    strata: Any = None,
    unit: Any = None,
    covariates: Any = None,
    correlation: str = "spearman",
    method: str = "adaptive",
    components: int = 3,
    permutations: int | Literal["auto"] = "auto",
    fdr: Literal["permutation", "posterior"] = "permutation",
    pairs: Any = None,
    top: int | None = 10_000,
    layer: str | None = None,
    alpha: float = 0.05,
    rng: int | np.random.Generator | None = 0,
    device: str | Backend = "auto",
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> CorrelationResult:
    """Find the pairs of features whose correlation differs between two groups of samples.

    There must be two groups, of five samples or more. The arguments that are not listed here are
    as in `differential_expression`.

    Parameters
    ----------
    other : like `data`, optional
        A second matrix, joined by sample name. The pairs are then `data` x `other`.
    correlation : {"spearman", "pearson", "bicor", "sparcc"}
        Ranks, values, the biweight midcorrelation, or SparCC for compositional counts.
    method : {"adaptive", "discordant", "fisher", "interaction"}
        A mixture with fixed shapes, the published mixture, Fisher's z test, or the interaction
        in ``feature_b ~ feature_a * group``, which always uses the values and Pearson's r.
    components : {3, 5}
        The classes in each group, for "discordant".
    permutations : "auto" or int
        "auto" is 1 / `alpha`, and more where the pairs are few. 0 gives scores alone.
    fdr : {"permutation", "posterior"}
        From permuted labels, or the published estimator, which does not control the FDR.
    pairs : list or DataFrame, optional
        Test only these (a, b) pairs, or only these features against all the others.
    top : int or None
        How many pairs the table keeps. No q-value, count or hub depends on it.

    Returns
    -------
    CorrelationResult

    Raises
    ------
    InputError
        If the data or arguments cannot be analysed.

    References
    ----------
    Siska, Bowler and Kechris, The discordant method, Bioinformatics 32:690 (2016).

    Examples
    --------
    >>> import gpudiff
    >>> x, samples = gpudiff.datasets.leukemia()
    >>> variable = x.loc[x.var(axis=1).nlargest(300).index]
    >>> result = gpudiff.differential_correlation(variable, samples["lineage"])
    >>> result.n_pairs
    44850
    """
    check_choice("correlation", correlation, MEASURES)
    check_choice("method", method, METHODS)
    check_choice("components", components, (3, 5))
    check_choice("fdr", fdr, ("permutation", "posterior"))
    if components != 3 and method != "discordant":
        raise InputError(f"components applies only to method='discordant', not {method!r}.")
    if fdr == "posterior" and method not in ("adaptive", "discordant"):
        raise InputError(f"fdr='posterior' needs a mixture, and method={method!r} has none.")
    options = RunOptions.checked(alpha, rng, device, threads, client, progress)
    settings = Settings(
        "pearson" if method == "interaction" else correlation,
        method,
        components,
        permutation_count(permutations),
        fdr,
        None if top is None else whole_number("top", top, 0, "None or "),
    )
    inputs = Inputs(
        data, groups, other, compare, strata=strata, unit=unit, covariates=covariates, layer=layer
    )
    result = drive(PairTests(settings, pairs, correlation), inputs, options)
    if fdr == "posterior":
        warnings.warn(_POSTERIOR_IS_NO_FDR(), stacklevel=2)
    return result


@dataclass(frozen=True)
class PairTests(Analysis[Outcome, CorrelationResult]):
    """A test of each pair, in each contrast."""

    name = "correlation"
    min_group_size = MIN_SAMPLES
    settings: Settings
    pairs: Any
    requested_measure: str

    def run(self, study: Study, contrast: Contrast, run: Run) -> Outcome:
        names, n_samples = study.design.names, len(study.design.labels)
        if len(names) > 2:
            raise InputError(
                f"There are {len(names)} groups: {some_of(names, 12)}. "
                "Correlations compare two: choose with compare."
            )
        if n_samples > (limit := EXACT_IN_FLOAT32 // 2):
            raise InputError(f"There are {n_samples:,} samples, and the limit is {limit:,}.")
        regions, n_repeats = choose_regions(study, self.pairs)
        outcome = run_passes(study, regions, self.settings, run.options, run.runtime)
        if n_repeats:
            run.note(contrast, _REPEATED_PAIRS(n=n_repeats))
        n_requested, n_shown = (
            sum(region.n_pairs for region in regions),
            len(outcome.best.get("r_1", ())),
        )
        run.note(contrast, *_limitations(outcome, n_requested, n_shown, run.options.alpha))
        return outcome

    def join(self, parts: dict[Contrast, Outcome], run: Run) -> CorrelationResult:
        (outcome,), settings, study = parts.values(), self.settings, run.study
        tables = Tables(study, outcome.verdicts.pairs, outcome.model is not None)
        if settings.measure != self.requested_measure:
            run.note(
                Contrast(), "The interaction test fits the values themselves, so r is Pearson's."
            )
        if settings.fdr == "posterior":
            run.note(Contrast(), _POSTERIOR_IS_NO_FDR())
        run.arguments |= {
            "correlation": settings.measure,
            "method": settings.method,
            "components": settings.components,
            "permutations": "auto" if settings.permutations is None else settings.permutations,
            "fdr": settings.fdr,
            "other": None if study.other is None else len(study.other.features),
            "pairs": None if self.pairs is None else outcome.n_pairs,
            "top": settings.top,
        }
        result = CorrelationResult(
            tables.of_pairs(outcome.best),
            outcome.n_significant,
            n_pairs=outcome.n_pairs,
            hubs=tables.hubs(outcome.degrees),
            model=outcome.model,
            skipped=tables.skipped(),
            _verdicts=outcome.verdicts,
            _tables=tables,
            **run.shared_fields(),
        )
        null = outcome.permutations
        result.record["permutations"] = 0 if null is None else null.count
        return result


def _limitations(outcome: Outcome, n_requested: int, n_shown: int, alpha: float) -> list[str]:
    """Say what was not tested or not shown, and when finding nothing says little."""
    notes: list[str] = []
    if n_skipped := len(outcome.verdicts.pairs.aligned.skipped):
        notes.append(_SKIPPED(n=n_skipped))
    if outcome.n_pairs < n_requested:
        notes.append(
            f"Did not test {counted(n_requested - outcome.n_pairs, 'pair')} that had a skipped "
            "feature, or too few or constant shared values in a group."
        )
    if outcome.n_significant > n_shown:
        notes.append(_TABLE_IS_SHORT(n=outcome.n_significant - n_shown))
    null = outcome.permutations
    if null is None:
        return notes
    if null.count == 0:
        notes.append(_NO_PERMUTATIONS())
    elif null.slots.smallest_pvalue > alpha:
        notes.append(
            f"This design has only {null.slots.ways:,.0f} labellings, so it cannot reach "
            f"alpha = {alpha:g}. No call does not mean no difference."
        )
    elif (null.count + 1) * alpha < 1:
        notes.append(
            f"{counted(null.count, 'permutation')} cannot reach alpha = {alpha:g} for a lone pair, "
            f"and give only rough q-values for many. Use at least {1 / alpha:,.0f}."
        )
    return notes
