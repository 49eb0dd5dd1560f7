"""Test gene sets on every feature's score, against permuted labels and against the other genes.

Permuted labels allow for genes that move together, but where most genes differ, every set beats
them. Ranks among the genes say whether a set stands out, but take its genes to be independent. So
a set must pass both, and its p-value is the larger (an intersection-union test).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr

from gpudiff._core.arrays import midranks
from gpudiff._core.fdr import Floats
from gpudiff._core.memory import check_fits
from gpudiff._core.runtime import Runtime
from gpudiff.expression import ExpressionResult
from gpudiff.expression.relabelled import relabelled_scores
from gpudiff.modules.matching import Matched
from gpudiff.modules.significance import pooled_pvalues, standardised

_HALF_NORMAL_MEAN, _HALF_NORMAL_SD = (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5
_ONE_WAY = 0.75  # The share of the leading genes that must agree for a set to be up or down.
_BYTES_PER_SCORE = 32  # Two sums, and one's standardised and sorted copies.


def score_sets(
    result: ExpressionResult,
    matched: Matched,
    tested: "pd.Index[Any]",
    count: int,
    runtime: Runtime,
) -> pd.DataFrame:
    """Return each set's ``direction, score, pvalue, leading_genes``, in the sets' order."""
    genes = pd.Index(list(matched.places), dtype=object)
    rows = result._study.matrix.features.get_indexer(tested)
    n_features = len(result._study.matrix.features)
    of_genes = _means([rows[places] for places in matched.places.values()], n_features)
    members = [genes.get_indexer(pd.Index(own, dtype=object)) for own in matched.sets.values()]
    of_sets = _means(members, len(genes))
    permuted, real = _permuted_means(result, (of_sets @ of_genes).tocsc(), count, runtime)
    signed, unsigned = (of_genes @ x for x in real)

    towards, apart = _rank_sums(signed, of_sets), _rank_sums(unsigned, of_sets)
    one_way, either_way = (pooled_pvalues(standardised(np.abs(x))) for x in permuted)
    # A set that only falls less than the other genes has not risen.
    agrees = towards * permuted[0][:, 0] > 0
    one_way = np.where(agrees, np.maximum(one_way, 2 * ndtr(-np.abs(towards))), 1)
    either_way = np.maximum(either_way, ndtr(-apart))
    has_signs = bool(signed.any())
    directed = agrees & (one_way <= either_way)

    orders = {1: _places(signed), -1: _places(-signed), 0: _places(unsigned)}
    ways = (np.sign(towards) * directed).astype(int)
    leading = [_leading(own, orders[way]) for own, way in zip(members, ways, strict=True)]
    return pd.DataFrame(
        {
            "direction": [_direction(signed[own]) if has_signs else "any" for own in leading],
            "score": np.where(directed, np.abs(towards), apart),
            "pvalue": np.minimum(np.minimum(one_way, either_way) * (1 + has_signs), 1),
            "leading_genes": [";".join(genes[own]) for own in leading],
        }
    )


def _means(groups: Sequence[NDArray[np.intp]], length: int) -> Any:
    """The sparse matrix that averages each group of places."""
    sizes = np.array([len(group) for group in groups])
    layout = np.repeat(1 / sizes, sizes), np.concatenate(groups), np.r_[0, np.cumsum(sizes)]
    return sparse.csr_array(layout, shape=(len(groups), length))


def _permuted_means(
    result: ExpressionResult, of_sets: Any, count: int, runtime: Runtime
) -> tuple[Floats, Floats]:
    """Return the sets' (2, sets, 1 + count) mean scores, and the features' (2, features) real ones.

    The first of each are signed. Under the null, a feature's signed score is about standard normal.
    """
    n_sets, n_features = of_sets.shape
    needed = _BYTES_PER_SCORE * n_sets * count
    check_fits(needed, f"Permuting {n_sets:,} sets {count:,} times", "Use fewer permutations.")
    means, real = np.zeros((2, n_sets, 1 + count)), np.zeros((2, n_features))
    for rows, scores, shifts in relabelled_scores(result, count, runtime):
        standard = standardised(np.nan_to_num(scores))
        sizes = np.maximum(_HALF_NORMAL_MEAN + _HALF_NORMAL_SD * standard, 0)
        for kind, values in enumerate([sizes * np.sign(np.nan_to_num(shifts)), sizes]):
            means[kind] += of_sets[:, rows] @ values
            real[kind, rows] = values[:, 0]
    return means, real


def _rank_sums(values: Floats, of_sets: Any) -> Floats:
    """Wilcoxon's z for each set's genes against the others, allowing for ties."""
    ranks, total, sizes = midranks(values[None])[0], len(values), np.diff(of_sets.indptr)
    variances = ranks.var() * (total - sizes) / (sizes * max(total - 1, 1))
    return (of_sets @ ranks - ranks.mean()) / np.sqrt(np.where(variances > 0, variances, np.inf))


def _places(values: Floats) -> Floats:
    """Each gene's place from the top, as a share of all the genes."""
    return (1 + np.argsort(np.argsort(-values, kind="stable"))) / len(values)


def _leading(members: NDArray[np.intp], places: Floats) -> NDArray[np.intp]:
    """The set's best genes, as far as the one at which it is most ahead of an even spread."""
    members = members[np.argsort(places[members])]
    lead = np.arange(1, len(members) + 1) / len(members) - places[members]
    return members[: lead.argmax() + 1]


def _direction(signed: Floats) -> str:
    """Go by the weight of the leading genes, so that a few weak ones do not make a set mixed."""
    up, total = signed[signed > 0].sum(), np.abs(signed).sum()
    return "up" if up > _ONE_WAY * total else "down" if total - up > _ONE_WAY * total else "mixed"
