"""Binomial thinning as a pure function of each count and its key, so all devices draw alike."""

import math

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array
from gpudiff.backends.shuffle import mix

_ROUNDING, _CHANCE, _ANGLE = 0x243F6A88, 0x13198A2E, 0x03707344  # Any three distinct salts.
_EXACT_UP_TO = 12
"""The mean above which a skewed normal is within 0.002 of the binomial's CDF."""


def thin(counts: Array, kept: Array, keys: Array) -> Array:
    """Keep each read with chance `kept`. All three are flat, and `keys` are scrambled uint32.

    A fractional count is first rounded up or down at random, which keeps its mean. Thinned samples
    would otherwise be known by their whole numbers.
    """
    xp = array_namespace(counts)
    reads = xp.floor(counts)
    if xp.any(reads != counts):
        reads = xp.floor(counts + _uniform(keys, _ROUNDING))
    which = (kept < 1) & (reads > 0)
    if xp.any(which):
        reads[which] = _binomial(reads[which], kept[which], keys[which])
    return reads


def _uniform(keys: Array, salt: int) -> Array:
    xp = array_namespace(keys)
    return (xp.astype(mix(keys ^ salt), xp.float64) + 0.5) * 2.0**-32


def _binomial(n: Array, kept: Array, keys: Array) -> Array:
    """Draw the rarer outcome, which takes fewer steps."""
    xp = array_namespace(n)
    rare, chance = xp.minimum(kept, 1 - kept), _uniform(keys, _CHANCE)
    large = n * rare > _EXACT_UP_TO
    few = xp.where(large, 0.0, n)
    drawn = _invert(chance, xp.exp(few * xp.log1p(-rare)), few, rare / (1 - rare), 0)
    if xp.any(large):
        drawn[large] = _skewed_normal(n[large], rare[large], chance[large], keys[large])
    return xp.where(kept > 0.5, n - drawn, drawn)


def _invert(chance: Array, mass: Array, n: Array, odds: Array, k: int) -> Array:
    """Walk up the CDF from `k`, whose probability is `mass`, with only the draws still going."""
    xp = array_namespace(n)
    drawn = xp.full(n.shape, float(k), dtype=xp.float64)
    going = (chance > mass) & (n > k)
    (places,) = xp.nonzero(going)
    if places.shape[0]:
        chance, mass, n, odds = (xp.take(x, places) for x in (chance, mass, n, odds))
        drawn[going] = _invert(chance - mass, mass * odds * (n - k) / (k + 1), n, odds, k + 1)
    return drawn


def _skewed_normal(n: Array, p: Array, chance: Array, keys: Array) -> Array:
    """Box and Muller's normal, with Cornish and Fisher's term for the skew."""
    xp = array_namespace(n)
    z = xp.sqrt(-2 * xp.log(chance)) * xp.cos(2 * math.pi * _uniform(keys, _ANGLE))
    drawn = xp.round(n * p + xp.sqrt(n * p * (1 - p)) * z + (1 - 2 * p) * (z * z - 1) / 6)
    return xp.minimum(xp.maximum(drawn, 0.0), n)
