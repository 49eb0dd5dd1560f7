"""Small studies with true differences, and what it means for two results to agree."""

from importlib import import_module

import numpy as np
import pandas as pd

from gpudiff.backends import Backend

HOST = Backend.on_host()
RNG = np.random.default_rng(5)
TWO = np.repeat(["a", "b"], [20, 28])
SMOOTH = RNG.normal(size=(40, 48))
SMOOTH[:4, 20:] += 1.2
SMOOTH[4:14, :20] += 2.5 * RNG.normal(size=20)
SMOOTH[39] = 1
GAPS = np.where(RNG.random(SMOOTH.shape) < 0.15, np.nan, SMOOTH)
COUNTS = RNG.poisson(np.exp(SMOOTH / 2)).astype(np.int32)
COVARIATES = pd.DataFrame({"age": RNG.normal(size=48), "site": list("xy") * 24})


def sparse_on(card, matrix):
    """Copy a SciPy matrix to CuPy's, or to the stand-in's."""
    with card.activate():
        return getattr(import_module("cupyx.scipy.sparse"), f"{matrix.format}_matrix")(matrix)


def same_features(found, expected):
    keys = [x for x in ("subset", "group", "feature") if x in expected]
    found, expected = (x.set_index(keys).sort_index() for x in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5, atol=1e-9)


def same_pairs(found, expected):
    """Rounding may take the odd pair into the next bin, which moves its score a little."""
    assert (found.n_pairs, found.n_significant) == (expected.n_pairs, expected.n_significant)
    pd.testing.assert_frame_equal(found.hubs, expected.hubs)
    pd.testing.assert_frame_equal(found.skipped, expected.skipped)
    tables = [x.table.set_index(["feature_a", "feature_b"]).sort_index() for x in (found, expected)]
    pd.testing.assert_frame_equal(*(x[["r_1", "r_2"]] for x in tables), rtol=0, atol=1e-5)
    for column in "score", "qvalue":
        assert np.isclose(*(x[column] for x in tables), 0.01, 1e-4, equal_nan=True).mean() > 0.99
