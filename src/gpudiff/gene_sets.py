"""Over-representation of a result's called features in gene sets."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.fdr import benjamini_hochberg
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges, edges_at
from gpudiff.errors import InputError, some_of
from gpudiff.expression import ExpressionResult

__all__ = ["Enrichment", "enrich"]

GeneSets = Mapping[str, Iterable[Hashable]] | str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Enrichment:
    """Gene sets ranked by over-representation.

    Attributes
    ----------
    table : DataFrame
        One row per set that has a tested gene, by p-value: ``gene_set``, ``size`` (its tested
        genes), ``overlap`` (its called genes), ``expected``, ``fold_enrichment``, ``pvalue``,
        ``qvalue`` and ``genes`` (the overlap, separated by semicolons).
    n_significant : int
        The sets called at the result's ``alpha``.
    summary : str
        What was compared with what, and what was left out.
    """

    table: pd.DataFrame
    n_significant: int
    summary: str

    def __repr__(self) -> str:
        leaders = self.table.drop(columns="genes").head(5).to_string(index=False)
        return f"{self.summary}\n{leaders}"


def enrich(
    result: ExpressionResult | CorrelationResult,
    gene_sets: GeneSets,
    *,
    mapping: "Mapping[Any, Any] | pd.Series[Any] | None" = None,
    hub: Hashable | None = None,
) -> Enrichment:
    """Test which gene sets hold more of the called features than chance would put there.

    Parameters
    ----------
    result : ExpressionResult or CorrelationResult
        For pairs, the called features are those in at least one significant pair.
    gene_sets : mapping or path
        Each set's genes by the set's name, or a GMT file.
    mapping : mapping or Series, optional
        Each feature's gene, where features are probes. A probe of several genes repeats in the
        Series, or joins them with ``///`` as GEO does. A gene is called if any of its probes is.
    hub : label, optional
        Take the significant partners of this feature of a correlation result instead.

    Returns
    -------
    Enrichment

    Notes
    -----
    The p-value is the upper tail of the hypergeometric distribution (Fisher's exact test,
    one-sided), with the tested features as the background. Q-values are Benjamini and Hochberg's.
    """
    called, tested, subject = _called_and_tested(result, hub)
    left_out = []
    if mapping is None:
        chosen, background = _names(called), _names(tested)
    else:
        genes_of = _genes_by_feature(mapping, tested)
        chosen, background = (
            {gene for feature in _names(features) for gene in genes_of.get(feature, ())}
            for features in (called, tested)
        )
        if unmapped := len(_names(tested) - genes_of.keys()):
            left_out.append(f"Tested features left out for having no gene: {unmapped:,}.")

    sets = _read_sets(gene_sets)
    members = {name: shared for name, genes in sets.items() if (shared := genes & background)}
    if not members:
        listed = sorted(set().union(*sets.values()))
        raise InputError(
            f"No names match: the gene sets list {some_of(listed)} and the tested features are "
            f"{some_of(sorted(background))}. Use sets with the same kind of name (case counts), "
            "or give a mapping from features to genes."
        )
    if empty := len(sets) - len(members):
        left_out.append(f"Sets left out for having no tested gene: {empty:,}.")

    table = _over_representation(members, chosen, len(background))
    n_significant = int((table["qvalue"] <= result.alpha).sum())
    summary = (
        f"{n_significant:,} of {len(table):,} gene sets are over-represented at a false discovery "
        f"rate of {100 * result.alpha:g}% among {subject} ({len(chosen):,} of "
        f"{len(background):,} tested genes). The sets cover "
        f"{len(set().union(*members.values())):,} of the tested genes."
    )
    return Enrichment(table, n_significant, " ".join([summary, *left_out]))


def _called_and_tested(
    result: ExpressionResult | CorrelationResult, hub: Hashable | None
) -> tuple[Collection[Any], Collection[Any], str]:
    if not isinstance(result, ExpressionResult | CorrelationResult):
        raise InputError(f"enrich needs the result of an analysis, not {type(result).__name__}.")
    if len(result.table) and result.table["qvalue"].isna().all():
        raise InputError("The result has no q-values, so no features were called.")
    if isinstance(result, ExpressionResult):
        if hub is not None:
            raise InputError("hub applies to the result of differential_correlation only.")
        tested = result.table.dropna(subset="qvalue")
        called = tested[tested["qvalue"] <= result.alpha]
        return called["feature"], tested["feature"], "the called features"
    if hub is None:
        return result.hubs["feature"], result.tested(), "the features in significant pairs"
    candidates = result.tested(hub)
    return edges_at(all_edges(result), hub)["partner"], candidates, f"the partners of {hub}"


def _names(labels: Iterable[Any]) -> set[str]:
    return {_name(label) for label in labels}


def _name(label: Any) -> str:
    # pandas reads a column of Entrez IDs that has gaps as floats.
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def _genes_by_feature(mapping: Any, tested: Collection[Any]) -> dict[str, set[str]]:
    if not isinstance(mapping, Mapping | pd.Series):
        raise InputError(
            "mapping must be a dict or a Series from each feature to its gene, "
            f"not a {type(mapping).__name__}."
        )
    genes_of: dict[str, set[str]] = {}
    for feature, listed in pd.Series(mapping, dtype=object).explode().dropna().items():
        # Affymetrix annotates a probe that has no gene with "---".
        if genes := _names(_name(listed).split("///")) - {"", "---"}:
            genes_of.setdefault(_name(feature), set()).update(genes)
    if genes_of.keys().isdisjoint(_names(tested)):
        raise InputError(
            f"No names match: the mapping gives genes for {some_of(genes_of) or 'no feature'} and "
            f"the tested features are {some_of(tested)}. It must map features to genes."
        )
    return genes_of


def _read_sets(gene_sets: GeneSets) -> dict[str, set[str]]:
    if isinstance(gene_sets, str | PathLike):
        from gpudiff.io import read_gmt

        gene_sets = read_gmt(gene_sets)
    if not isinstance(gene_sets, Mapping) or not gene_sets:
        raise InputError("gene_sets must be a GMT file, or a dict with a list of genes per set.")
    if texts := [name for name, genes in gene_sets.items() if isinstance(genes, str)]:
        raise InputError(f"A gene set must be a list of genes, not one string: {some_of(texts)}.")
    return {name: _names(genes) for name, genes in gene_sets.items()}


def _over_representation(
    members: dict[str, set[str]], chosen: set[str], n_background: int
) -> pd.DataFrame:
    from scipy.stats import hypergeom

    hits = [sorted(genes & chosen) for genes in members.values()]
    size = np.array([len(genes) for genes in members.values()])
    overlap = np.array([len(genes) for genes in hits])
    expected = size * len(chosen) / n_background
    pvalue = np.minimum(hypergeom.sf(overlap - 1, n_background, size, len(chosen)), 1)
    table = pd.DataFrame(
        {
            "gene_set": list(members),
            "size": size,
            "overlap": overlap,
            "expected": expected,
            "fold_enrichment": overlap / expected if chosen else np.nan,
            "pvalue": pvalue,
            "qvalue": benjamini_hochberg(pvalue),
            "genes": [";".join(genes) for genes in hits],
        }
    )
    return table.sort_values("pvalue", kind="stable", ignore_index=True)
