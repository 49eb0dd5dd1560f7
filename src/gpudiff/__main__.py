"""The ``gpudiff`` command as a process of its own."""

import atexit
import gc

from gpudiff.cli import main

_RARE_FULL_COLLECTIONS = 1000


def run() -> None:
    """Spare the collector the imported libraries, whose objects took a quarter of a small run."""
    gc.set_threshold(*gc.get_threshold()[:2], _RARE_FULL_COLLECTIONS)
    atexit.register(gc.freeze)
    main(prog_name="gpudiff")


if __name__ == "__main__":
    run()
