"""How a command speaks and how it ends: plain lines on stderr, and no tracebacks."""

import signal
import sys
import warnings
from typing import Any

import click

from gpudiff._core.notes import worded
from gpudiff.errors import InputError

# A scheduler's or a closed terminal's signal should unwind too, so that drafts are deleted.
_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def say(*lines: str) -> None:
    for line in lines:
        click.echo(worded(line, "command"), err=True)


class Commands(click.Group):
    """Gives bad input status 2, and an interrupt the status that shells expect."""

    def invoke(self, ctx: click.Context) -> Any:
        previous = {
            number: signal.signal(number, lambda number, _: sys.exit(128 + number))
            for number in _ENDINGS
            if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
        }
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except InputError as error:
            say(f"Error: {worded(error, 'command')}")
            ctx.exit(2)
        except MemoryError:
            say("Error: out of memory. Use a larger machine, or fewer features or --threads.")
            ctx.exit(2)
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(128 + signal.SIGINT)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say("Warning: " + " ".join(worded(message, "command").split()))
