"""`differential_modules`: check the arguments, test each contrast, and say what limits it."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gpudiff._core.driver import Analysis, Run, drive
from gpudiff._core.notes import Wording
from gpudiff._core.options import RunOptions, permutation_count, whole_number
from gpudiff.backends import Backend
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES
from gpudiff.errors import InputError, check_choice
from gpudiff.modules.matching import Catalogue, GeneMap, GeneSets
from gpudiff.modules.pipeline import Outcome, Settings, run_contrast
from gpudiff.modules.result import ModuleResult
from gpudiff.modules.tables import Tables
from gpudiff.study import Inputs, Study
from gpudiff.study.contrasts import Contrast

_SKIPPED = Wording(
    "skipped_features",
    "Skipped {n:#feature}; .skipped gives the reasons.",
    command="Skipped {n:#feature}; the .skipped file gives the reasons.",
    page="Skipped {n:#feature} that could not be correlated in some group.",
)
_EVENED = Wording(
    "evened_gaps",
    "One group lacks far more values of {n:#feature}. The tests gave the other groups the same "
    "gaps, so that gaps cannot pass for rewiring. The mean correlations use every value.",
)
_SETS_LEFT_OUT = Wording("sets_left_out", "Left out {n:#set} with no pair of tested features.")
_MORE_MODULES = Wording(
    "more_modules",
    "The search stopped at {n:#module}, and there may be more. Raise max_modules to see them.",
    command="The search stopped at {n:#module}, and there may be more. "
    "Raise --max-modules to see them.",
    page="The search stopped at {n:#module}, and there may be more.",
)
_FEW_LABELLINGS = Wording(
    "few_labellings",
    "This design has only {n:,.0f} labellings, so it cannot reach alpha = {alpha:g}. "
    "No call does not mean no difference.",
)
_FEW_PERMUTATIONS = Wording(
    "few_permutations",
    "With {n:#permutation}, a lone module cannot reach alpha = {alpha:g}. Use at least {needed:,}.",
)


def differential_modules(
    data: Any,
    groups: Any,
    *,
    sets: GeneSets | None = None,
    mapping: "GeneMap | None" = None,
    other: Any = None,
    compare: Sequence[Hashable] | None = None,
    reference: Hashable = None,
    by: Any = None,
    strata: Any = None,
    unit: Any = None,
    covariates: Any = None,
    counts: bool = False,
    check_depth: bool = True,
    correlation: str = "spearman",
    max_modules: int = 10,
    permutations: int | Literal["auto"] = "auto",
    layer: str | None = None,
    alpha: float = 0.05,
    rng: int | np.random.Generator | None = 0,
    device: str | Backend = "auto",
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> ModuleResult:
    """Find the modules, gene sets and features whose correlations differ between groups.

    Each group needs five samples or more. The arguments that are not listed here are as in
    `differential_correlation`.

    Parameters
    ----------
    sets : mapping or path, optional
        Each set's genes by the set's name, or a GMT file. Without it, modules are searched for.
    mapping : mapping or Series, optional
        Each feature's gene, where features are probes. A set holds all of its genes' probes.
    other : like `data`, optional
        A second matrix. Only correlations between the two count, and a module has members in both.
    max_modules : int
        The most modules to search for. The search also stops at the first that is not significant.
    permutations : "auto" or int
        "auto" is 50 / `alpha`, and down to 10 / `alpha` where a labelling is costly. Among very
        many comparisons, a module that beats every labelling gets as many as a call needs.

    Returns
    -------
    ModuleResult

    Raises
    ------
    InputError
        If the data or arguments cannot be analysed.

    Notes
    -----
    The whole search is repeated under every labelling, so a module's p-value allows for it.

    Examples
    --------
    >>> import numpy as np
    >>> import gpudiff
    >>> x = np.random.default_rng(0).normal(size=(100, 120))
    >>> x[:10, :60] += 2 * x[99, 60:]
    >>> result = gpudiff.differential_modules(x, ["control"] * 60 + ["treated"] * 60)
    >>> result.n_significant, sorted(result.members["M1"])
    (1, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    """
    check_choice("correlation", correlation, MEASURES)
    if sets is None and mapping is not None:
        raise InputError("mapping gives the genes of sets, so it needs sets.")
    if (count := permutation_count(permutations)) == 0:
        raise InputError("Modules are scored against permuted labels, so permutations cannot be 0.")
    options = RunOptions.checked(alpha, rng, device, threads, client, progress)
    catalogue = None if sets is None else Catalogue.read(sets, mapping, "sets")
    settings = Settings(correlation, count, catalogue, whole_number("max_modules", max_modules, 1))
    inputs = Inputs(
        data,
        groups,
        other,
        compare,
        reference,
        by,
        strata=strata,
        unit=unit,
        covariates=covariates,
        layer=layer,
        counts=counts,
        check_depth=bool(check_depth),
    )
    return drive(ModuleTests(settings), inputs, options)


@dataclass(frozen=True)
class ModuleTests(Analysis[Outcome, ModuleResult]):
    """A search, or a test of each given set, in each contrast."""

    name = "modules"
    min_group_size = MIN_SAMPLES
    settings: Settings

    def run(self, study: Study, contrast: Contrast, run: Run) -> Outcome:
        settings, alpha = self.settings, run.options.alpha
        outcome = run_contrast(study, settings, run.options, run.runtime)
        if longer := _longer_search(outcome, settings, run):
            outcome = run_contrast(study, longer, run.options, run.runtime)
        modules, slots = outcome.modules, outcome.labellings.slots
        if outcome.skipped:
            run.note(contrast, _SKIPPED(n=len(outcome.skipped)))
        if outcome.n_evened:
            run.note(contrast, _EVENED(n=outcome.n_evened))
        if settings.catalogue is not None:
            if n_left_out := len(settings.catalogue.sets) - len(modules):
                run.note(contrast, _SETS_LEFT_OUT(n=n_left_out))
        elif len(modules) == settings.max_modules and modules[-1].pvalue <= alpha:
            run.note(contrast, _MORE_MODULES(n=len(modules)))
        if slots.smallest_pvalue > alpha:
            run.note(contrast, _FEW_LABELLINGS(n=slots.ways, alpha=alpha))
        return outcome

    def join(self, parts: dict[Contrast, Outcome], run: Run) -> ModuleResult:
        settings, study, alpha = self.settings, run.study, run.options.alpha
        searched = settings.catalogue is None
        tables = Tables(study, parts, {key: _group_numbers(key, run) for key in parts}, searched)
        count = min(part.labellings.count for part in parts.values())
        needed = math.ceil((len(parts) if searched else 1) / alpha)
        if settings.permutations and any(_too_few(x, needed) for x in parts.values()):
            run.note(Contrast(), _FEW_PERMUTATIONS(n=count, alpha=alpha, needed=needed))
        run.arguments |= {
            "correlation": next(iter(parts.values())).measure,
            "sets": None if settings.catalogue is None else len(settings.catalogue.sets),
            "max_modules": settings.max_modules,
            "permutations": settings.permutations or "auto",
            "other": None if study.other is None else len(study.other.features),
        }
        table = tables.modules()
        result = ModuleResult(
            table,
            int((table["qvalue"] <= alpha).sum()),
            membership=tables.membership(),
            features=tables.features(),
            skipped=tables.skipped(),
            _measure=settings.measure,
            **run.shared_fields(),
        )
        result.record["permutations"] = count
        return result


def _too_few(outcome: Outcome, needed: int) -> bool:
    return outcome.labellings.count + 1 < needed and not outcome.labellings.enumerated


def _longer_search(outcome: Outcome, settings: Settings, run: Run) -> Settings | None:
    """Give more labellings to a module that beat them all, if many searches leave it uncallable."""
    if settings.permutations or settings.catalogue is not None or not outcome.modules:
        return None
    study = run.study
    n_subsets = 1 if study.subsets is None else len(study.subsets.categories)
    n_groups = 1 if study.reference is None else len(study.design.names)
    needed = math.ceil(n_subsets * n_groups / run.options.alpha)
    unbeaten = outcome.modules[0].pvalue <= 1 / (outcome.labellings.count + 1)
    return (
        replace(settings, permutations=needed) if unbeaten and _too_few(outcome, needed) else None
    )


def _group_numbers(contrast: Contrast, run: Run) -> list[int]:
    """The reference is 1. With none, a group has one number in every subset that holds it."""
    if run.study.reference is not None:
        return [1, 2]
    own = run.families[contrast.subset].study.design.names
    return [run.study.design.names.index(name) + 1 for name in own]
