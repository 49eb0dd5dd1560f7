"""The significant pairs of a correlation result, as edges between features."""

from collections.abc import Hashable, Iterable

import pandas as pd

from gpudiff.correlation import CorrelationResult


def listed_edges(result: CorrelationResult) -> pd.DataFrame:
    """Return the significant pairs that the table holds."""
    return result.table[result.table["qvalue"] <= result.alpha]


def all_edges(result: CorrelationResult) -> Iterable[pd.DataFrame]:
    """Return every significant pair in pieces, with a new pass only if the table lacks some."""
    listed = listed_edges(result)
    return [listed] if len(listed) == result.n_significant else result.significant_pairs()


def edges_at(
    edges: Iterable[pd.DataFrame], hub: Hashable, matrix: str | None = None
) -> pd.DataFrame:
    """Return the edges at `hub`, best first, with the other end as ``partner``.

    `matrix` ("data" or "other") says which one is meant if two matrices both have the name.
    """
    ends = [("feature_a", "feature_b", "data"), ("feature_b", "feature_a", "other")]
    found = [
        piece[piece[near].isin([hub])].rename(columns={near: "hub", far: "partner"})
        for piece in edges
        for near, far, home in ends
        if matrix in (None, home)
    ]
    together = pd.concat([piece for piece in found if len(piece)] or found[:1])
    return together.sort_values("score", ascending=False, kind="stable", ignore_index=True)
