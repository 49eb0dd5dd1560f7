"""Checks of the arguments that the analyses share."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpudiff.backends import Backend
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.errors import InputError


def whole_number(argument: str, value: object, minimum: int, alternative: str = "") -> int:
    """Return an argument as an int, or refuse it."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or int(value) < minimum:  # type: ignore[call-overload]
        raise InputError(
            f"{argument} must be {alternative}a whole number of at least {minimum}, not {value!r}."
        )
    return int(value)  # type: ignore[call-overload]


def permutation_count(permutations: object) -> int | None:
    """Return the number of permutations, or None for "auto"."""
    if isinstance(permutations, str) and permutations == "auto":
        return None
    count = whole_number("permutations", permutations, 0, "'auto' or ")
    if count > MAX_PERMUTATIONS:
        raise InputError(f"permutations is {count:,}, and the limit is {MAX_PERMUTATIONS:,}.")
    return count


@dataclass(frozen=True)
class RunOptions:
    """How to run an analysis, whichever it is."""

    alpha: float
    seed: int
    device: str | Backend
    threads: int | None
    client: Any
    progress: bool | None
    may_leave_cluster: bool = False
    """Whether to run in this process once the cluster has closed, as a result's methods do."""

    @property
    def without_cluster(self) -> "RunOptions":
        """The same run in this process, which need not have the workers' device."""
        return self if self.client is None else replace(self, client=None, device="cpu")

    @classmethod
    def checked(
        cls,
        alpha: float,
        rng: int | np.random.Generator | None,
        device: str | Backend,
        threads: int | None,
        client: Any,
        progress: bool | None,
    ) -> "RunOptions":
        if not isinstance(alpha, Real) or not 0 < alpha < 1:
            raise InputError(f"alpha must be a number between 0 and 1, not {alpha!r}.")
        if rng is None or isinstance(rng, np.random.Generator):
            rng = int(np.random.default_rng(rng).integers(2**53))
        if client is not None and not hasattr(client, "scatter"):
            raise InputError(f"client must be a dask.distributed.Client, not {client!r}.")
        seed = whole_number("rng", rng, 0, "a Generator or ")
        threads = None if threads is None else whole_number("threads", threads, 1)
        return cls(float(alpha), seed, device, threads, client, progress)
