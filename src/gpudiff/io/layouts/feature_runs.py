"""Tell features from the numbers that describe the samples, such as a year, by where they stand.

Text cuts a table's numeric columns (or rows) into runs, and the longest run is of features.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from gpudiff.errors import InputError, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.name_matching import positions_of, without_numbers

_FEW = 20  # A run this short, and a fifth of the longest, may describe the samples.
_MANY = 100  # A run this long does not.
_SHARE_IN_A_PATTERN = 0.8
_FEWEST_IN_A_SERIES = 8  # such as M1 to M8


def feature_positions(
    path: Path, names: Sequence[str], text: set[int], labels: set[int], skipped: set[int]
) -> list[int]:
    """``text`` includes the ``labels`` that the user named. ``skipped`` is known annotation."""
    parts = groupby(range(len(names)), text.__contains__)
    runs = [[i for i in part if i not in skipped] for is_text, part in parts if not is_text]
    main = max(runs, key=len, default=[])
    if not main:
        return []
    forms = without_numbers("\0".join(names)).split("\0")
    pattern, count = Counter(forms[i] for i in main).most_common(1)[0]
    series = [place for place, i in enumerate(main) if forms[i] == pattern]
    is_unbroken = "0" in pattern and series[-1] - series[0] + 1 == count >= _FEWEST_IN_A_SERIES
    if is_unbroken and 0 < len(main) - count <= min(_FEW, count):
        outside = [names[i] for i in main if forms[i] != pattern]
        raise _doubt(
            path, outside, f"stand beside a series of names like {names[main[series[0]]]!r}"
        )

    has_pattern = count >= _SHARE_IN_A_PATTERN * len(main) and count > 1
    features = []
    for run in filter(None, runs):
        is_alike = has_pattern and all(forms[i] == pattern for i in run)
        if run is main or is_alike or len(run) >= _MANY:
            features += run
            continue
        between = sorted(i for i in text if min(run[0], main[0]) < i < max(run[0], main[0]))
        beside_labels = any(i in labels or vocabulary.describes_samples(names[i]) for i in between)
        is_few = len(run) <= _FEW and 5 * len(run) < len(main)
        if not (is_few and (beside_labels or has_pattern)):
            apart = some_of((names[i] for i in between), 3)
            raise _doubt(path, [names[i] for i in run], f"lie beyond the text in {apart}")
    return features


def _doubt(path: Path, names: list[str], evidence: str) -> InputError:
    return refusal(
        f"{path}: the numbers in {some_of(names)} {evidence}, so they may be features or may "
        "describe the samples.",
        "Give the first and last feature with {feature_range}, or name what is not a feature with "
        "{ignore}.",
    )


def near_an_edge(n: int, text: set[int]) -> set[int]:
    """The positions near text or an end. Among the genes, Age or run is a gene."""
    return {
        i for edge in (-1, n, *text) for i in range(max(0, edge - _FEW), min(n, edge + _FEW + 1))
    }


def stated_range(path: Path, names: Sequence[str], hints: Hints) -> range | None:
    """The positions from the first feature that the user named to the last."""
    if hints.feature_range is None:
        return None
    ends = []
    for name in hints.feature_range:
        if not (found := positions_of(name, names)):
            raise refusal(f"{path} has no feature named {name!r}.", "Correct {feature_range}.")
        ends += found
    return range(min(ends), max(ends) + 1)
