"""What a result, or a refusal, says about depth."""

from gpudiff._core.notes import Note, Wording
from gpudiff.preparation.depth.rule import Imbalance

IN_DATA = Wording("in_layer", "In data: {note}", "Matrix 1: {note}", "Matrix 1: {note}")
IN_OTHER = Wording("in_layer", "In other: {note}", "Matrix 2: {note}", "Matrix 2: {note}")
EMPTY = Wording("no_counts", "Left out {n:#sample} with no counts.")
NEGATIVE = Wording(
    "negative_counts",
    "counts=True needs raw counts, and feature {feature!r} has a negative value. Give the matrix "
    "or layer from before it was normalised.",
    command="--counts needs raw counts, and feature {feature!r} has a negative value. Give the "
    "matrix or --layer from before it was normalised.",
)

TOO_STEADY = Wording(
    "not_counts",
    "counts=True needs raw counts, and these values vary too little to be any. If they are "
    "normalised already, leave it out.",
    command="--counts needs raw counts, and these values vary too little to be any. If they are "
    "normalised already, leave it out.",
)
RECOVERED = Wording(
    "counts_recovered", "The counts had been scaled or logged already, and that was undone first."
)
_THINNED = Wording(
    "thinned",
    "Deeper samples were thinned to make the groups equally deep, keeping {share} of reads.",
)
BINNED = Wording("depth_bins", "Groups were compared within bins of depth.")
EQUAL = Wording("equal_depth", "The groups were equally deep, so no reads were dropped.")
COUNTS = Wording(
    "counts", "Values are log2(1 + count), with each sample scaled to the median depth. {remedy}"
)

RESIDUALS = Wording(
    "count_residuals",
    "These counts are sparse, so values are Pearson residuals given depth, and r is Pearson's "
    "unless SparCC was asked for. {remedy}",
    page="The sparse counts were adjusted for depth, as Pearson residuals or, for SparCC, by its "
    "own ratios. {remedy}",
)

_SHIFT = Wording(
    "depth_shift", "the typical feature {verb} {ratio:.3g} times as {how} in {group} as elsewhere"
)
_RANGE = Wording("depth_range", "it varies more in {group} than elsewhere")
_WAIVER = Wording(
    "depth_waiver",
    " Raw counts are best given with counts=True; check_depth=False tests the values as they are.",
    command=" Raw counts are best given with --counts; --no-check-depth tests the values as they "
    "are.",
    page="",
)
_RESCALED = Wording(
    "depth_adjusted",
    "{cause}: {evidence}. {remedy} Values were scaled to one depth, in their own units.{waiver}",
)
_DEPTH_DIFFERS = "Sequencing depth differs between the groups"
_TOTALS_DIFFER = "Some features fill more of one group's totals, which acts like sequencing depth"
_REFUSAL = (
    "Most features move together, as they do when sequencing depth differs: {evidence}. That would "
    "make every feature look different. Give the raw counts with %s{other_cure}. If the shift is "
    "what you mean to test, pass %s."
)
_REFUSED = Wording(
    "depth_refused",
    _REFUSAL % ("counts=True", "check_depth=False"),
    command=_REFUSAL % ("--counts", "--no-check-depth"),
)
_SUSPECTED = Wording(
    "depth_suspected",
    "Sequencing depth may differ between the groups: {evidence}. Too few features show it to rule "
    "out a real change, so the values were tested as they are.{advice}",
)
_ALL_FEATURES = Wording(
    "depth_advice",
    " If they are raw counts, give all the features with counts=True.",
    command=" If they are raw counts, give all the features with --counts.",
    page="",
)
_VERBS = {
    "counts": ("has", "many reads"),
    "shares": ("is", "high"),
    "detections": ("is detected", "often"),
    "values": ("is", "high"),
}


def thinned(share: float, roughly: bool) -> Note:
    """Many subsets can share a rough note, where exact ones would crowd out the others."""
    tenths = int(10 * share)
    return _THINNED(share=f"over {tenths}0%" if roughly and tenths else f"{share:.0%}")


def adjusted(found: Imbalance, remedy: str) -> Note:
    cause = _TOTALS_DIFFER if found.evidence == "shares" else _DEPTH_DIFFERS
    return _RESCALED(cause=cause, evidence=_evidence(found), remedy=remedy, waiver=_WAIVER())


def refused(found: Imbalance) -> Note:
    # No scaling cures a difference in zeros.
    other_cure = "" if found.evidence == "detections" else ", or normalise other kinds of values"
    return _REFUSED(evidence=_evidence(found), other_cure=other_cure)


def suspected(found: Imbalance) -> Note:
    return _SUSPECTED(evidence=_evidence(found), advice=_ALL_FEATURES())


def _evidence(found: Imbalance) -> Note:
    if found.ratio is None:
        return _RANGE(group=found.group)
    verb, how = _VERBS[found.evidence]
    return _SHIFT(verb=verb, how=how, ratio=found.ratio, group=found.group)
