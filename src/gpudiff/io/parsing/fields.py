"""What a field's text means: a number, a missing value or a word."""

import re

# "None", "null" and "-" are missing among numbers, but as labels they are a treatment,
# a genotype and a receptor status. "Filtered" is Spectronaut's, and "No Data" Olink's.
MISSING_LABELS = frozenset(
    {"", "NA", "N/A", "n/a", "na", "n.a.", "NaN", "nan", "NULL", "<NA>", "#N/A", ".", "?", "--"}
    | {"'--", "[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]"}
    | {"[Pending]", "[Discrepancy]"}
)
MISSING_VALUES = (
    MISSING_LABELS | {"None", "none", "null", "Null", "NAN", "N.A.", "-"} | {"Filtered", "No Data"}
)

SAMPLE_SIZE = 200  # rows, or columns, that are enough to show a table's shape

NUMBER = r"^[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
_NUMBER = re.compile(NUMBER)


def is_number(field: str) -> bool:
    """Whether a field is a number, with either decimal mark."""
    return bool(_NUMBER.match(field.strip().replace(",", ".")))


def as_number(field: str) -> float:
    return float(field.replace(",", "."))


def is_word(field: str) -> bool:
    return field.strip() not in MISSING_VALUES and not is_number(field)


def is_row_counter(fields: list[str]) -> bool:
    """Whether a column only numbers the rows, as R and pandas do when they save a table."""
    numbered = enumerate(fields, 1 if fields[0].strip() == "1" else 0)
    return len(fields) > 2 and all(field.strip() == str(row) for row, field in numbered)
