"""Headers that a tool has wrapped around the samples' names, as in ``iBAQ S1`` or ``S1_TPM``."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from gpudiff._core.notes import Wording
from gpudiff.errors import InputError, some_of
from gpudiff.io.hints import Hints, option
from gpudiff.io.labels.joining import Join, id_columns
from gpudiff.io.name_matching import Matching, words_of
from gpudiff.io.parsing.table import Table

Kinds = dict[str, dict[str, str]]
"""For the words around a name, each header that has them and its sample."""

_RUN_NUMBER = re.compile(r"^\[\d+\] |^GSM\d+[._]|\bF\d+:")  # Spectronaut, GEO, Proteome Discoverer
_MOST_WORDS = 40  # The search is quadratic in them.
_WHICH_KIND = Wording(
    "which_values",
    "{path} has these kinds of column for the samples: {listed}. Name one with {option}.",
)


def join_within(table: Table, headers: Sequence[str], sheet: Table, hints: Hints) -> Join | None:
    """Join the headers that hold the sheet's names within the same words, or None if none do."""
    found = {
        column: kinds
        for column in id_columns(sheet, hints)
        if (kinds := _kinds(headers, sheet.text(column), table, hints))
    }
    if not found:
        return None
    sizes = {column: max(map(len, kinds.values())) for column, kinds in found.items()}
    column, *others = sorted(found, key=lambda column: -sizes[column])
    kinds = found[column]
    pairs = _choose(kinds, table, hints)
    if pairs is None:
        listed = some_of(sorted(kinds, key=lambda words: -len(kinds[words])), 20)

        raise InputError(_WHICH_KIND(path=str(table.path), listed=listed, option=option("values")))
    rows = {other: set(zip(sheet.text(column), sheet.text(other), strict=True)) for other in others}
    rivals = (
        other
        for other in others
        for theirs in found[other].values()
        if len(theirs) >= len(pairs)
        and any((pairs[x], theirs[x]) not in rows[other] for x in pairs if x in theirs)
    )
    return Join(sheet, column, Matching(pairs), next(rivals, None))


def _kinds(headers: Sequence[str], ids: list[str], table: Table, hints: Hints) -> Kinds:
    spellings = {id_: words_of(id_) for id_ in ids}
    counts = Counter(spellings.values())
    known = {words: id_ for id_, words in spellings.items() if counts[words] == 1}
    kinds: Kinds = defaultdict(dict)
    for header in headers:
        words = words_of(_RUN_NUMBER.sub("", header))[:_MOST_WORDS]
        for start in range(len(words)):
            for stop in range(start + 1, len(words) + 1):
                id_ = known.get(words[start:stop])
                # A bare number fits too much, unless the words around it are vouched for.
                if id_ and (not id_.isdigit() or hints.values or table.declared.usual([header])):
                    kinds[" ".join([*words[:start], *words[stop:]])][header] = id_
    # Words around one name, or around the same name twice, are a coincidence.
    return {words: x for words, x in kinds.items() if words and 1 < len(x) == len(set(x.values()))}


def _choose(kinds: Kinds, table: Table, hints: Hints) -> dict[str, str] | None:
    if hints.values is not None:
        wanted = " ".join(words_of(hints.values))
        fitting = [words for words in kinds if f" {words}".endswith(f" {wanted}")]
        return kinds.get(fitting[0] if len(fitting) == 1 else wanted)
    headers = list({header: None for pairs in kinds.values() for header in pairs})
    allowed = {headers[i] for i in table.declared.usual(headers)} or set(headers)
    fullest = max(kinds.values(), key=lambda pairs: len(allowed.intersection(pairs)))
    return fullest if allowed <= fullest.keys() else None
