"""The files that a run writes, and their names."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from gpudiff.io.export.atomic import Outputs
from gpudiff.io.export.writing import stage_table, table_extension


def companions(table: Path, kinds: Iterable[str]) -> dict[str, Path]:
    """Beside ``genes.tsv`` lie its record, ``genes.tsv.json``, and ``genes.KIND.tsv``."""
    extension = table_extension(table)
    stem = table.name.removesuffix(extension)
    beside = {kind: table.with_name(f"{stem}.{kind}{extension}") for kind in kinds}
    return {"table": table, **beside, "record": table.with_name(f"{table.name}.json")}


class RunFiles(Outputs):
    """A run's outputs by kind. The record lists those that were written."""

    def __init__(self, paths: dict[str, Path], inputs: Iterable[Path] = ()) -> None:
        super().__init__(paths.values(), inputs)
        self.paths = paths
        self.notes: list[str] = []

    def table(self, kind: str, table: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
        self.notes += stage_table(self, table, self.paths[kind])

    def file(self, kind: str, write: Callable[[Path], object]) -> None:
        with self.stage(self.paths[kind]) as draft:
            write(draft)

    def report(self, result: Any, enrichment: Any = None) -> None:
        from gpudiff.report import render

        self.file("report", lambda draft: draft.write_text(render(result, enrichment), "utf-8"))

    def record(self, result: Any, **more: Any) -> None:
        record = result.record | more
        record |= {
            "n_significant": result.n_significant,
            "notes": [*result.notes, *self.notes],
            "outputs": [str(path) for path in self.drafts],
        }
        text = json.dumps(record, indent=2, default=str) + "\n"
        self.file("record", lambda draft: draft.write_text(text, "utf-8"))

    def summary(self) -> list[str]:
        stale = [path for path in self.paths.values() if path not in self.drafts and path.exists()]
        return [
            *self.notes,
            *(f"{path} is left from an earlier run." for path in stale),
            f"Wrote {', '.join(map(str, self.drafts))}.",
        ]
