"""What a page is told beside its result, and how it accounts for features that it does not list."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from gpudiff.errors import InputError, some_of
from gpudiff.report.tables import texts

Files = Mapping[str, str | PathLike[str]]
_ROLES = "matrix", "other", "samples", "table", "significant_pairs"
_MOST_ABSENT = 300_000


@dataclass(frozen=True)
class Sources:
    """The checked optional arguments of `render`, and whether it can read the matrix."""

    files: dict[str, str] = field(default_factory=dict)
    """Names alone: a folder could name its owner."""
    removed: pd.DataFrame | None = None
    stability: pd.DataFrame | None = None
    has_values: bool = True
    """Whether the values that were tested can still be read."""

    @classmethod
    def checked(cls, files: Files | None, removed: Any, stability: Any) -> "Sources":
        files = {} if files is None else files
        if not isinstance(files, Mapping) or files.keys() - _ROLES:
            raise InputError(f"files must be a dict whose keys are among {some_of(_ROLES)}.")
        if isinstance(removed, list) and all(isinstance(x, pd.DataFrame) for x in removed):
            removed = pd.concat(removed, ignore_index=True) if removed else None
        _check_table("removed", removed, ["feature", "reason"])
        _check_table("stability", stability, ["feature", "called"])
        return cls({role: Path(path).name for role, path in files.items()}, removed, stability)

    @property
    def whole_table(self) -> str:
        """Where to find the rows that a page leaves off."""
        return self.files.get("table", "the result's full table")

    def absent(self, *reasons: "pd.Series[str]") -> dict[str, list[str]]:
        """Gather, by reason, the removed features and those that index `reasons`."""
        if self.removed is not None:
            why = self.removed.set_index("feature")["reason"].astype(str)
            reasons = ("removed before the analysis: " + why, *reasons)
        names: dict[str, list[str]] = {}
        for each in reasons:
            for reason, same in each.head(_MOST_ABSENT).groupby(each.head(_MOST_ABSENT).to_numpy()):
                names.setdefault(str(reason), []).extend(texts(same.index))
        return names


def _check_table(argument: str, table: Any, columns: list[str]) -> None:
    if table is not None and not (isinstance(table, pd.DataFrame) and {*columns} <= {*table}):
        raise InputError(f"{argument} must be a DataFrame with the columns {some_of(columns)}.")
