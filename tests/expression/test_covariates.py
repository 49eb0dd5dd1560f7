import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpudiff.expression.covariates import condition_on_covariates
from gpudiff.study import Inputs, open_study
from gpudiff.study.labellings import Slots


@pytest.mark.parametrize("n", [100, 20_000])
def test_within_the_blocks_a_covariate_no_longer_predicts_the_group(n):
    groups = np.arange(n) % 2
    covariate = np.random.default_rng(0).normal(size=n) + groups
    design = open_study(Inputs(np.zeros((1, n)), groups, covariates=covariate)).design
    _, slots, _ = condition_on_covariates(design, Slots.of(design), 0)
    both = pd.DataFrame({"group": groups, "covariate": covariate})
    within = both - both.groupby(slots.strata[slots.of_sample]).transform("mean")
    assert stats.pearsonr(within["group"], within["covariate"]).pvalue > 0.01
    assert slots.ways > 1e12
