"""The moments of two groups' quantile functions on a CPU: part each row, then merge the halves."""

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel


def split_moments(
    values: Array, samples: Array, sizes: Array | None, lengths: Array, sides: Array
) -> Array:
    """Return what the portable `split_moments` does."""
    found = np.zeros((len(values), 5))
    # One row of ones serves for every feature.
    sizes = np.ones((1, values.shape[1])) if sizes is None else sizes
    steps = (np.ascontiguousarray(x) for x in (values, samples.astype(np.intp, copy=False), sizes))
    halves = np.empty((2, 3, values.shape[1] + 2))
    _split_moments(*steps, lengths, sides.view(np.uint8), halves, found)
    return found


@kernel
def _split_moments(
    values: Array,
    samples: Array,
    sizes: Array,
    lengths: Array,
    sides: Array,
    halves: Array,
    found: Array,
) -> None:
    """A half lists its values, and the samples passed and the area covered before each."""
    for row in range(len(values)):
        lowest, counts = values[row, max(lengths[row] - 1, 0)], sizes[min(row, len(sizes) - 1)]
        scale = 1 / (values[row, 0] - lowest) if values[row, 0] > lowest else 0.0
        n_1 = n_2 = np.uintp(0)
        passed_1 = passed_2 = area_1 = area_2 = squares_1 = squares_2 = 0.0
        # Sides come at random, so each step is written to both halves and only one moves on.
        for step in range(lengths[row]):
            value, side = (values[row, step] - lowest) * scale, sides[np.uintp(samples[row, step])]
            halves[0, 0, n_1], halves[0, 1, n_1], halves[0, 2, n_1] = value, passed_1, area_1
            halves[1, 0, n_2], halves[1, 1, n_2] = value, passed_2
            second = counts[step] * side
            first = counts[step] - second
            passed_1, passed_2 = passed_1 + first, passed_2 + second
            area_1, area_2 = area_1 + first * value, area_2 + second * value
            squares_1, squares_2 = squares_1 + first * value**2, squares_2 + second * value**2
            n_1, n_2 = n_1 + np.uintp(first > 0), n_2 + np.uintp(second > 0)
        if n_1 == 0 or n_2 == 0:
            continue
        halves[0, 1, n_1], halves[1, 1, n_2] = np.inf, passed_2
        product, earlier, at, ratio = 0.0, 0.0, 0, passed_1 / passed_2
        for i in range(np.intp(n_2)):
            position = halves[1, 1, i + 1] * ratio
            # Where each step so far held one sample, the position is its own index.
            guess = min(np.intp(position), np.intp(n_1) - 1)
            at = int(guess) if halves[0, 1, guess] == guess else at
            while halves[0, 1, at + 1] <= position:
                at += 1
            so_far = halves[0, 2, at] + (position - halves[0, 1, at]) * halves[0, 0, at]
            product, earlier = product + halves[1, 0, i] * (so_far - earlier), so_far
        found[row, 0], found[row, 1] = area_1 / passed_1, area_2 / passed_2
        found[row, 2], found[row, 3] = squares_1 / passed_1, squares_2 / passed_2
        found[row, 4] = product / passed_1
