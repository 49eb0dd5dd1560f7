"""The analyses' options, in the sections that ``--help`` shows.

An option that is not given is not passed on, so the Python functions own the defaults and choices.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)


class Option(click.Option):
    section = "Other"


@dataclass(frozen=True)
class Request:
    """What the user gave, by keyword."""

    files: dict[str, Any]
    design: dict[str, Any]
    preparation: dict[str, Any]
    method: dict[str, Any]
    output: dict[str, Any]
    running: dict[str, Any]


def option(flags: str, help: str, **settings: Any) -> Option:
    """``flags`` is written as in the help: an upper-case last word stands for the value."""
    *names, last = flags.split()
    if last.isupper():
        settings.setdefault("type", PATH if last in ("FILE", "SHEET", "GMT") else str)
        return Option(names, help=help, metavar=last, **settings)
    return Option([*names, last], help=help, is_flag=True, default=None, **settings)


def count_or(word: str) -> Callable[[str], int | str]:
    def convert(text: str) -> int | str:
        if text.lower() != word and not text.isdecimal():
            raise click.BadParameter(f"{text!r} is neither a whole number nor {word!r}.")
        return int(text) if text.isdecimal() else word

    return convert


def with_options(options: list[Option]) -> Callable[[Any], Any]:
    def attach(command: Any) -> Any:
        command.__click_params__ = options[::-1]
        return command

    return attach


def by_section(given: dict[str, Any], options: list[Option]) -> Request:
    section_of = {option.name: option.section.lower() for option in options}
    sections: dict[str, dict[str, Any]] = {section: {} for section in section_of.values()}
    for name, value in given.items():
        if value is not None and value != ():
            sections[section_of.get(name, "files")][name] = value
    return Request(**sections)


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [option for option in self.params if isinstance(option, Option)]
        for section, members in groupby(options, lambda option: option.section):
            with formatter.section(section):
                records = (option.get_help_record(ctx) for option in members)
                formatter.write_dl([record for record in records if record])
