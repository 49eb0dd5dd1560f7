"""Labellings as a pure function of (seed, permutation number), so every device draws the same.

Labels go to *slots*: samples, or whole units. One pass over the slots picks group 0's, each with
probability (picks still wanted) / (slots still open in its stratum); the next pass picks group 1's
among the rest, and so on. That is uniform, needs no sort, and runs across permutations at once.
"""

from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, Namespace

MAX_PERMUTATIONS = 2**32 - 2**10
EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True)
class Shuffle:
    """What to permute, for each pattern of missing values. A pattern's slots come first."""

    quotas: Array
    """(patterns, groups - 1, slots) float32: a group's slots in a stratum, at its first slot."""
    pools: Array
    """Like `quotas`, for that group and the later ones together."""
    ways: Array
    """(patterns,) float32: the number of labellings if they are to be enumerated, else 0."""
    seed: tuple[int, int]

    @property
    def n_groups(self) -> int:
        return int(self.quotas.shape[1]) + 1

    @property
    def n_slots(self) -> int:
        return int(self.quotas.shape[2])

    def numbers(self, permutations: slice) -> Array:
        """The permutations' numbers, as uint32."""
        xp = array_namespace(self.quotas)
        return xp.arange(permutations.start, permutations.stop, dtype=xp.uint32)

    def keys(self, permutations: slice) -> Array:
        """One random uint32 for each permutation."""
        return mix(mix(self.numbers(permutations) ^ self.seed[0]) + self.seed[1])

    def salts(self) -> Array:
        """One random uint32 for each pass and slot."""
        xp = array_namespace(self.quotas)
        _, n_passes, n_slots = self.quotas.shape
        passes = mix(xp.arange(n_passes, dtype=xp.uint32) + self.seed[0])
        return mix(mix(xp.arange(n_slots, dtype=xp.uint32) ^ self.seed[1]) + passes[:, None])


def mix(x: Array) -> Array:
    """Scramble uint32 values one to one, with MurmurHash3's finalising constants."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


def uniform(xp: Namespace, key: Array, salt: Array) -> Array:
    """The number in [0, 1) that a permutation draws for a slot."""
    return xp.astype(xp.astype(mix(key + salt) >> 8, xp.int32), xp.float32) * 2.0**-24


def draw(
    xp: Namespace, chance: Array, group: Array, label: Array, wanted: Array, open_: Array
) -> tuple[Array, Array, Array]:
    """Offer one slot to `group`; return its label and the new `wanted` and `open_`."""
    return _settle(xp, chance * open_ < wanted, group, label, wanted, open_)


def unrank(
    xp: Namespace,
    rank: Array,
    ways: Array,
    group: Array,
    label: Array,
    wanted: Array,
    open_: Array,
) -> tuple[Array, ...]:
    """Like `draw`, but follow labelling number `rank` of `ways`, and return both for the rest."""
    taking = xp.where(label == group, ways * wanted / xp.maximum(open_, 1.0), 0.0)
    taken = rank < taking
    return (
        xp.where(taken, rank, rank - taking),
        xp.where(taken, taking, ways - taking),
        *_settle(xp, taken, group, label, wanted, open_),
    )


def _settle(
    xp: Namespace, taken: Array, group: Array, label: Array, wanted: Array, open_: Array
) -> tuple[Array, Array, Array]:
    """A slot is free while its label is `group`. If it is not taken, it passes to the next."""
    free = label == group
    return (
        xp.where(free, xp.where(taken, label, label + 1.0), label),
        xp.where(free & taken, wanted - 1.0, wanted),
        xp.where(free & (open_ > 0.0), open_ - 1.0, open_),
    )


def labellings(shuffle: Shuffle, permutations: slice) -> Array:
    """Return each slot's group, as (patterns, slots, permutations) float32."""
    xp = array_namespace(shuffle.quotas)
    n_patterns, n_passes, n_slots = shuffle.quotas.shape
    keys, salts = shuffle.keys(permutations), shuffle.salts()
    zeros = xp.zeros((n_patterns, keys.shape[0]), dtype=xp.float32)
    rank = zeros + xp.astype(shuffle.numbers(permutations), xp.float32)
    ways = zeros + shuffle.ways[:, None]
    listed = ways > 0
    any_listed = bool(xp.any(listed))
    labels = [zeros] * n_slots
    for group in range(n_passes):
        chances = uniform(xp, keys, salts[group, :, None])
        wanted = open_ = zeros
        for slot in range(n_slots):
            wanted = wanted + shuffle.quotas[:, group, slot, None]
            open_ = open_ + shuffle.pools[:, group, slot, None]
            before = float(group), labels[slot], wanted, open_
            after = draw(xp, chances[slot, :], *before)
            if any_listed:
                rank, ways, *followed = unrank(xp, rank, ways, *before)
                after = tuple(xp.where(listed, *both) for both in zip(followed, after, strict=True))
            labels[slot], wanted, open_ = after
    return xp.stack(labels, axis=1)
