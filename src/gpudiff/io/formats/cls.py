"""GenePattern's and GSEA's CLS files, whose labels go by position."""

from collections.abc import Sequence
from pathlib import Path

from gpudiff.errors import InputError, some_of
from gpudiff.io.name_matching import fold
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.fields import as_number, is_number
from gpudiff.io.parsing.table import Table

GROUP = "class"


def is_cls(path: Path) -> bool:
    return streams.extension(path) == ".cls"


def read(path: Path, samples: Sequence[str]) -> Table:
    lines = [words for line in streams.lines(path) if (words := line.strip("\ufeff#").split())]
    if lines[:1] == [["numeric"]] and len(lines) == 3:
        declared, labels, key = len(lines[2]), lines[2], ""
    elif len(lines) >= 3 and lines[0][0].isdecimal():
        codes = [word for line in lines[2:] for word in line]
        class_of = _classes(path, lines[1], list(dict.fromkeys(codes)))
        declared, labels = int(lines[0][0]), [class_of[code] for code in codes]
        key = ", ".join(f"{code} is {name}" for code, name in class_of.items() if code != name)
    else:
        raise InputError(
            f"{path} is not a CLS file of one phenotype. It needs three lines: the counts (or "
            "'#numeric'), '#' and the class names, and a label for each sample."
        )
    if not len(labels) == declared == len(samples):
        raise InputError(
            f"{path} declares {declared} samples and labels {len(labels)}, and the matrix has "
            f"{len(samples)}. Its labels go by position, so give it one for each column."
        )
    sheet = Table.of_columns(path, ["sample", GROUP], [samples, labels])
    sheet.notes.append(f"{path.name} labels the samples by position{key and ': '}{key}.")
    return sheet


def _classes(path: Path, classes: list[str], codes: list[str]) -> dict[str, str]:
    """The class of each code. The codes come in their order of appearance."""
    named = {fold(name): name for name in classes} | {name: name for name in classes}
    if all(code in named or fold(code) in named for code in codes):
        return {code: named.get(code) or named[fold(code)] for code in codes}
    is_misplaced = any(
        named.get(fold(code), name) != name for code, name in zip(codes, classes, strict=False)
    )
    if len(codes) != len(classes) or is_misplaced:
        raise InputError(
            f"{path}: line 2 names the classes {some_of(classes)}, but line 3 has "
            f"{some_of(codes)}. Make them agree."
        )
    # GSEA gives the first name to the first code that appears, and other tools to the lowest.
    if all(map(is_number, codes)) and codes != sorted(codes, key=as_number):
        raise InputError(
            f"{path}: its labels appear in the order {some_of(codes)}, so GSEA reads them in one "
            f"way and other tools in another. Write the class names ({some_of(classes)}) on "
            "line 3 in place of the numbers."
        )
    return dict(zip(codes, classes, strict=True))
