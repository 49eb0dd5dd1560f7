"""What a format declares about its table, which then needs no rule to be worked out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpudiff.io.parsing.table import Table


@dataclass(frozen=True)
class Declared:
    """What a file's format says of its table. A plain table declares nothing."""

    format: str = ""
    samples_in: str | None = None
    values: Sequence[int] | None = None
    """The columns that hold measurements."""
    quantities: Sequence[re.Pattern[str]] = ()
    """Where there are several kinds of measurement, their headers, the usual kind first."""
    zero_is_missing: bool = False
    """Under those headers."""
    sample_names: int | None = None
    feature_names: int | None = None
    header_rows: dict[str, list[str]] = field(default_factory=dict)
    """With samples in rows, each row that could name the features, across `values`."""
    sheet: "Table | None" = None
    """With samples in columns, what the file says of them. Its first column has their names."""

    def usual(self, headers: Sequence[str]) -> list[int]:
        """Which of these headers are of the usual kind of measurement."""
        kinds = (
            [i for i, x in enumerate(headers) if kind.fullmatch(x)] for kind in self.quantities
        )
        return next(filter(None, kinds), [])

    def has_gaps_as_zeros(self, header: str) -> bool:
        return self.zero_is_missing and any(kind.fullmatch(header) for kind in self.quantities)


def headers(*patterns: str) -> list[re.Pattern[str]]:
    """Patterns for a tool's headers. A space also stands for the dot that R puts in its place."""
    spelled = (pattern.replace(" ", "[ ._]") for pattern in patterns)
    return [re.compile(rf"\s*(?:{pattern})\s*", re.IGNORECASE) for pattern in spelled]
