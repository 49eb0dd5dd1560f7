"""One small call for each path through each analysis."""

import numpy as np
import pandas as pd
from backends.cuda.studies import COUNTS, COVARIATES, GAPS, SMOOTH, TWO
from scipy.sparse import csr_array

_RNG = np.random.default_rng(8)
_THREE, _BATCHES = np.arange(48) // 16, np.arange(48) % 3
# Cells of six donors in two conditions, one of them sequenced deeper.
_DONORS = np.arange(240) // 40
_MEANS = _RNG.lognormal(0, 1, (210, 1)) * _RNG.uniform(1, 2, 240) * (1 + _DONORS // 3)
_MEANS[:10, _DONORS >= 3] *= 3
_CELLS = {"data": csr_array(_RNG.poisson(_MEANS)), "groups": _DONORS // 3}
_FAR = SMOOTH + 3 * (np.arange(40) < 6)[:, None] * (TWO == "b")
_SCREEN = {"data": csr_array(COUNTS), "groups": _THREE, "reference": 0}

FEATURES = {
    "plain": {},
    "frame": {"data": pd.DataFrame(SMOOTH.T.copy()).T, "bin_width": 0.2},
    "ks with gaps": {"data": GAPS, "statistic": "ks", "strata": _BATCHES},
    "cvm on counts": {"data": np.tile(COUNTS, (3, 1)), "statistic": "cvm", "check_depth": True},
    "omnibus with gaps": {"data": GAPS, "statistic": "omnibus"},
    "sparse": {"data": csr_array(COUNTS - 1), "statistic": "omnibus"},
    "sparse strata": {"data": csr_array(COUNTS), "strata": _BATCHES},
    "sparse units": {"data": csr_array(COUNTS), "unit": np.arange(48) // 2},
    "three groups": {"data": GAPS, "groups": _THREE},
    "enumerated": {"data": GAPS[:, 15:25], "groups": TWO[15:25], "null": "own"},
    "covariates": {"covariates": COVARIATES},
    "covariates with gaps": {"data": GAPS, "covariates": COVARIATES},
    "trend": {"groups": np.arange(48) // 6, "trend": True, "covariates": COVARIATES},
    "far tails": {"data": _FAR},
    "far tails in strata": {"data": csr_array(np.maximum(_FAR, 0)), "strata": _BATCHES},
    "subsets": {"by": np.arange(48) % 2},
    "pooled": {"data": _RNG.normal(size=(300, 8)), "groups": TWO[16:24], "null": "pooled"},
    "pooled donors": _CELLS | {"unit": _DONORS, "counts": True, "check_depth": True},
    "counts": _CELLS | {"counts": True, "check_depth": True},
    "dense counts": _CELLS | {"data": _CELLS["data"].toarray(), "check_depth": True},
    "screen": _SCREEN,
    "screen in strata": _SCREEN | {"strata": _BATCHES, "statistic": "omnibus"},
    "screen of the rest": _SCREEN | {"data": GAPS, "reference": "rest"},
    "scores alone": {"permutations": 0},
}
PAIRS = {
    "spearman": {"top": 50},
    "spearman with gaps": {"data": GAPS, "strata": _BATCHES},
    "bicor with gaps": {"data": GAPS, "correlation": "bicor", "method": "fisher"},
    "discordant": {"correlation": "pearson", "method": "discordant"},
    "interaction": {"method": "interaction", "correlation": "pearson", "covariates": COVARIATES},
    "ranks of residuals": {"covariates": COVARIATES},
    "sparcc": {"data": COUNTS, "correlation": "sparcc"},
    "counts": _CELLS | {"data": _CELLS["data"][:40], "counts": True},
    "three groups": {"groups": _THREE},
    "two matrices": {"data": SMOOTH[:9], "other": SMOOTH[9:]},
    "listed": {"pairs": [(4, 5), (9, 6), (20, 1)]},
    "against all": {"pairs": [4, 30]},
    "scores alone": {"permutations": 0},
}
MODULES = {
    "search": {},
    "search with gaps": {"data": GAPS, "correlation": "pearson", "covariates": COVARIATES},
    "sets": {"sets": {"changed": range(4, 14), "same": range(20, 35)}},
}
