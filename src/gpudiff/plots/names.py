"""Users' names as short labels that stay text, and stay distinct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

GROUP_LETTERS = 26
"""The longest label of a group: two such fit across a figure."""
_LINE_LETTERS = 50
_WORD = re.compile(r"[^\W_]+|.")


def shorten(name: object, limit: int) -> str:
    """Put a name on one short line. Both ends stay, since either may tell names apart."""
    text = _one_line(name)
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


def shorten_all(names: Iterable[object], limit: int = GROUP_LETTERS) -> list[str]:
    """Shorten names. Those that would then read alike show where they differ, or get a number."""
    texts = [_one_line(name) for name in names]
    short = [shorten(text, limit) for text in texts]
    alike = defaultdict(list)
    for place, text in enumerate(short):
        alike[text].append(place)
    for places in alike.values():
        if len(set(full := [texts[place] for place in places])) > 1:
            for place, text in zip(places, _by_difference(full, limit), strict=True):
                short[place] = text
    counts, seen = Counter(short), Counter[str]()
    for place, text in enumerate(short):
        if counts[text] > 1:
            seen[text] += 1
            short[place] = f"{text} #{seen[text]}"
    return short


def label(name: object, limit: int = 24) -> str:
    """Write a user's name so that matplotlib does not take it for mathematics."""
    return _plain(shorten(name, limit))


def labels(names: Iterable[object], limit: int = GROUP_LETTERS) -> list[str]:
    """`label`, for names that must be told apart."""
    return [_plain(text) for text in shorten_all(names, limit)]


def axis_title(text: str) -> str:
    """`label`, for a phrase: if it is long, its closing part in brackets gets a line of its own."""
    lines = text.replace(" (", "\n(", 1) if len(text) > _LINE_LETTERS else text
    return _plain(lines)


def _by_difference(texts: list[str], limit: int) -> list[str]:
    """Keep the words between the shared start and the shared end, and the one before them."""
    words = [_WORD.findall(text) for text in texts]
    start = _n_shared(words)
    end = _n_shared([x[start:][::-1] for x in words])
    start = max(0, start - 2)  # A word, and the gap after it.
    middles = ["".join(x[start : len(x) - end]) for x in words]
    if len({shorten(middle, limit - 2) for middle in middles}) < len(set(middles)):
        # The difference lies deep inside one long word.
        shared = _n_shared(middles)
        start, middles = 1, [middle[max(0, shared - limit // 4) :] for middle in middles]
    return [f"{'…' * (start > 0)}{shorten(x, limit - 2)}{'…' * (end > 0)}" for x in middles]


def _n_shared(sequences: Sequence[Sequence[str]]) -> int:
    """Count the first items that all the sequences share."""
    differing = (i for i, items in enumerate(zip(*sequences, strict=False)) if len(set(items)) > 1)
    return next(differing, min(map(len, sequences)))


def _one_line(name: object) -> str:
    return " ".join("".join(x if x.isprintable() else " " for x in str(name)).split())


def _plain(text: str) -> str:
    return text.replace("$", r"\$")
