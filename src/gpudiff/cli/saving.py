"""The files that a run writes, and their names."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from gpudiff._core.notes import worded
from gpudiff.errors import InputError
from gpudiff.io.export.atomic import Outputs, writing
from gpudiff.io.export.writing import stage_table, table_extension


def companions(table: Path, kinds: Iterable[str]) -> dict[str, Path]:
    """Beside ``genes.tsv`` lie its record, ``genes.tsv.json``, and ``genes.KIND.tsv``."""
    extension = table_extension(table)
    stem = table.name.removesuffix(extension)
    beside = {kind: table.with_name(f"{stem}.{kind}{extension}") for kind in kinds}
    return {"table": table, **beside, "record": table.with_name(f"{table.name}.json")}


class RunFiles(Outputs):
    """A run's outputs by kind. The record lists those that were written.

    The user names the table but not its side files. So one is replaced, or removed as stale, only
    if the table's earlier record shows that gpudiff wrote it as it stands.
    """

    def __init__(self, paths: dict[str, Path], inputs: Iterable[Path] = ()) -> None:
        inputs = list(inputs)
        super().__init__(paths.values(), inputs)
        self.paths = paths
        self.notes: list[str] = []
        beside = companions(paths["table"], paths.keys() - {"table", "record"})
        self._sides = [path for kind, path in paths.items() if beside[kind] == path]
        self._sides.remove(paths["table"])
        earlier = _earlier_files(paths["table"])
        for path in self._sides:
            if path.exists() and not earlier.get(path):
                raise InputError(
                    f"{path} would be replaced, and is not as a run of gpudiff with this -o left "
                    "it. Move it, or give another -o."
                )
        read = {path.resolve() for path in inputs}
        self._stale = {path: same for path, same in earlier.items() if path.resolve() not in read}

    def __exit__(self, error_type: type[BaseException] | None, *more: object) -> None:
        super().__exit__(error_type, *more)
        for path, is_unchanged in self._stale.items() if error_type is None else ():
            if path in self.drafts:
                continue
            if is_unchanged:
                with writing(path):
                    path.unlink(missing_ok=True)
                self.notes.append(f"Removed {path}, which was left from an earlier run.")
            else:
                self.notes.append(f"{path} is from an earlier run. It was edited, so it stays.")

    def table(self, kind: str, table: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
        self.notes += stage_table(self, table, self.paths[kind])

    def file(self, kind: str, write: Callable[[Path], object]) -> None:
        with self.stage(self.paths[kind]) as draft:
            write(draft)

    def report(
        self, result: Any, enrichment: Any = None, read: dict[str, Any] | None = None, **more: Any
    ) -> None:
        """``read`` holds the input files by role, and ``more`` the other keywords of `render`."""
        from gpudiff.report import render

        named = {
            kind: x for kind, x in self.paths.items() if kind in ("table", "significant_pairs")
        }
        page = render(result, enrichment, files=named | (read or {}), **more)
        self.file("report", lambda draft: draft.write_text(page, "utf-8"))

    def record(self, result: Any, **more: Any) -> None:
        record = result.record | more
        record |= {
            "n_significant": result.n_significant,
            "notes": [*filter(None, (worded(x, "command") for x in [*result.notes, *self.notes]))],
            "outputs": [str(path) for path in self.drafts],
            "side_files": {p.name: _digest(x) for p, x in self.drafts.items() if p in self._sides},
        }
        text = json.dumps(record, indent=2, default=str) + "\n"
        self.file("record", lambda draft: draft.write_text(text, "utf-8"))

    def summary(self) -> list[str]:
        return [*self.notes, f"Wrote {', '.join(map(str, self.drafts))}."]


def _earlier_files(table: Path) -> dict[Path, bool]:
    """An earlier run's record and side files, and whether each is as that run left it."""
    path = companions(table, [])["record"]
    try:
        record = json.loads(path.read_text("utf-8"))
        written = [Path(name).name for name in record["outputs"]]
        # A record with no digests vouches for its side files by name.
        named = {Path(str(value)).name for value in record.get("options", {}).values()}
        digests = record.get("side_files", {name: None for name in written if name not in named})
        is_ours = table.name in written and {"analysis", "version"} <= record.keys()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    extension = table_extension(table)
    side = re.escape(table.name.removesuffix(extension)) + r"\.\w+" + re.escape(extension)
    unchanged = {
        file: digest is None or digest == _digest(file)
        for name, digest in digests.items()
        if re.fullmatch(side, name) and (file := table.with_name(name)).is_file()
    }
    return {path: True, **unchanged} if is_ours else {}


def _digest(path: Path) -> str:
    with writing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
