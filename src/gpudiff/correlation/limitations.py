"""The notes that say what a run of pairs left out, and when finding nothing says little."""

from gpudiff._core.notes import Wording
from gpudiff.correlation.null.significance import NullCounts
from gpudiff.correlation.pairs.passes import Pairs
from gpudiff.errors import counted

POSTERIOR_IS_NO_FDR = Wording(
    "published_qvalue",
    "fdr='posterior' is Discordant's published q-value. It is not a false discovery rate: it can "
    "call many pairs of pure noise. Use it only to reproduce published work.",
    page="",
)
REPEATED_PAIRS = Wording(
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
TABLE_IS_SHORT = Wording(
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
SEVERAL_GROUPS = Wording(
    "several_groups",
    "With more than two groups, the test is Fisher's z test that a pair's correlation is the same "
    "in all of them. For the mixture, compare two at a time with reference.",
    command="With more than two groups, the test is Fisher's z test that a pair's correlation is "
    "the same in all of them. For the mixture, compare two at a time with --reference.",
    page="",
)


def untested(pairs: Pairs, n_requested: int, n_tested: int) -> list[str]:
    """Say which features and pairs were left out."""
    notes: list[str] = []
    if n_skipped := len(pairs.pool.skipped):
        notes.append(_SKIPPED(n=n_skipped))
    if n_tested < n_requested:
        notes.append(
            f"Did not test {counted(n_requested - n_tested, 'pair')} that had a skipped "
            "feature, or too few or constant shared values in a group."
        )
    return notes


def too_few_labellings(pairs: Pairs, null: NullCounts | None, alpha: float) -> list[str]:
    """Say if the design or the permutations could not have found a lone pair."""
    slots = pairs.pool.slots
    if null is None:
        return [_NO_PERMUTATIONS()]
    if slots.smallest_pvalue > alpha:
        return [
            f"This design has only {slots.ways:,.0f} labellings, so it cannot reach "
            f"alpha = {alpha:g}. No call does not mean no difference."
        ]
    if (null.n_labellings + 1) * alpha < 1:
        return [
            f"{counted(null.n_labellings, 'permutation')} cannot reach alpha = {alpha:g} for a "
            f"lone pair, and give only rough q-values for many. Use at least {1 / alpha:,.0f}."
        ]
    return []
