import io
from itertools import combinations
from xml.etree import ElementTree

import examples
import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import KDTree

import gpudiff
from gpudiff import InputError, plots
from gpudiff.plots.expression import draw_calls
from gpudiff.plots.names import shorten_all

OF_PAIRS = [
    "pair_scatter",
    "correlation_density",
    "class_matrix",
    "triangle_heatmap",
    "hub_network",
]
DATA, GROUPS = examples.study()
CONTROL, CASE = DATA.iloc[:, :60], DATA.iloc[:, 60:]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn_text(ax):
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return [text.strip() for text in ElementTree.fromstring(svg.getvalue()).itertext()]


def legend_names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def tick_names(axis):
    return [tick.get_text() for tick in axis.get_ticklabels()]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("densities", [r"$\x$"], [r"$\x$", r"$\y$ (60)", "_<i>case</i> (60)"]),
        ("null_distribution", ["<b>bold</b>"], ["<b>bold</b>"]),
        ("score_vs_difference", [], [r"Difference in means (_<i>case</i> minus $\y$)"]),
        ("leaders_heatmap", [8], [r"$\x$", r"$\y$"]),
        ("pair_scatter", ["<b>bold</b>", r"$\x$"], ["<b>bold</b>", r"$\x$"]),
        ("correlation_density", [], [r"Correlation in $\y$"]),
        ("class_matrix", [], [r"Class in $\y$"]),
        ("triangle_heatmap", [8], [r"$\x$", r"Below: $\y$. Above: _<i>case</i>"]),
        ("hub_network", ["<b>bold</b>"], ["<b>bold</b>", r"$\x$"]),
    ],
)
def test_names_stay_text(ax, name, arguments, expected):
    result = examples.pairs(True) if name in OF_PAIRS else examples.genes(True)
    assert getattr(plots, name)(result, *arguments, ax=ax) is ax
    assert set(expected) <= set(drawn_text(ax))


def test_without_axes_a_plot_opens_a_pyplot_figure():
    pyplot.switch_backend("agg")
    ax = plots.cdfs(examples.genes())
    assert ax.figure is pyplot.gcf()
    assert ax.get_title() == examples.genes().table["feature"][0]
    pyplot.close(ax.figure)


def test_densities_match_scipys_kernel_estimate(ax):
    plots.densities(examples.genes(), "g0", ax=ax)
    for line, group in zip(ax.lines[::2], (CONTROL, CASE), strict=True):
        x = group.loc["g0"].to_numpy()
        bandwidth = 0.9 * min(x.std(), stats.iqr(x) / 1.34) * 60**-0.2
        expected = stats.gaussian_kde(x, bandwidth / x.std(ddof=1))(line.get_xdata())
        assert_allclose(line.get_ydata(), expected, atol=0.005)


def test_small_counts_are_drawn_as_shares_of_the_values_present(ax):
    x = np.array([[0, 0, 0, 1, np.nan, 2, 2, 0]])
    result = gpudiff.differential_expression(x, list("aaaaabbb"))
    plots.densities(result, ax=ax)
    assert_allclose([bar.get_height() for bar in ax.patches], [3 / 4, 1 / 4, 1 / 3, 2 / 3])


def test_of_many_groups_the_lowest_and_highest_are_named(ax):
    x = np.arange(27.0)[None]
    plots.cdfs(gpudiff.differential_expression(x, x[0] // 3 * 4 % 9, permutations=0), ax=ax)
    assert legend_names(ax) == ["0.0 (3)", "5.0 (3)", "7 other groups"]


def test_the_area_between_the_cdfs_is_the_emd(ax):
    first, second = plots.cdfs(examples.genes(), "g3", ax=ax).lines
    area = np.abs(first.get_ydata() - second.get_ydata())[:-1] @ np.diff(first.get_xdata())
    assert area == pytest.approx(stats.wasserstein_distance(CONTROL.loc["g3"], CASE.loc["g3"]))


def test_the_null_holds_every_permutation_and_marks_the_score(ax):
    plots.null_distribution(examples.genes(), "g40", permutations=300, ax=ax)
    assert ax.patches[0].get_data().values.sum() == 300
    score = stats.wasserstein_distance(CONTROL.loc["g40"], CASE.loc["g40"])
    assert ax.lines[0].get_xdata()[0] == pytest.approx(score)


@pytest.mark.parametrize(
    ("plot", "column"),
    [(plots.observed_vs_null, "null_median"), (plots.score_vs_difference, "mean_difference")],
)
def test_scatters_set_the_calls_apart(ax, plot, column):
    result = examples.genes()
    rest, calls = plot(result, ax=ax).lines[:2]
    assert_allclose(calls.get_xydata(), result.table.query("qvalue <= 0.05")[[column, "score"]])
    assert len(rest.get_xdata()) == 60 - result.n_significant


def test_of_very_many_points_none_that_stands_alone_is_lost(ax):
    x, y = np.random.default_rng(0).standard_t(5, (2, 300_000))
    draw_calls(ax, x, y, np.zeros(len(x), bool), 0.05)
    drawn, spans = ax.lines[0].get_xydata(), np.ptp([x, y], axis=1)
    assert len(drawn) < len(x) / 5
    assert KDTree(drawn / spans).query(np.c_[x, y] / spans)[0].max() < 0.003
    assert legend_names(ax)[1] == "Others (300,000)"


def test_the_first_bar_holds_the_pvalues_up_to_five_percent(ax):
    result = examples.genes(permutations=19)
    counts = plots.pvalue_histogram(result, ax=ax).patches[0].get_data().values
    assert counts[0] == (result.table["pvalue"] <= 0.05).sum() >= 8
    assert counts.sum() == 60


def test_the_heat_map_gathers_each_groups_samples(ax):
    mixed = DATA.iloc[:, np.arange(120).reshape(2, 60)[::-1].T.ravel()]
    plots.leaders_heatmap(gpudiff.differential_expression(mixed, GROUPS), 8, ax=ax)
    names = tick_names(ax.yaxis)
    assert set(names) == set(DATA.index[:8])
    assert tick_names(ax.xaxis) == ["control", "case"]
    assert_allclose(ax.images[0].get_array(), stats.zscore(DATA.loc[names], axis=1, ddof=1))


def test_a_pair_from_two_matrices_takes_each_name_from_its_own(ax):
    plots.pair_scatter(examples.two_layers(), "g0", "g0", ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), CONTROL.loc[["g0", "g1"]].T)
    x, y = CASE.loc["g0"], CASE.loc["g1"]
    assert f"case, r = {stats.spearmanr(x, y).statistic:.2f}" in drawn_text(ax)


@pytest.mark.parametrize("method", ["adaptive", "fisher"])
def test_the_density_covers_all_pairs_whatever_top_is(ax, method):
    plots.correlation_density(examples.pairs(method=method, top=3), ax=ax)
    table = examples.pairs(method=method, top=10_000).table
    counts, centres = ax.images[0].get_array(), np.linspace(-1, 1, 161)[1::2]
    assert counts.sum() == len(table)
    assert centres @ counts.sum(axis=0) / len(table) == pytest.approx(table["r_1"].mean(), abs=1e-3)
    called = table.query("qvalue <= 0.05")[["r_1", "r_2"]].to_numpy()
    apart = np.abs(called[:, None] - ax.lines[-1].get_xydata()).max(axis=2)
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.01


def test_the_class_matrix_has_the_reference_group_in_rows(ax):
    result = examples.pairs(method="discordant", components=5)
    plots.class_matrix(result, ax=ax)
    fields = {text.get_position(): text.get_text() for text in ax.texts}
    for (row, column), share in np.ndenumerate(result.model.proportions):
        assert float(fields[column + 0.5, row + 0.5].strip("<%")) == pytest.approx(
            100 * share, abs=0.1
        )
    assert ax.get_ylabel() == "Class in control"


def test_each_triangle_holds_one_groups_correlations(ax):
    plots.triangle_heatmap(examples.pairs(), 8, ax=ax)
    image, names = ax.images[0].get_array(), tick_names(ax.yaxis)
    for group, half in (CONTROL, np.tril_indices(8, -1)), (CASE, np.triu_indices(8, 1)):
        assert_allclose(image[half], stats.spearmanr(group.loc[names], axis=1).statistic[half])


def test_a_network_tells_kinds_apart_by_line_even_when_the_table_lacks_them(ax):
    plots.hub_network(examples.pairs(top=1), "g0", ax=ax)
    lines = {
        text.get_text(): line.get_linestyle()
        for text, line in zip(ax.texts[:-1], ax.lines[:-1], strict=True)
    }
    assert [lines[f"g{i}"] for i in range(1, 8)] == ["--"] * 4 + ["-"] * 3


@pytest.mark.parametrize("name", sorted({*plots.__all__} - {"volcano"}))
def test_the_other_analysis_is_refused(name):
    with pytest.raises(InputError, match="This plot shows"):
        getattr(plots, name)(examples.genes() if name in OF_PAIRS else examples.pairs())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.densities(examples.genes(), "TP53"), "no feature 'TP53'"),
        (lambda: plots.pvalue_histogram(examples.genes(permutations=0)), "permutations was 0"),
        (lambda: plots.pair_scatter(examples.pairs(), "g0"), "both features"),
        (lambda: plots.class_matrix(examples.pairs(method="fisher", top=3)), "fits no classes"),
        (lambda: plots.hub_network(examples.pairs(), "TP53"), "no significant pair of 'TP53'"),
    ],
)
def test_refusals_leave_no_empty_figure(call, message):
    before = pyplot.get_fignums()
    with pytest.raises(InputError, match=message):
        call()
    assert pyplot.get_fignums() == before


def test_a_sparse_features_zeros_are_drawn_apart_from_its_other_values(ax):
    x = np.random.default_rng(0).gamma(9, size=(1, 100))
    x[0, :30] = x[0, 50:60] = 0
    plots.densities(gpudiff.differential_expression(x, np.arange(100) // 50), ax=ax)
    assert_allclose([bar.get_height() for bar in ax.child_axes[0].patches], [0.6, 0.2])
    for line, rest in zip(ax.lines[::2], (x[0, 30:50], x[0, 60:]), strict=True):
        at, density = line.get_data()
        assert np.trapezoid(density * at, at) == pytest.approx(rest.sum() / 50, rel=0.02)


def test_pearsons_line_is_the_least_squares_line(ax):
    plots.pair_scatter(examples.pairs(correlation="pearson"), "g0", "g5", ax=ax)
    expected = np.polyfit(CASE.loc["g0"], CASE.loc["g5"], 1)
    assert_allclose(np.polyfit(*ax.lines[3].get_data(), 1), expected, rtol=1e-4)


def test_an_outlier_tilts_the_line_no_more_than_it_moves_spearmans_r(ax):
    data = DATA.copy()
    data.loc[["g20", "g21"], "s0"] = 50
    plots.pair_scatter(gpudiff.differential_correlation(data, GROUPS), "g20", "g21", ax=ax)
    x, y = data.loc[["g20", "g21"]].to_numpy()[:, :60]
    slope = np.polyfit(*ax.lines[1].get_data(), 1)[0]
    assert np.polyfit(x, y, 1)[0] > 0.9
    r = stats.spearmanr(x, y).statistic
    assert slope * stats.iqr(x) / stats.iqr(y) == pytest.approx(r, abs=1e-4)


def test_a_line_stays_within_its_groups_values(ax):
    data = DATA.copy()
    data.loc["g0", "s60"] = 50
    plots.pair_scatter(gpudiff.differential_correlation(data[:8], GROUPS), "g0", "g5", ax=ax)
    assert ax.lines[3].get_ydata().min() == pytest.approx(CASE.loc["g5"].min())


def test_a_volcano_places_every_feature_and_names_the_leaders_apart(ax):
    result = examples.genes()
    rest, calls = plots.volcano(result, 6, ax=ax).lines[:2]
    called = result.table.query("qvalue <= 0.05")
    assert_allclose(calls.get_xydata().T, [called["mean_difference"], -np.log10(called["pvalue"])])
    assert len(rest.get_xdata()) == 60 - len(called)
    assert {text.get_text() for text in ax.texts} == set(called["feature"][:6])
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_a_long_tables_volcano_names_each_feature_once(ax):
    plots.volcano(examples.screen(reference="rest"), 8, ax=ax)
    assert sorted(text.get_text() for text in ax.texts) == [f"g{i}" for i in range(8)]


def test_a_volcano_of_pairs_shows_the_change_in_correlation(ax):
    called = examples.pairs().table.query("qvalue <= 0.05")
    calls = plots.volcano(examples.pairs(), ax=ax).lines[1]
    assert_allclose(calls.get_xydata().T, [called["r_2"] - called["r_1"], called["score"]])


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("name", ["densities", "cdfs", "leaders_heatmap", "volcano"])
def test_eight_long_and_similar_names_stay_distinct_inside_and_off_the_data(name, layout):
    ax = getattr(plots, name)(examples.eight_groups(), ax=Figure(layout=layout).add_subplot())
    ax.figure.draw_without_rendering()
    drawn, page = ax.get_tightbbox(), ax.figure.bbox
    assert page.contains(*drawn.min)
    assert page.contains(*drawn.max)
    if name != "volcano":
        assert len(set(legend_names(ax) if ax.get_legend() else tick_names(ax.xaxis))) == 8
    if legend := ax.get_legend():
        assert legend.get_window_extent().y0 >= ax.bbox.y1 - 1
        assert not ax.get_title() or not legend.get_window_extent().overlaps(
            ax.title.get_window_extent()
        )


@given(
    st.lists(st.tuples(*[st.sampled_from(["", "a", " ", "b_", "x" * 20, "long words " * 3])] * 4))
)
def test_shortened_names_are_distinct_and_short(pieces):
    short = shorten_all(map("".join, pieces), 20)
    assert len(set(short)) == len(short)
    assert all(len(name.split(" #")[0]) <= 20 for name in short)


def test_similar_names_keep_the_words_that_differ():
    assert shorten_all(examples.LONG_GROUPS[:2]) == ["…compound A…", "…compound B…"]


def test_a_repeated_name_is_drawn_by_its_alias(ax):
    result = gpudiff.differential_expression(*examples.study(["same"] * 60))
    assert plots.cdfs(result, "same [4]", ax=ax).get_title() == "same [4]"
    assert set(tick_names(plots.leaders_heatmap(result, 8, ax=ax).yaxis)) == {
        f"same [{n}]" for n in range(1, 9)
    }


def test_of_a_long_table_a_features_best_comparison_is_drawn(ax):
    plots.cdfs(examples.screen(), "g0", ax=ax)
    assert ax.get_title() == "g0 (drug, liver)"
    assert legend_names(ax) == ["control (20)", "drug (20)"]
    with pytest.raises(InputError, match=r"has 4\. .* result.part\('drug', subset='kidney'\)"):
        plots.leaders_heatmap(examples.screen())
