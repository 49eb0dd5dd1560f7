"""The one error that bad input raises, and helpers to word it."""

from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """The data or arguments cannot be analysed. The message names the cause."""


def shortened(name: str, length: int = 100) -> str:
    """Cut a name that would flood a message, such as a list of a thousand proteins."""
    return name if len(name) <= length else name[: length - 3] + "..."


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few names, for a message."""
    shown = [repr(shortened(str(name))) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit] or ["none"]) + (", ..." if len(shown) > limit else "")


def check_choice(argument: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among an argument's choices."""
    if not isinstance(value, str | int) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{argument} must be one of {listed}, not {value!r}.")


def counted(n: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
