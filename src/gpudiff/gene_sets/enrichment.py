"""`enrich`: check the arguments, test each comparison's sets, and say what was done."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from gpudiff._core.driver import long_table
from gpudiff._core.fdr import benjamini_hochberg
from gpudiff._core.options import permutation_count
from gpudiff._core.runtime import open_runtime
from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError, check_choice
from gpudiff.expression import ExpressionResult
from gpudiff.gene_sets.overlap import called_genes, calls_of, over_representation
from gpudiff.gene_sets.scores import score_sets
from gpudiff.modules import ModuleResult
from gpudiff.modules.matching import Catalogue, GeneMap, GeneSets, Matched
from gpudiff.study.contrasts import Contrast

Enriched = ExpressionResult | CorrelationResult | ModuleResult

_PERMUTATIONS = 100  # Over alpha. The smallest q-value is then a fiftieth of it.
_ERRORS_LISTED = 3  # More would bury the summary.
_COLUMNS = [
    *Contrast._fields,
    *("module", "gene_set", "size", "overlap", "expected", "fold_enrichment", "pvalue", "qvalue"),
    *("genes", "qvalue_within", "direction", "score", "leading_genes"),
]


@dataclass(frozen=True, repr=False)
class Enrichment:
    """Gene sets, best first.

    Attributes
    ----------
    table : DataFrame
        One row per set that has a tested gene: ``gene_set``, ``size`` (its tested genes),
        ``overlap`` (its called genes), ``expected``, ``fold_enrichment``, ``pvalue``, ``qvalue``
        and ``genes`` (the overlap, separated by semicolons). The test on scores adds
        ``direction``, ``score`` and ``leading_genes``. Modules have a row each, under ``module``.
    n_significant : int
        The rows with a q-value of at most the result's ``alpha``.
    summary : str
        What was compared with what, and what was left out.
    test : {"scores", "overlap"}
        Under "overlap", the p-values and q-values only rank the sets.
    """

    table: pd.DataFrame
    n_significant: int
    summary: str
    test: str

    def __repr__(self) -> str:
        hidden = [
            "genes",
            "leading_genes",
            *["expected", "fold_enrichment"] * (self.test == "scores"),
        ]
        leaders = self.table.drop(columns=hidden, errors="ignore").head()
        shown = leaders.to_string(index=False, float_format="{:.3g}".format)
        return f"{self.summary}\n{shown}" if len(leaders) else self.summary


class _Part(NamedTuple):
    table: pd.DataFrame
    matched: Matched
    subject: str
    n_called: int
    few_labellings: bool


def enrich(
    result: Enriched,
    gene_sets: GeneSets,
    *,
    mapping: "GeneMap | None" = None,
    hub: Hashable | None = None,
    test: Literal["auto", "scores", "overlap"] = "auto",
    permutations: int | Literal["auto"] = "auto",
) -> Enrichment:
    """Find the gene sets that changed more than chance, and more than the other genes.

    Parameters
    ----------
    result : ExpressionResult, CorrelationResult or ModuleResult
        Each comparison of a run with `reference` or `by` is tested on its own.
    gene_sets : mapping or path
        Each set's genes by the set's name, or a GMT file.
    mapping : mapping or Series, optional
        Each feature's gene, where features are probes. A probe of several genes repeats in the
        Series, or joins them with ``///`` as GEO does. Each gene counts once.
    hub : label, optional
        Take the significant partners of this feature of a correlation result.
    test : {"auto", "scores", "overlap"}
        "scores" uses every feature's score, and permutes the labels. It is the default for
        `differential_expression`. "overlap" counts the called features, those in significant
        pairs, or each significant module's. It treats genes as independent, so it only ranks.
    permutations : "auto" or int
        For "scores". "auto" is 100 / ``alpha``. They read the input again, as it is now.

    Returns
    -------
    Enrichment
    """
    count = _checked_count(result, hub, test, permutations)
    catalogue, result = Catalogue.read(gene_sets, mapping, "gene_sets"), result.distinct
    parts, errors = {}, []
    for key in result.contrasts or [Contrast()]:
        try:
            parts[key] = _test_part(
                result.part(key.group, subset=key.subset), catalogue, hub, count
            )
        except InputError as error:
            errors.append((key, error))
    if not parts:
        raise errors[0][1]

    table = long_table({key: part.table for key, part in parts.items()})
    table["qvalue"] = benjamini_hochberg(table["pvalue"].to_numpy(float))
    table = table.sort_values("score", ascending=False, kind="stable") if count else table
    table = table.sort_values("pvalue", kind="stable", ignore_index=True)
    hidden = [] if result.contrasts else ["qvalue_within"]
    table = table[[name for name in _COLUMNS if name in table and name not in hidden]]
    n_significant = int((table["qvalue"] <= result.alpha).sum())
    sentences = _summary(result, [*parts.values()], n_significant, count)
    sentences += [f"Left out {key}: {error}" for key, error in errors[:_ERRORS_LISTED]]
    if (n_more := len(errors) - _ERRORS_LISTED) > 0:
        sentences.append(f"Other comparisons left out: {n_more:,}.")
    return Enrichment(table, n_significant, " ".join(sentences), "scores" if count else "overlap")


def _checked_count(result: Enriched, hub: Hashable, test: str, permutations: object) -> int:
    """Return the number of permutations, which is 0 for the overlap."""
    if not isinstance(result, Enriched):
        raise InputError(f"enrich needs the result of an analysis, not {type(result).__name__}.")
    check_choice("test", test, ("auto", "scores", "overlap"))
    if len(result.table) and result.table["qvalue"].isna().all():
        raise InputError("The result has no q-values, so no features were called.")
    if hub is not None and not isinstance(result, CorrelationResult):
        raise InputError("hub applies to the result of differential_correlation only.")
    count = permutation_count(permutations)
    if isinstance(result, ExpressionResult) and test != "overlap":
        if count == 0:
            raise InputError("The test on scores needs permutations. test='overlap' needs none.")
        return count or math.ceil(_PERMUTATIONS / result.alpha)
    if test == "scores":
        raise InputError(
            "test='scores' applies to the result of differential_expression. To test sets for a "
            "change in correlation, give them to differential_modules as sets."
        )
    if count is not None:
        raise InputError("permutations applies to test='scores' only.")
    return 0


def _test_part(result: Enriched, catalogue: Catalogue, hub: Hashable, count: int) -> _Part:
    tested, called, subject = calls_of(result, hub)
    matched = catalogue.match(tested, result._study.repeats)
    chosen = {name: called_genes(matched, tested, own) for name, own in called.items()}
    tables = [over_representation(matched, genes) for genes in chosen.values()]
    if isinstance(result, ModuleResult):
        tables = [x.assign(module=name) for x, name in zip(tables, chosen, strict=True)]
        tables = tables or [over_representation(matched, set()).assign(module="").head(0)]
    table = pd.concat(tables, ignore_index=True)
    if count and isinstance(result, ExpressionResult):
        with open_runtime(result._options, result._study.matrix.source) as runtime:
            scores = runtime.within_memory(
                lambda: score_sets(result, matched, tested, count, runtime)
            )
        table = table.drop(columns="pvalue").join(scores)
    table["qvalue_within"] = benjamini_hochberg(table["pvalue"].to_numpy(float))
    n_called = len(set().union(*chosen.values()))
    return _Part(table, matched, subject, n_called, bool(count) and _has_few_labellings(result))


def _summary(result: Enriched, parts: list[_Part], n_significant: int, count: int) -> list[str]:
    """The counts of genes are those of the comparison that tested the most."""
    _, matched, subject, n_called, _ = max(parts, key=lambda part: len(part.matched.places))
    n_rows, n_genes = sum(len(part.table) for part in parts), len(matched.places)
    rows = "gene sets" if n_rows == len(matched.sets) else "tests of a gene set"
    if count:
        sentences = [
            f"{n_significant:,} of {n_rows:,} {rows} changed more than under {count:,} "
            "permutations of the labels, and more than the other genes, at a false discovery rate "
            f"of {100 * result.alpha:g}%."
        ]
        if n_few := sum(part.few_labellings for part in parts):
            where = "This design has" if n_few == len(parts) else "Some comparisons have"
            sentences.append(f"{where} too few labellings to call a set: go by the order.")
    elif n_rows:
        share = f" ({n_called:,} of {n_genes:,} tested genes)" if len(parts) == 1 else ""
        sentences = [
            f"Gene sets ranked by their over-representation among {subject}{share}. The p-values "
            "treat genes as independent, and are too small for genes that move together, so read "
            "them as a ranking."
        ]
    else:
        sentences = ["No module is significant, so there is none to compare with the gene sets."]
    n_covered = len(set().union(*matched.sets.values()))
    sentences.append(f"The sets cover {n_covered:,} of the {n_genes:,} tested genes.")
    if matched.n_unmapped:
        sentences.append(f"Tested features left out for having no gene: {matched.n_unmapped:,}.")
    if matched.n_empty:
        sentences.append(f"Sets left out for having no tested gene: {matched.n_empty:,}.")
    return sentences


def _has_few_labellings(result: Enriched) -> bool:
    if not isinstance(result, ExpressionResult):
        return False
    return bool(2 * result._settings.scan(result._study).model.slots.smallest_pvalue > result.alpha)
