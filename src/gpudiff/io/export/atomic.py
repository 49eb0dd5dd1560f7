"""Make a run's files appear whole and together, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from gpudiff.errors import InputError


class Outputs:
    """Checks at once that ``paths`` can be written and are not among ``inputs``.

    Each file is then written as a draft beside its path. Leaving the ``with`` block renames the
    drafts or, after an error or an interrupt, deletes them.
    """

    def __init__(self, paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
        self.drafts: dict[Path, Path] = {}
        existing = [path for path in inputs if path.exists()]
        seen = set()
        for path in paths:
            with writing(path):
                if path.resolve() in seen:
                    raise InputError(f"{path} is named for two outputs. Give each its own name.")
                seen.add(path.resolve())
                _check_writable(path, existing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            for path, draft in self.drafts.items() if error_type is None else ():
                with writing(path):
                    draft.replace(path.resolve())
        finally:
            for draft in self.drafts.values():
                draft.unlink(missing_ok=True)

    @contextmanager
    def stage(self, path: Path) -> Iterator[Path]:
        """Yield the draft to write in place of ``path``."""
        draft = self.drafts[path] = _draft_of(path)
        with writing(path):
            draft.touch()
            if path.exists():
                shutil.copymode(path, draft)
            yield draft
            with draft.open("ab") as file:
                os.fsync(file.fileno())


def _draft_of(path: Path) -> Path:
    return path.resolve().with_name(f".gpudiff-{secrets.token_hex(6)}.part")


def _check_writable(path: Path, inputs: list[Path]) -> None:
    if path.exists():
        if any(path.samefile(file) for file in inputs):
            raise InputError(f"{path} is an input of this run. Choose another name for the output.")
        if not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"{path} is read-only or is not a file. Choose another name.")
    elif not path.resolve().parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Make it first.")
    probe = _draft_of(path)
    probe.touch()
    probe.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"{path} cannot be written ({reason}). Choose another place.") from None
