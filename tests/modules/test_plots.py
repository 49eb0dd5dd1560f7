import examples
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gpudiff
from gpudiff import InputError
from gpudiff.plots import style
from gpudiff.plots.modules import module_heatmap, module_network

PLOTS = pytest.mark.parametrize("plot", [module_heatmap, module_network])
DATA, GROUPS = examples.study(examples.HOSTILE, examples.HOSTILE_GROUPS)


def drawn(plot, result, *arguments):
    ax = plot(result, *arguments, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return ax


@pytest.fixture(scope="module")
def result():
    return gpudiff.differential_modules(
        DATA, GROUPS, sets={r"$\x$": DATA.index[:5]}, permutations=39
    )


def test_the_heatmap_shows_each_groups_correlations(result):
    image = drawn(module_heatmap, result).images[0].get_array().filled(np.nan)
    members = DATA.loc[result.members[r"$\x$"]]
    for panel, samples in (
        (image[:, :5], members.iloc[:, :60]),
        (image[:, -5:], members.iloc[:, 60:]),
    ):
        assert_allclose(panel, samples.T.corr("spearman").mask(np.eye(5) == 1), atol=1e-5)


def test_the_networks_edges_have_the_colour_of_the_group_that_holds_them(result):
    (lines,) = drawn(module_network, result).collections
    assert [to_hex(x) for x in lines.get_colors()] == [style.GROUP_COLOURS[0].lower()] * 10


@PLOTS
def test_two_layers_three_groups_and_a_long_result_are_drawn(plot):
    data, sheet = examples.tissues()
    options = {"other": data[3:], "by": sheet["tissue"], "permutations": 39}
    result = gpudiff.differential_modules(data[:3], sheet["treatment"], **options)
    assert drawn(plot, result).get_title().startswith("M1 (liver)")


@PLOTS
def test_refusals(plot, result):
    with pytest.raises(InputError, match="no module 'M9'"):
        drawn(plot, result, "M9")
    with pytest.raises(InputError, match="ModuleResult"):
        drawn(plot, examples.genes())
