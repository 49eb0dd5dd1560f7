"""Every plot and every page, on every kind of result."""

import contextlib
import pickle
from functools import cache

import examples
import numpy as np
import pytest
from matplotlib.figure import Figure

import gpudiff
from gpudiff import InputError, plots
from gpudiff.report import render

DATA, SHEET = examples.tissues()
TREATMENT, TISSUE = SHEET["treatment"], SHEET["tissue"]
GAPS = DATA.mask(np.random.default_rng(0).random(DATA.shape) < 0.1)
ANALYSES = {
    "features": (gpudiff.differential_expression, {"densities", "cdfs", "pvalue_histogram"}),
    "pairs": (gpudiff.differential_correlation, {"pair_scatter"}),
    "modules": (gpudiff.differential_modules, {"module_heatmap", "module_network"}),
}
DESIGNS = {
    "three groups with gaps": (GAPS, TREATMENT, {}),
    "the rest with repeated names": (DATA.rename({"g1": "g0"}), TREATMENT, {"reference": "rest"}),
    "a subset that lacks a group": (DATA.iloc[:, 20:], TREATMENT[20:], {"by": TISSUE[20:]}),
}
KINDS = {(analysis, name): design for analysis in ANALYSES for name, design in DESIGNS.items()}
KINDS["features", "a trend"] = DATA, np.arange(120.0) // 2, {"trend": True}
KINDS["features", "three replicates"] = DATA.iloc[:, 77:83], TREATMENT[77:83], {}
for analysis in "pairs", "modules":
    options = {"other": DATA[::-1], "reference": "control", "by": TISSUE}
    KINDS[analysis, "two matrices in a screen"] = DATA[:20], TREATMENT, options


@cache
def result_of(kind):
    data, groups, options = KINDS[kind]
    result = ANALYSES[kind[0]][0](data, groups, permutations=200, **options)
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("kind", KINDS, ids=", ".join)
def test_a_plot_draws_or_says_why_not(kind):
    drawn = set()
    for name in plots.__all__:
        with contextlib.suppress(InputError):
            assert getattr(plots, name)(result_of(kind), ax=Figure().add_subplot()).has_data()
            drawn.add(name)
    assert drawn >= {"volcano", *ANALYSES[kind[0]][1]}


@pytest.mark.parametrize("kind", KINDS, ids=", ".join)
def test_the_headline_gives_the_number_of_calls(kind, without_pictures):
    result = result_of(kind)
    headline = render(result).partition('"headline">')[2].split()[0]
    assert headline == (f"{result.n_significant:,}" if result.n_significant else "No")
