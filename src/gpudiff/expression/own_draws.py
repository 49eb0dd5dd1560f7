"""Late permutations for a few sparse features, which each draw labels for their non-zeros alone."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.expression.scan import LABEL_COST, Scan
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.stints import run_stints
from gpudiff.study.design import REST

_DRAW_COST = 2  # Drawing a step's label takes about as long as this many steps of a walk.
_MANY_SAMPLES = 2048  # With fewer, labelling them all costs too little to be worth avoiding.


@dataclass(frozen=True)
class OwnDraws:
    """A test of two groups, as a screen of one against the rest."""

    screen: Screen
    nonzeros: Floats

    @classmethod
    def of(cls, scan: Scan, columns: dict[str, Floats]) -> "OwnDraws | None":
        """Plan them from the table's columns, unless the design is small or no screen takes it."""
        design = scan.study.design
        given = design.levels, design.units, design.covariates, scan.bin_width
        plain = len(design.names) == 2 and all(x is None for x in given)
        if not plain or len(design.labels) <= _MANY_SAMPLES:
            return None
        # Drawing the first sample's group makes the groups' order irrelevant.
        drawn = design.labels[design.order[:1]]
        screen = Screen.plan(replace(scan.study, reference=REST), drawn, scan.statistic, scan.seed)
        nonzeros = columns["n_1"] * columns["detected_1"] + columns["n_2"] * columns["detected_2"]
        return cls(screen, np.rint(nonzeros))

    def are_quicker(self, going: NDArray[np.bool_]) -> bool:
        """Whether these features' own draws cost less than labelling every sample."""
        return bool(_DRAW_COST * self.nonzeros[going].sum() < LABEL_COST * len(self.screen.labels))

    def exceedances(
        self, runtime: Runtime, going: NDArray[np.bool_], permutations: slice
    ) -> NDArray[np.int64]:
        start, stop = permutations.start, permutations.stop
        stints = np.broadcast_arrays(np.flatnonzero(going), start, stop, stop - start + 1)
        exceedances = np.zeros(len(going), dtype=np.int64)
        exceedances[going] = run_stints(self.screen, runtime, np.stack(stints))[0]
        return exceedances
