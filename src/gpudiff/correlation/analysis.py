"""`differential_correlation`: check the arguments, and hand them to the driver."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np

from gpudiff._core.driver import drive
from gpudiff._core.options import RunOptions, permutation_count, whole_number
from gpudiff.backends import Backend
from gpudiff.correlation.limitations import POSTERIOR_IS_NO_FDR
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.models import METHODS
from gpudiff.correlation.models.mixture import Mixture
from gpudiff.correlation.pipeline import PairTests, Settings
from gpudiff.correlation.result import CorrelationResult
from gpudiff.errors import InputError, check_choice
from gpudiff.study import Inputs


def differential_correlation(
    data: Any,
    groups: Any,
    *,
    other: Any = None,
    compare: Sequence[Hashable] | None = None,
    reference: Hashable = None,
    by: Any = None,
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
    counts: bool | tuple[bool, bool] = False,
    check_depth: bool = True,
    alpha: float = 0.05,
    rng: int | np.random.Generator | None = 0,
    device: str | Backend = "auto",
    threads: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> CorrelationResult:
    """Find the pairs of features whose correlation differs between groups of samples.

    Each group needs five samples or more. With more than two groups and no `reference`, the test
    is that a pair's correlation differs among them. The arguments that are not listed here are as
    in `differential_expression`.

    Parameters
    ----------
    other : like `data`, optional
        A second matrix, joined by sample name. The pairs are then `data` x `other`.
    correlation : {"spearman", "pearson", "bicor", "sparcc"}
        Ranks, values, the biweight midcorrelation, or SparCC for compositional counts.
    method : {"adaptive", "discordant", "fisher", "interaction"}
        A mixture with fixed shapes, the published mixture, Fisher's z test, or the interaction
        in ``feature_b ~ feature_a * group``, which always uses the values and Pearson's r.
        Among more than two groups, "adaptive" gives way to "fisher".
    components : {3, 5}
        The classes in each group, for "discordant".
    permutations : "auto" or int
        "auto" draws up to 1,280 labellings (more if `alpha` is under 0.05), each on a sample of
        the pairs, and stops once the number of calls is settled. A count is that many passes over
        all the pairs. 0 gives scores alone.
    fdr : {"permutation", "posterior"}
        From permuted labels, or the published estimator, which does not control the FDR.
    pairs : list or DataFrame, optional
        Test only these (a, b) pairs, or only these features against all the others.
    top : int or None
        How many pairs the table keeps of each comparison. No q-value, count or hub depends on it.
    counts : bool or (bool, bool)
        As in `differential_expression`; a pair gives `data` and `other` their own. Sparse counts
        are correlated by their Pearson residuals given depth. Features counted in under 20 samples
        of a group, or under half of a small one, go to ``skipped``.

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
    if fdr == "posterior" and not issubclass(METHODS[method], Mixture):
        raise InputError(f"fdr='posterior' needs a mixture, and method={method!r} has none.")
    options = RunOptions.checked(alpha, rng, device, threads, client, progress)
    settings = Settings(
        correlation,
        method,
        components,
        permutation_count(permutations),
        fdr,
        None if top is None else whole_number("top", top, 0, "None or "),
    )
    inputs = Inputs(
        data,
        groups,
        other,
        compare,
        reference=reference,
        by=by,
        strata=strata,
        unit=unit,
        covariates=covariates,
        layer=layer,
        counts=counts,
        check_depth=bool(check_depth),
    )
    result = drive(PairTests(settings, pairs), inputs, options)
    if fdr == "posterior":
        warnings.warn(POSTERIOR_IS_NO_FDR(), stacklevel=2)
    return result
