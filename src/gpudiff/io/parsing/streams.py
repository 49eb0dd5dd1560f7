"""Open a file, compressed or not, and turn its faults into messages."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from gpudiff._core import memory as limits
from gpudiff.errors import InputError

_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
LONGEST_LINE = 1 << 26
TOO_LARGE = (
    "Use a machine with more memory, or save the matrix as .h5ad, which is read a block at a time."
)


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(members) != 1:
        raise InputError(f"{raw.name} holds {len(members)} files. Unzip it and name one of them.")
    return archive.open(members[0])


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def extension(path: Path) -> str:
    """The extension that gives a file's format: ``.csv`` for ``counts.CSV.gz``."""
    inner = path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path
    return inner.suffix.lower()


def not_utf8(path: Path) -> InputError:
    with path.open("rb") as raw:
        if raw.read(2) == b"\x1f\x8b" and path.suffix.lower() != ".gz":
            return InputError(f"{path} is compressed with gzip. Add .gz to its name.")
    return InputError(
        f"{path} is not UTF-8 text: it is in another encoding, or is not a text file. "
        "Save it as UTF-8 (in Excel, 'CSV UTF-8')."
    )


def cut_short(path: Path, evidence: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({evidence}). Download or save it again.")


@contextmanager
def reading(path: Path, *format_errors: type[Exception]) -> Iterator[None]:
    """Report a missing, empty or damaged file. ``format_errors`` are its parser's complaints."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Name the file that holds the table.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Download or save it again.")
    damaged: tuple[type[Exception], ...] = (*_DAMAGE, *format_errors)
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except PermissionError:
        raise InputError(f"{path} cannot be read. Check its permissions.") from None
    except damaged as error:
        raise cut_short(path, error) from None


@contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """Yield the decompressed stream, and a function for the share of the file read so far."""
    decompress: Any = _DECOMPRESSORS.get(path.suffix.lower(), nullcontext)
    with reading(path), path.open("rb") as raw, decompress(raw) as stream:
        size = path.stat().st_size
        yield stream, lambda: raw.tell() / size


def expanded_size(path: Path, sample: int = 1 << 28) -> int:
    """Estimate the size after decompression, from how far the first bytes expand."""
    with open_bytes(path) as (stream, share_read):
        size = 0
        while size < sample and (block := stream.read(1 << 22)):
            size += len(block)
        return int(size / share_read())


def seekable(path: Path) -> Path | IO[bytes]:
    """What to give a library that must jump about in a file: a compressed one is unpacked."""
    if path.suffix.lower() not in _DECOMPRESSORS:
        return path
    limits.check_fits(2 * expanded_size(path), f"Unpacking {path}", "Decompress it first.")
    with open_bytes(path) as (stream, _):
        return io.BytesIO(stream.read())


def lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, with their line ends and any byte-order mark."""
    with open_bytes(path) as (stream, _):
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        while line := text.readline(LONGEST_LINE):
            if "\0" in line:
                raise not_utf8(path)
            if len(line) == LONGEST_LINE:
                raise InputError(
                    f"{path} has a line of over {LONGEST_LINE >> 20} MiB. "
                    "Save a table this wide as .h5ad."
                )
            yield line
