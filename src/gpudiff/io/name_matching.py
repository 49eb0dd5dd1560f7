"""Match names that standard tools have rewritten, where only one match is possible."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from gpudiff.errors import InputError, some_of

_FILE_ENDING = re.compile(
    r"([._-]?(aligned|sortedbycoord|readspergene|out|sorted|dedup|markdup))*"
    r"(\.(bam|sam|cram|tab|cel|fastq|fq|sf|idat|raw|mzml|mzxml|d|wiff2?|dia|htrms|cdf))+"
    r"(\.gz)?[/\\]?$"
)
_NUMBERS = re.compile(r"\d+")
_PUNCTUATION = re.compile(r"[\W_]")
_R_PREFIX = re.compile(r"^x(?=[\d.])")
_ACCESSION = re.compile(r"(gsm|[sed]rr)\d+(?![a-z\d])")
_SEPARATOR = re.compile(r"[/\\]")
# A matrix's names are tried against each column of a sheet.
_remembered = lru_cache(1 << 16)


def tidy(name: str) -> str:
    """A name without the differences that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", name).split())


@_remembered
def fold(name: str) -> str:
    """A name without its letter case, stray spaces and choice of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@_remembered
def _as_r_name(name: str) -> str:
    """What is left after R's ``make.names``, or after a spreadsheet drops leading zeros."""
    name = _R_PREFIX.sub("", _PUNCTUATION.sub(".", fold(name)))
    return name.lstrip("0") or "0" if name.isdigit() else name


@_remembered
def file_stem(name: str) -> str:
    """A raw or aligned file's name, without its folders and endings."""
    name, is_file = _FILE_ENDING.subn("", fold(name))
    return _SEPARATOR.split(name)[-1] if is_file else name


def _stem(name: str) -> str:
    return _as_r_name(file_stem(name))


@_remembered
def _folder(name: str) -> str:
    """Aligners often give every file one name, in a folder named for the sample."""
    parts = _SEPARATOR.split(name)
    return _as_r_name(parts[-2] if parts[1:] and _FILE_ENDING.search(fold(name)) else name)


def _accession(name: str) -> str:
    """GEO and the read archives start a file's name with its sample's accession."""
    found = _ACCESSION.match(fold(name))
    return found[0] if found else name


@dataclass
class Matching:
    """``pairs`` maps names to their partners. ``doubtful`` lists names that fit too many ways."""

    pairs: dict[str, str] = field(default_factory=dict)
    doubtful: list[str] = field(default_factory=list)


def match_names(names: Iterable[str], others: Iterable[str]) -> Matching:
    """Pair up two sets of names, trying the strictest reading first."""
    left, right = ({name: None for name in side if name.strip()} for side in (names, others))
    matching = Matching({name: name for name in left if name in right})
    for name in matching.pairs:
        del left[name], right[name]
    for key in (fold, _as_r_name, _stem, _folder, _accession):
        if not (left and right):
            break
        candidates = _by_key(right, key)
        for shared, ours in _by_key(left, key).items():
            theirs = candidates.get(shared, [])
            if len(ours) == len(theirs) == 1:
                if not _opposite_signs(ours[0], theirs[0]):
                    matching.pairs[ours[0]] = theirs[0]
                    del left[ours[0]], right[theirs[0]]
            elif theirs:
                matching.doubtful += [*ours, *theirs]
    matching.doubtful = [n for n in dict.fromkeys(matching.doubtful) if n in left or n in right]
    return matching


def _by_key(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in names:
        grouped[key(name)].append(name)
    return grouped


def _opposite_signs(a: str, b: str) -> bool:
    """R would write both CD4+ and CD4- as "CD4.", but they are not each other."""
    return any({x, y} == {"+", "-"} for x, y in zip(a.strip(), b.strip(), strict=False))


def without_numbers(name: str) -> str:
    """What the names of a series, such as M1 to M150, have in common."""
    return _NUMBERS.sub("0", name)


@_remembered
def words_of(name: str) -> tuple[str, ...]:
    return tuple(filter(None, _PUNCTUATION.split(fold(name))))


def positions_of(name: str, choices: Sequence[str]) -> list[int]:
    """Where a name stands among the choices: as written or, failing that, in any letter case."""
    exact = [i for i, choice in enumerate(choices) if choice == name]
    folded = fold(name)
    return exact or [i for i, choice in enumerate(choices) if fold(choice) == folded]


def check_unique(path: Path, samples: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(samples).items() if count > 1]:
        raise InputError(
            f"{path}: the sample {some_of(repeated)} is repeated. "
            "Give each sample one name, and list it once."
        )


def find_column(path: Path, name: str, columns: Sequence[str]) -> int:
    found = positions_of(name, columns)
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} columns named {name!r}. Rename all but one.")
    if not found:
        raise InputError(f"{path} has no column {name!r}. Choose from {some_of(columns, 150)}.")
    return found[0]
