"""The paper's bootstrap: how often a feature is called when the samples are drawn again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpudiff._core.fdr import benjamini_hochberg
from gpudiff._core.runtime import Runtime
from gpudiff.errors import InputError
from gpudiff.expression.tables import Settings, make_tables, run_null
from gpudiff.study import Study
from gpudiff.study.labellings import Slots
from gpudiff.study.weights import with_few_levels


def bootstrap(study: Study, settings: Settings, resamples: int, runtime: Runtime) -> pd.DataFrame:
    """Return each feature's median q-value and share of calls, the most stable first."""
    rng = np.random.default_rng(settings.seed)
    # A resample has fewer labellings than the study, which must not change its null.
    settings = replace(settings, null="pooled" if settings.scan(study).pooled else "own")
    qvalues = np.ones((resamples, len(study.matrix.features)))
    for row in qvalues:
        try:
            scan = replace(settings, seed=int(rng.integers(2**53))).scan(resample(study, rng))
            if settings.fdr == "bh":  # It needs none of the pairwise tables.
                row[:] = benjamini_hochberg(run_null(scan, settings, runtime)["pvalue"].to_numpy())
            else:
                row[:] = make_tables(scan, settings, runtime)[0]["qvalue"]
        except InputError:
            continue  # A resample with nothing to permute, or no replicates, calls nothing.
    qvalues = np.nan_to_num(qvalues, nan=1)
    table = pd.DataFrame(
        {
            "feature": study.matrix.features,
            "median_qvalue": np.median(qvalues, axis=0),
            "called": np.mean(qvalues <= settings.alpha, axis=0),
        }
    )
    return table.sort_values(
        ["called", "median_qvalue"], ascending=[False, True], ignore_index=True
    )


def resample(study: Study, rng: np.random.Generator) -> Study:
    """Draw slots with replacement within each stratum and group, or whole pairs if paired.

    A slot's copies form one unit. Permuted apart, they would pass for independent agreement.
    """
    slots = Slots.of(with_few_levels(study.design))
    copies = np.zeros(len(slots.labels), dtype=np.intp)
    trend = study.design.levels is not None
    if slots.counts.max() == 1 and len(slots.counts) > 1:
        n_strata = len(slots.counts)
        copies = np.bincount(rng.integers(n_strata, size=n_strata), minlength=n_strata)[
            slots.strata
        ]
    else:
        alike = pd.Series(copies).groupby([slots.strata, slots.labels * (not trend)]).indices
        for members in alike.values():
            np.add.at(copies, rng.choice(members, len(members)), 1)
    samples = np.repeat(np.arange(len(slots.of_sample)), copies[slots.of_sample])
    units = slots.of_sample if study.design.units is None else study.design.units
    return replace(study, design=replace(study.design, units=units)).select(samples)
