"""The one loop over labellings, which feeds whatever reduces them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from gpudiff._core.arrays import spans
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend
from gpudiff.correlation.null.pool import Labels
from gpudiff.study.labellings import Slots, permuted_labels

Job = TypeVar("Job")
Part = TypeVar("Part")
_ALWAYS_ENUMERATED = 100  # With so few labellings, chance draws would often repeat the real one.
_LABELS_AT_ONCE = 2**22  # Drawing loops over the samples, so it pays to draw many together.


@dataclass(frozen=True)
class Labellings:
    """The labellings of a null."""

    slots: Slots
    seed: int
    count: int
    enumerated: bool
    """Whether they are all that the design has, with the real one among them."""

    @classmethod
    def plan(cls, slots: Slots, seed: int, count: int) -> "Labellings":
        """Draw `count` at random, or list them all if they are few."""
        limit = max(count, _ALWAYS_ENUMERATED) if count else 0
        ways = int(slots.patterns(None).enumerated(limit)[0])
        return cls(slots, seed, ways or count, ways > 0)

    def labels(self, numbers: slice) -> Labels:
        """Return some of the labellings."""
        return permuted_labels(self.slots, self.seed, self.count * self.enumerated, numbers)

    def batches(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[Labels]:
        """Yield a range of the labellings, `size` at a time."""
        stop = self.count if stop is None else min(stop, self.count)
        at_once = max(1, _LABELS_AT_ONCE // len(self.slots.of_sample) // size) * size
        for drawn in map(self.labels, spans(stop, at_once, start)):
            yield from (drawn[part] for part in spans(len(drawn), size))


def over_labellings(
    work: Callable[[Job, Backend, Labels], Part],
    job: Job,
    labellings: Labellings,
    batch_size: int,
    runtime: Runtime,
    label: str,
    start: int = 0,
    stop: int | None = None,
) -> Iterator[Part]:
    """Yield ``work(job, backend, labels)`` for each batch of a range of labellings, in order."""
    count = len(range(labellings.count)[start:stop])
    batches = labellings.batches(batch_size, start, stop)
    return runtime.map(work, job, batches, label, -(-count // batch_size))
