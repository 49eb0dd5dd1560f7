"""Every variant of every kernel that an analysis can ask for."""

import numpy as np

from gpudiff.backends.tiles import PairBlock
from gpudiff.correlation.models import METHODS
from gpudiff.correlation.pairs.formulas import Constants, PairFormula
from gpudiff.correlation.pairs.grid import Grid
from gpudiff.expression.statistics import STATISTICS


def _scans():
    for name, statistic in STATISTICS.items():
        yield name, (statistic.fold, False)
        yield f"{name}-signed", (statistic.fold, True)


def _blocks():
    shared = Constants((30, 41), 1, 1.03)
    constants = np.array(shared.flat, dtype=np.float32)
    for n_products in 2, 8, 12:
        gaps = n_products > 2
        grids = {"grid": Grid.for_noise(0.2), "fine": Grid.for_noise(0.01)}
        tests = {x: METHODS[x].bins_for(shared) for x in ("fisher", "interaction")}
        for name, bins in (grids | tests).items():
            factors, terms = [np.ones((1, 1), "f4")] * n_products, np.ones((2, 1), "f4")
            formula = PairFormula(bins, gaps)
            block = PairBlock(formula, factors, factors, terms, terms, constants, False)
            yield f"{name}-{n_products}", block


SCANS, BLOCKS = dict(_scans()), dict(_blocks())
