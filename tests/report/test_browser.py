"""The pages as their reader uses them, in each browser that is installed."""

import json
from functools import cache
from itertools import compress
from xml.etree import ElementTree

import browsers
import examples
import numpy as np
import pandas as pd
import pypdfium2
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image
from scipy import stats
from scipy.spatial import KDTree

import gpudiff
from gpudiff import plots
from gpudiff.io import write_table
from gpudiff.plots.names import shorten_all
from gpudiff.report import expression, write_report
from gpudiff.report.sources import Sources

NAMES = [*examples.HOSTILE, "=1+1", "two words, one name", "-1.5"]
DATA, GROUPS = examples.study(NAMES, examples.HOSTILE_GROUPS)
DATA.iloc[10, 60:] *= 5
DATA.iloc[11] = np.abs(DATA.iloc[11]) * (np.arange(120) % 60 >= np.repeat([45, 15], 60))
DATA.iloc[12] = 1
MAIN = "[data-table=main]"


@cache
def result_of(name):
    if name == "genes":
        return gpudiff.differential_expression(DATA, GROUPS)
    if name == "pairs":
        return gpudiff.differential_correlation(DATA, GROUPS, top=2)
    if name == "modules":
        return gpudiff.differential_modules(DATA, GROUPS, permutations=100)
    if name == "wide":
        data, sheet = examples.tissues()
        data = data.clip(0).mask(data < -2).rename("LILRB1_ENSG00000104972_{}".format)
        return gpudiff.differential_expression(
            data, sheet["treatment"], reference="control", by=sheet["tissue"]
        )
    return getattr(examples, name)()


@pytest.fixture(scope="module")
def page_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    removed = pd.DataFrame({"feature": ["XIST"], "reason": ["too few reads"]})

    @cache
    def page_of(name):
        write_report(result_of(name), folder / f"{name}.html", removed=removed)
        return folder / f"{name}.html"

    return page_of


@pytest.fixture(scope="module", params=list(browsers.PROGRAMS))
def browser(request, tmp_path_factory):
    if browsers.program(request.param) is None:
        pytest.skip(f"{request.param} is not on PATH")
    with browsers.launch(request.param, tmp_path_factory.mktemp(request.param)) as tab:
        yield tab


@pytest.fixture
def visit(browser, page_of, request):
    def visit(name):
        if name != "genes":
            request.getfixturevalue("without_pictures")
        return browser.open(page_of(name))

    yield visit
    assert not browser.faults()
    assert browser.run("document.title").startswith("Differential")


def column(tab, name, table=MAIN):
    return tab.texts(f"{table} td:nth-child({tab.texts(f'{table} th').index(name) + 1})")


def traces(tab, figure):
    return json.loads(tab.run(f"JSON.stringify(document.querySelector('#{figure} .drawing').data)"))


def search(tab, query):
    tab.type(f"{MAIN} [type=search]", query)
    tab.until(lambda: tab.texts(f"{MAIN} .filters")[0].endswith(f"search: {query}"))
    return " ".join(tab.texts(f"{MAIN} .messages li"))


def choose(tab, place, table=MAIN):
    tab.click(f"{table} tbody tr:nth-child({place + 1}) td")


def test_any_row_draws_its_own_values(visit):
    tab, table = visit("genes"), result_of("genes").table
    assert column(tab, "feature") == table["feature"][:12].tolist()
    tab.click(f"{MAIN} .next")
    choose(tab, 5)
    feature = table["feature"][17]
    assert tab.texts("#chosen figcaption .title") == [feature]
    halves = np.split(DATA.loc[feature].to_numpy(), 2)
    for curve, x in zip(traces(tab, "chosen"), halves, strict=True):
        bandwidth = 0.9 * min(x.std(), stats.iqr(x) / 1.34) * 60**-0.2
        expected = stats.gaussian_kde(x, bandwidth / x.std(ddof=1))(curve["x"])
        assert_allclose(curve["y"], expected, atol=0.01)
    tab.select("#chosen select", "Boxes")
    assert_allclose([box["x"] for box in traces(tab, "chosen")], np.sort(halves), atol=0.02)
    tab.select("#chosen select", "Cumulative")
    assert_allclose(traces(tab, "chosen")[0]["y"][:-1], np.arange(61) / 60)

    search(tab, "g11")
    tab.select("#chosen select", "Densities")
    *curves, zeros = traces(tab, "chosen")
    assert zeros["y"] == [0.75, 0.25]
    assert_allclose([np.trapezoid(x["y"], x["x"]) for x in curves], [0.25, 0.75], atol=0.08)


def test_the_volcano_and_the_table_follow_each_other(visit):
    tab, table = visit("genes"), result_of("genes").table
    assert set(tab.texts("#volcano .annotation-text")) & set(NAMES)
    calls = traces(tab, "volcano")[2]
    rows = table.loc[calls["customdata"]]
    assert_allclose(
        [calls["x"], calls["y"]], [rows["mean_difference"], -np.log10(rows["pvalue"])], 1e-3
    )

    others = traces(tab, "volcano")[1]
    both = np.c_[others["x"] + calls["x"], others["y"] + calls["y"]]
    both /= np.ptp(both, axis=0)
    loneliness = KDTree(both).query(both[: len(others["x"])], 2)[0][:, 1]
    place = int(loneliness.argmax())
    tab.click(f"#volcano .scatterlayer .trace .point:nth-child({place + 1})")
    feature = table["feature"][others["customdata"][place]]
    tab.until(lambda: tab.texts(f"{MAIN} .chosen td:first-child") == [feature])
    assert tab.texts("#chosen figcaption .title") == [feature]

    search(tab, "g30 g31")
    assert sorted(tab.texts("#volcano .annotation-text")) == ["g30", "g31"]


def test_filters_sorting_and_search(visit):
    tab, result = visit("genes"), result_of("genes")
    for _ in range(2):
        tab.click(f"{MAIN} th:nth-child({tab.texts(f'{MAIN} th').index('spread') + 1})")
    assert column(tab, "feature")[0] == "g10"
    tab.click(f"{MAIN} [type=checkbox]")
    assert tab.texts(f"{MAIN} [role=status]")[0].endswith(f"of {result.n_significant}")
    tab.select(f"{MAIN} [name=direction]", "higher")
    higher = result.table.query("qvalue <= 0.05 and mean_difference > 0")
    assert sorted(column(tab, "feature")) == sorted(higher["feature"])
    tab.select(f"{MAIN} [name=direction]", "Any direction")
    tab.select(f"{MAIN} [name=change]", "spread")
    assert column(tab, "feature") == ["g10"]
    assert search(tab, result.table["feature"][40]) == "Matching rows hidden by the filters: 1."
    tab.select(f"{MAIN} [name=change]", "Any change")
    tab.click(f"{MAIN} [type=checkbox]")
    assert column(tab, "spread") == [""]

    for name in *NAMES[2:4], NAMES[8]:
        search(tab, name.upper())
        assert column(tab, "feature") == [name]
    messages = search(tab, "G20, g21 g22; xist TP53")
    assert sorted(column(tab, "feature")) == ["g20", "g21", "g22"]
    assert "xist: removed before the analysis: too few reads. TP53: no such name" in messages
    tab.type(f"{MAIN} [type=search]", "")
    tab.paste(f"{MAIN} [type=search]", f"g20\r\n{NAMES[0]}\r\n")
    assert set(column(tab, "feature")) == {"g20", NAMES[0]}
    search(tab, "g12")
    assert tab.texts("#chosen figcaption .text")[0].startswith("Not tested")


def test_the_filtered_table_saves_as_csv_and_figures_as_svg_and_at_300_dpi(visit, tmp_path):
    tab, table = visit("genes"), result_of("genes").table
    write_table(table, tmp_path / "table.csv")
    expected = pd.read_csv(tmp_path / "table.csv").query("qvalue <= 0.05")
    tab.click(f"{MAIN} [type=checkbox]")
    saved = pd.read_csv(tab.download(f"{MAIN} .save"))
    assert "'=1+1" in saved["feature"].tolist()
    pd.testing.assert_frame_equal(saved[expected.columns], expected, check_dtype=False, rtol=1e-5)

    assert len(tab.texts("figure .svg")) == len(tab.texts("figure")) == 7
    for figure, text in ("#chosen", "_<i>case</i> (60)"), ("#plots figure", "p-value"):
        svg = ElementTree.parse(tab.download(f"{figure} .svg")).getroot()
        assert text in [x.strip() for x in svg.itertext()]
        inches = float(svg.get("width").removesuffix("pt")) / (
            72 if "pt" in svg.get("width") else 96
        )
        with Image.open(tab.download(f"{figure} .png")) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
            assert image.width == pytest.approx(300 * inches, abs=3)
            assert len(image.getcolors(2**24)) > 20


def test_print_keeps_every_column_whole_and_repeats_the_header(visit):
    tab = visit("wide")
    tab.select(f"{MAIN} [name=group]", "drug")
    tab.select(f"{MAIN} [name=subset]", "liver")
    header, fields = tab.texts(f"{MAIN} th"), tab.texts(f"{MAIN} tbody tr:first-child td")
    row = dict(zip(header, fields, strict=True))
    first, second = expression.content(result_of("wide"), Sources()).tables["main"].printed
    assert {*first, *second} == row.keys()
    for paper in browsers.PAPER_CENTIMETRES:
        pages = pypdfium2.PdfDocument(tab.pdf(paper))
        inside = (x.get_textpage().get_text_bounded(20, 0, x.get_width() - 20) for x in pages)
        texts = ["".join(text.split()) for text in inside]
        for columns in first, second:
            assert any("".join(row[name] for name in columns) in text for text in texts)
        rows = [text.count("liverdrugLILRB1") for text in texts]
        with_rows = [*compress(texts, rows)]
        assert sum(rows) == 2 * 60
        assert len(with_rows) > 2
        assert all("".join(first) in text or "".join(second) in text for text in with_rows)


def test_a_comparison_filters_the_table_and_rows_draw_their_own_subset(visit):
    tab, (data, sheet) = visit("screen"), examples.tissues()
    choose(tab, 0, "[data-table=comparisons]")
    assert tab.texts(f"{MAIN} .filters") == ["subset: liver; group: drug"]
    tab.select(f"{MAIN} [name=subset]", "kidney")
    tab.select("#chosen select", "Boxes")
    assert {*column(tab, "subset"), *column(tab, "group")} == {"kidney", "drug"}
    values = data.loc[column(tab, "feature")[0], sheet["tissue"] == "kidney"].to_numpy()
    expected = np.sort(values[:40].reshape(2, 20))
    assert_allclose([box["x"] for box in traces(tab, "chosen")], expected, atol=0.02)
    assert search(tab, "sham") == "sham: a group, to choose in the group filter."


def test_eight_long_names_stay_distinct_inside_and_off_the_data(visit):
    tab = visit("eight_groups")
    for view, selector in ("Boxes", ".ytick text"), ("Densities", ".legendtext"):
        tab.select("#chosen select", view)
        assert len(set(tab.texts(f"#chosen {selector}"))) == 8
        figure, data, *names = tab.run(
            f"['.drawing', '.nsewdrag', '{selector}'].flatMap(x => [...document.querySelectorAll("
            "'#chosen ' + x)]).map(x => x.getBoundingClientRect().toJSON())"
        )
        for box in names:
            assert figure["left"] <= box["left"] < box["right"] <= figure["right"]
            assert figure["top"] <= box["top"]
            assert box["bottom"] <= data["top"] or box["right"] <= data["left"] + 1


def test_any_pair_draws_its_scatter_and_a_hub_lists_all_its_partners(visit):
    tab, result = visit("pairs"), result_of("pairs")
    every = pd.concat(result.significant_pairs())
    a, b = NAMES[0], NAMES[6]
    assert search(tab, f"{b} with {a}") == ""
    assert (column(tab, "feature_a"), column(tab, "feature_b")) == ([a], [b])
    _, _, points, line = traces(tab, "chosen")
    x, y = DATA.loc[[a, b]].to_numpy()[:, 60:]
    apart = np.hypot(x[:, None] - points["x"], y[:, None] - points["y"])
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.02
    assert tab.texts("#chosen .legendtext")[1].endswith(
        f"r = {stats.spearmanr(x, y).statistic:.2f}"
    )
    in_python = plots.pair_scatter(result, a, b, ax=Figure().add_subplot()).lines[3]
    assert_allclose([line["x"], line["y"]], in_python.get_data(), atol=0.05)
    assert "The page has every significant pair" in search(tab, f"{a}, g59")
    assert search(tab, "g12").startswith("g12: not tested")

    choose(tab, 1, "[data-table=hubs]")
    hub, n_pairs = result.hubs.loc[1, ["feature", "n_pairs"]]
    ends = every.loc[
        (every[["feature_a", "feature_b"]] == hub).any(axis=1), ["feature_a", "feature_b"]
    ]
    partners = tab.texts("#partners button")
    assert len(partners) == n_pairs > len(result.table)
    assert set(partners) == set(ends.to_numpy().ravel()) - {hub}
    tab.click("#partners button")
    assert set(tab.texts(f"{MAIN} .chosen td")[:2]) == {hub, partners[0]}


def test_a_module_lists_its_members_and_draws_their_correlations(visit):
    tab, result = visit("modules"), result_of("modules")
    choose(tab, 1)
    assert set(tab.texts("#members button")) == set(result.members["M2"])
    choose(tab, 0, "[data-table=features]")
    assert column(tab, "module") == ["M1"]
    members = tab.texts("#members button")
    assert set(members) == set(result.members["M1"])
    name_of = dict(zip(shorten_all(members, 14), members, strict=True))
    drawn = [name_of[short] for short in tab.texts("#chosen .ytick text")]
    for heatmap, half in zip(
        traces(tab, "chosen"), np.split(DATA.loc[drawn].to_numpy(), 2, 1), strict=True
    ):
        assert_allclose(heatmap["z"], stats.spearmanr(half, axis=1).statistic, atol=0.0051)
