"""`differential_expression`: check the arguments, run the tests, and say what limits them."""

import math
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpudiff._core.driver import Analysis, Run, drive
from gpudiff._core.memory import check_fits
from gpudiff._core.notes import Wording
from gpudiff._core.options import RunOptions, permutation_count
from gpudiff.backends import Backend
from gpudiff.errors import InputError, check_choice
from gpudiff.expression.limitations import NO_PERMUTATIONS, limitations
from gpudiff.expression.long_table import join_tables
from gpudiff.expression.pooled import NULLS
from gpudiff.expression.result import ExpressionResult
from gpudiff.expression.screen.choice import is_screen
from gpudiff.expression.screen.table import run_screen
from gpudiff.expression.statistics import STATISTICS
from gpudiff.expression.tables import Pairwise, Settings, best_first, make_tables
from gpudiff.study import Inputs, Study
from gpudiff.study.contrasts import Contrast, Family

_MEDIAN_IS_NO_FDR = Wording(
    "published_qvalue",
    "fdr='median' is EMDomics' published q-value. It is not a false discovery rate: it calls many "
    "features of pure noise. Use it only to reproduce published work.",
    page="",
)
_MEDIAN_NEEDS_OWN = Wording(
    "median_needs_own",
    "fdr='median' uses each feature's own null, so it cannot go with null='pooled'.",
    command="--fdr median uses each feature's own null, so it cannot go with --null pooled.",
)
_PAIRS_POOLED = Wording(
    "pairs_pooled",
    "The tables of {n:#pair} of groups use a null pooled over features, since a pair has too few "
    "labellings. It assumes that the features' moderated variance ratios share a null.",
)
_NARROWEST_BIN = 1e-100  # A narrower one could overflow the number of bins.
_BYTES_PER_ROW = 300  # Of a table, with the copies that sorting makes.
_BYTES_PER_SCORE = 64  # Of a feature's null, where all of it is kept for its median.


def differential_expression(
    data: Any,
    groups: Any,
    *,
    compare: Sequence[Hashable] | None = None,
    reference: Hashable = None,
    by: Any = None,
    trend: bool = False,
    strata: Any = None,
    unit: Any = None,
    covariates: Any = None,
    statistic: str = "emd",
    bin_width: float | None = None,
    permutations: int | Literal["auto"] = "auto",
    null: Literal["auto", "own", "pooled"] = "auto",
    fdr: Literal["bh", "median"] = "bh",
    layer: str | None = None,
    counts: bool = False,
    check_depth: bool = True,
    alpha: float = 0.05,
    rng: int | np.random.Generator | None = 0,
    device: str | Backend = "auto",
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> ExpressionResult:
    """Find the features whose distribution differs between groups of samples.

    Parameters
    ----------
    data : DataFrame, array, sparse matrix or AnnData
        Features in rows; AnnData has cells in rows. NaN is a missing value. Never modified.
    groups : Series, list or str
        Each sample's label. A Series is joined by name, a list goes by position, and for AnnData
        a string names an ``obs`` column. Samples with no label are left out and counted.
    compare : list, optional
        The groups to use, reference first. By default all, in category order or else sorted.
    reference : group or "rest", optional
        Test every other group against this one, or each group against all the others. The table
        is then long, with a ``group`` column.
    by : like `groups`, optional
        Run within each level, such as a cell type. The table is then long, with a ``subset``
        column. A level that cannot be tested is noted, and the rest go on.
    trend : bool
        Test for a change along `groups`, which holds numbers or ordered categories.
    strata : like `groups`, optional
        Labels are permuted only within a stratum, such as a batch or a patient.
    unit : like `groups`, or False, optional
        Labels are permuted between whole units, such as the donors of cells. AnnData needs a
        column, or False if its rows are independent.
    covariates : DataFrame or list of ``obs`` columns, optional
        Numeric or categorical sample variables to regress out.
    statistic : {"emd", "ks", "cvm", "omnibus"}
        The earth mover's distance, Kolmogorov-Smirnov, Cramer-von Mises, or a rank statistic
        that is also sensitive to spread and to mixtures.
    bin_width : float, optional
        First move the values to histogram bins of this width, as the paper does with 0.2.
    permutations : "auto" or int
        "auto" gives each feature as many as its call needs. 0 gives scores alone.
    null : {"auto", "own", "pooled"}
        "own" compares a feature's score with its own permutations. "pooled" compares a moderated
        variance ratio with those of all the features, and needs only two or three replicates.
        "auto" pools where the labellings are too few to call a lone feature, given 50 features.
    fdr : {"bh", "median"}
        Benjamini-Hochberg, or the published estimator, which does not control the FDR.
    layer : str, optional
        The AnnData layer to use instead of ``X``.
    counts : bool
        The values are raw counts. They are normalised so that sequencing depth cannot cause a
        call, and a note says how.
    check_depth : bool
        Whether, without `counts`, to look for a difference in sequencing depth between the groups.
        It is then removed, with a note, or else refused.
    alpha : float
        The false discovery rate at which features are called.
    rng : int, Generator or None
        The seed. One seed gives one table.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        "auto" takes a working GPU, or else the CPU.
    threads : int, optional
        By default, as many as the cores that this process may use.
    client : dask.distributed.Client, optional
        A cluster to spread the work over.
    progress : bool, optional
        By default, long runs show a bar in a terminal or notebook.

    Returns
    -------
    ExpressionResult

    Raises
    ------
    InputError
        If the data or arguments cannot be analysed.

    References
    ----------
    Nabavi et al., EMDomics, Bioinformatics 32:533 (2016).

    Examples
    --------
    >>> import gpudiff
    >>> x, samples = gpudiff.datasets.leukemia()
    >>> result = gpudiff.differential_expression(x, samples["bcr_abl"])
    >>> sorted(result.table["feature"][:3])
    ['1635_at', '1636_g_at', '39730_at']
    """
    check_choice("statistic", statistic, STATISTICS)
    check_choice("fdr", fdr, ("bh", "median"))
    check_choice("null", null, NULLS)
    if null == "pooled" and fdr == "median":
        raise InputError(_MEDIAN_NEEDS_OWN())
    if bin_width is not None and not (
        isinstance(bin_width, Real) and _NARROWEST_BIN < bin_width < math.inf
    ):
        raise InputError(f"bin_width must be a positive number, not {bin_width!r}.")
    bin_width = None if bin_width is None else float(bin_width)
    options = RunOptions.checked(alpha, rng, device, threads, client, progress)
    count = permutation_count(permutations)
    settings = Settings(statistic, bin_width, count, fdr, options.alpha, options.seed, null)
    inputs = Inputs(
        data,
        groups,
        compare=compare,
        reference=reference,
        by=by,
        trend=trend,
        strata=strata,
        unit=unit,
        covariates=covariates,
        layer=layer,
        counts=counts,
        check_depth=bool(check_depth),
    )
    result = drive(ExpressionAnalysis(settings), inputs, options)
    if fdr == "median":
        warnings.warn(_MEDIAN_IS_NO_FDR(), stacklevel=2)
    return result


@dataclass(frozen=True)
class ExpressionAnalysis(Analysis[tuple[pd.DataFrame, Pairwise], ExpressionResult]):
    """A test of each feature, in each contrast."""

    name = "expression"
    settings: Settings

    def run(self, study: Study, contrast: Contrast, run: Run) -> tuple[pd.DataFrame, Pairwise]:
        settings = self.settings
        scan = settings.scan(study)
        n_tables = len(scan.model.groups)
        check_fits(
            _BYTES_PER_ROW * n_tables * len(study.matrix.features)
            + _BYTES_PER_SCORE * settings.schedule.median_over,
            "The result",
            "Compare fewer groups or features, or ask for fewer permutations.",
        )
        table, pairwise = make_tables(scan, settings, run.runtime)
        run.note(contrast, *limitations(table, scan, settings))
        n_pooled = sum((x["pvalue_from"] == "pooled").any() for x in pairwise.values())
        if n_pooled and not scan.pooled:
            run.note(contrast, _PAIRS_POOLED(n=n_pooled))
        return best_first(table, scan), Pairwise(
            {pair: best_first(x, scan) for pair, x in pairwise.items()}
        )

    def run_family(self, family: Family, run: Run) -> dict[Contrast, tuple[pd.DataFrame, Pairwise]]:
        if not is_screen(family.study, self.settings):
            return super().run_family(family, run)
        table = run_screen(family, self.settings, run)
        if self.settings.permutations == 0:
            run.note(Contrast(family.subset), NO_PERMUTATIONS())
        return {} if table is None else {Contrast(family.subset): (table, Pairwise())}

    def join(
        self, parts: dict[Contrast, tuple[pd.DataFrame, Pairwise]], run: Run
    ) -> ExpressionResult:
        settings = self.settings
        if run.study.reference is None and run.study.subsets is None:
            table, pairwise = parts[Contrast()]
        else:
            table = join_tables({contrast: part[0] for contrast, part in parts.items()})
            pairwise = Pairwise()
        if settings.fdr == "median":
            run.note(Contrast(), _MEDIAN_IS_NO_FDR())
        run.arguments |= {
            "statistic": settings.statistic,
            "bin_width": settings.bin_width,
            "permutations": "auto" if settings.permutations is None else settings.permutations,
            "null": settings.null,
            "fdr": settings.fdr,
        }
        n_significant = int((table["qvalue"] <= settings.alpha).sum())
        return ExpressionResult(
            table, n_significant, pairwise=pairwise, _settings=settings, **run.shared_fields()
        )
