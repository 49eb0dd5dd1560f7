"""Over-representation of some called features in gene sets, as if genes were independent."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges, edges_at
from gpudiff.expression import ExpressionResult
from gpudiff.modules import ModuleResult
from gpudiff.modules.matching import Matched


class Calls(NamedTuple):
    """What one comparison tested, and the lists of features that it called."""

    tested: "pd.Index[Any]"
    called: dict[str | None, Collection[Any]]
    """By module, or under None."""
    subject: str


def calls_of(result: ExpressionResult | CorrelationResult | ModuleResult, hub: Hashable) -> Calls:
    """Read the calls of a result that has one comparison."""
    if isinstance(result, ExpressionResult):
        tested = result.table.dropna(subset="qvalue")
        called = tested["feature"][tested["qvalue"] <= result.alpha]
        return Calls(pd.Index(tested["feature"]), {None: called}, "the called features")
    if isinstance(result, ModuleResult):
        names = result.table["module"][result.table["qvalue"] <= result.alpha]
        members = {name: result.members[name] for name in names}
        return Calls(pd.Index(result.features["feature"]), {**members}, "the significant modules")
    if hub is None:
        hubs = result.hubs["feature"]
        return Calls(result.tested(), {None: hubs}, "the features in significant pairs")
    candidates = result.tested(hub)
    partners = edges_at(all_edges(result), hub)["partner"]
    return Calls(candidates, {None: partners}, f"the partners of {hub}")


def called_genes(matched: Matched, tested: "pd.Index[Any]", called: Collection[Any]) -> set[str]:
    """A gene is called if any of its features is."""
    places = set(np.flatnonzero(tested.isin(list(called))).tolist())
    return {gene for gene, own in matched.places.items() if not places.isdisjoint(own)}


def over_representation(matched: Matched, chosen: set[str]) -> pd.DataFrame:
    """Count each set's chosen genes, and give Fisher's one-sided p-value."""
    from scipy.stats import hypergeom  # Most of a second, which a report without sets is spared.

    n_background = len(matched.places)
    hits = [[gene for gene in genes if gene in chosen] for genes in matched.sets.values()]
    size = np.array([len(genes) for genes in matched.sets.values()])
    overlap = np.array([len(genes) for genes in hits])
    expected = size * len(chosen) / n_background
    return pd.DataFrame(
        {
            "gene_set": list(matched.sets),
            "size": size,
            "overlap": overlap,
            "expected": expected,
            "fold_enrichment": overlap / expected if chosen else np.nan,
            "pvalue": np.minimum(hypergeom.sf(overlap - 1, n_background, size, len(chosen)), 1),
            "genes": [";".join(genes) for genes in hits],
        }
    )
