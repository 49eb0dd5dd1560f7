"""Find a table's header among the titles and comments above it."""

from collections.abc import Collection, Sequence

from gpudiff.io.name_matching import fold
from gpudiff.io.parsing.fields import SAMPLE_SIZE, is_number

COMMENT_MARKS = ("#", "!")
COLUMNS_SEARCHED = 500  # for an expected name, since a header may have a million
_NARROW = 4  # columns, as in a sample sheet


def n_filled(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith(COMMENT_MARKS)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The position of the header among a table's first rows, none of which is blank.

    A row that alone holds one of the ``expected`` column names is the header. Failing that, it is
    the first row that fills most of the table's width.
    """
    plain = [i for i, row in enumerate(rows) if not is_comment(row)] or list(range(len(rows)))
    widest = max(n_filled(rows[i]) for i in plain)
    first_wide = next(
        i for i in plain if n_filled(rows[i]) > widest / 2 or (widest == 2 and not rows[i][0])
    )

    wanted = set(map(fold, expected))
    # In a wide table, the first field of a later row names a row of labels, and not a column.
    start = 1 if widest > _NARROW else 0
    for candidates in (plain, range(first_wide)) if wanted else ():
        holders = [
            i
            for i in candidates
            if wanted.intersection(map(fold, rows[i][start:][:COLUMNS_SEARCHED]))
        ]
        if len(holders) == 1:
            return holders[0]

    # A header may itself start with "#", as in "#OTU ID". Numbers then follow it directly.
    if _mostly_numbers(rows[first_wide]):
        for i in reversed(range(first_wide)):
            fits = len(rows[i]) == len(rows[first_wide]) and n_filled(rows[i]) >= widest - 1 > 1
            if fits and is_comment(rows[i]) and not _mostly_numbers(rows[i]):
                return i
    return first_wide


def _mostly_numbers(row: Sequence[str]) -> bool:
    fields = row[1:SAMPLE_SIZE]
    return 2 * sum(is_number(field) or field in ("", "NA") for field in fields) > len(fields)
