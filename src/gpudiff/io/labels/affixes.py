"""Sample names that a tool has wrapped in words of its own, as in ``iBAQ S1`` or ``S1_TPM``."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpudiff.errors import some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels.joining import Join, could_name_samples, id_columns
from gpudiff.io.name_matching import Matching, file_stem, without_numbers, words_of
from gpudiff.io.parsing.table import Table

_RUN_NUMBER = re.compile(r"^\[\d+\] ")  # Spectronaut's, which must not pass for a numbered sample


@dataclass
class _Kind:
    """Names that are all wrapped in the same words, and the name within each."""

    words: str
    pairs: dict[str, str]


def join_within(table: Table, names: Sequence[str], sheet: Table, hints: Hints) -> Join | None:
    """Join names that hold the sheet's, or that the sheet's hold. None if there are none."""
    # A bare number fits too much, unless the words around it or its column are vouched for.
    is_vouched = hints.values is not None or bool(table.declared.usual(names))
    found = {}
    for column in id_columns(sheet, hints):
        title, ids = sheet.names[column], sheet.text(column)
        if not could_name_samples(ids):
            continue
        is_meant = is_vouched or vocabulary.is_sample_name(title) or hints.id_column is not None
        bare = [
            x for x in ids if not x.isdigit() or (is_meant and not vocabulary.is_row_number(title))
        ]
        if kinds := _kinds(names, bare) or _inverted(
            _kinds(ids, [x for x in names if not x.isdigit()])
        ):
            found[column] = kinds
    if not found:
        return None
    column = max(found, key=lambda column: max(len(kind.pairs) for kind in found[column]))
    best, *others = _fitting(found.pop(column), table, hints)
    doubtful = [x for kind in others for x in best.pairs if kind.pairs.get(x) != best.pairs[x]]
    joined = Join(sheet, column, Matching(best.pairs, doubtful))
    rivals = (Join(sheet, c, Matching(kind.pairs)) for c, kinds in found.items() for kind in kinds)
    joined.rival = next(
        (x.column for x in rivals if len(x) >= len(joined) and joined.contradicts(x)), None
    )
    return joined


def _kinds(wrapped: Iterable[str], bare: Iterable[str]) -> list[_Kind]:
    """Wrappings that differ only in their numbers, as lanes do, are one kind if they can be."""
    spellings = {name: words_of(file_stem(name)) for name in bare}
    counts = Counter(spellings.values())
    known = {words: name for name, words in spellings.items() if words and counts[words] == 1}
    alike: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for outer, inner, around in _occurrences(wrapped, known):
        alike[around if inner.isdigit() else without_numbers(around)][around][outer] = inner
    kinds = []
    for exact in alike.values():
        merged = {outer: inner for pairs in exact.values() for outer, inner in pairs.items()}
        parts = {next(iter(exact)): merged} if _is_one_to_one(merged) else exact
        kinds += [_Kind(" ".join(words_of(x)), pairs) for x, pairs in parts.items()]
    return [kind for kind in kinds if _is_one_to_one(kind.pairs)]


def _occurrences(
    wrapped: Iterable[str], known: dict[tuple[str, ...], str]
) -> Iterator[tuple[str, str, str]]:
    """Each name that holds a known one, that one, and the words around its place."""
    lengths = sorted(set(map(len, known)))
    for outer in wrapped:
        words = words_of(_RUN_NUMBER.sub("", outer))
        for length in (length for length in lengths if length < len(words)):
            for start in range(len(words) - length + 1):
                if (inner := known.get(words[start : start + length])) is not None:
                    yield outer, inner, " ".join([*words[:start], "*", *words[start + length :]])


def _is_one_to_one(pairs: dict[str, str]) -> bool:
    """Words around one name, or around the same name twice, are a coincidence."""
    return 1 < len(pairs) == len(set(pairs.values()))


def _inverted(kinds: list[_Kind]) -> list[_Kind]:
    return [_Kind(kind.words, {inner: x for x, inner in kind.pairs.items()}) for kind in kinds]


def _fitting(kinds: list[_Kind], table: Table, hints: Hints) -> list[_Kind]:
    """The kind that the user named, or else those that cover the format's usual columns, or all."""
    if hints.values is not None:
        wanted = " ".join(words_of(hints.values))
        holding = [kind for kind in kinds if f" {wanted} " in f" {kind.words} "]
        fewest = min((kind.words.count(" ") for kind in holding), default=0)
        fitting = [kind for kind in holding if kind.words.count(" ") == fewest]
        fitting *= len(fitting) == 1
    else:
        names = list({name: None for kind in kinds for name in kind.pairs})
        usual = {names[i] for i in table.declared.usual(names)} or set(names)
        fitting = [kind for kind in kinds if usual <= kind.pairs.keys()]
    if not fitting:
        listed = some_of((kind.words for kind in sorted(kinds, key=lambda x: -len(x.pairs))), 20)
        fault = f"{table.path} has these kinds of column for the samples: {listed}."
        raise refusal(fault, "Name one with {values}.")
    return fitting
