import json
import re
import shutil

import examples
import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

import gpudiff
from gpudiff import InputError
from gpudiff._core.notes import worded
from gpudiff.report import render, write_report
from gpudiff.report.tables import page_table

SETS = {"<u>planted</u>": examples.HOSTILE, "quiet": ["g30", "g31"]}


def words(page):
    return Markup(re.sub(r"<(script|style).*?</\1>", "", page, flags=re.DOTALL)).striptags()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    write_report(examples.genes(True), folder / "genes.html", SETS)
    write_report(examples.pairs(True), folder / "pairs.html", SETS)
    return folder


def test_the_page_on_distributions_states_the_findings_and_methods(folder):
    text = words((folder / "genes.html").read_text("utf-8"))
    assert f"{examples.genes(True).n_significant} of 60 tested features are distributed" in text
    assert r"$\y$ (60 samples, the reference) and _<i>case</i> (60 samples)" in text
    assert "1 of 2 gene sets are over-represented" in text
    for source in "Nabavi S", "Besag J", "Benjamini Y":
        assert source in text


def test_the_page_on_pairs_counts_each_kind_once(folder):
    text = words((folder / "pairs.html").read_text("utf-8"))
    kinds = examples.pairs(True).table.query("qvalue <= 0.05")["kind"].value_counts()
    assert f"{kinds.sum()} of 1,770 tested pairs" in text
    assert f"(disrupted) for {kinds['disrupted']}" in text
    assert f"(cross) for {kinds['cross']}" in text
    assert "Siska C" in text


@pytest.mark.parametrize("name", ["genes.html", "pairs.html"])
def test_names_are_not_markup_and_nothing_is_fetched(folder, name):
    page = (folder / name).read_text("utf-8")
    for markup in "<b>bold", "<i>case", "<u>", "<img src=x", "<!--", "<script>document":
        assert markup not in page
    assert "<b>bold</b>" in words(page)
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))


@pytest.mark.parametrize(
    "analysis", [gpudiff.differential_expression, gpudiff.differential_correlation]
)
def test_finding_nothing_is_not_reported_as_no_difference(analysis):
    text = words(render(examples.nothing(analysis)))
    assert re.search("No (feature|pair) is significant", text)
    assert "does not show that the groups are alike" in text
    assert "strongest evidence" not in text


def test_a_design_that_cannot_reach_alpha_says_so():
    x = np.array([[1, 2, 3, 7, 8, 9.5]])
    assert "cannot reach alpha" in render(gpudiff.differential_expression(x, list("aaabbb")))


def test_several_groups_with_only_repeated_names_still_get_a_page():
    data, _ = examples.study(["same"] * 60)
    text = words(render(gpudiff.differential_expression(data, np.repeat(list("abc"), 40))))
    assert "Each pair of groups" in text


def test_a_page_with_no_model_no_table_and_no_qvalues():
    text = words(render(examples.pairs(method="fisher", top=0, permutations=0)))
    assert "1,770 pairs scored and not tested" in text
    assert "Fisher's z test" in text
    assert "were called significant" not in text


def test_the_published_estimator_is_not_called_an_fdr():
    with pytest.warns(UserWarning, match="not a false discovery rate"):
        result = gpudiff.differential_correlation(*examples.study(), fdr="posterior", top=0)
    text = words(render(result))
    assert "does not control the false discovery rate" in text
    assert "at a false discovery rate of" not in text


def test_notes_name_no_arguments_or_methods():
    data, groups = examples.study()
    data.iloc[-1] = 0
    pairs = gpudiff.differential_correlation(data.to_numpy(), groups, pairs=[0, 0], top=1)
    with pytest.warns(UserWarning, match="not a false discovery rate"):
        genes = gpudiff.differential_expression(data, groups, permutations=0, fdr="median")
    python = r"\.skipped|\w\(\)|\w=|Raise top|^data |^pairs "
    assert sum(bool(re.search(python, note)) for note in pairs.notes + genes.notes) == 6
    assert not [x for x in pairs.notes + genes.notes if re.search(python, worded(x, "page"))]
    text = words(render(pairs))
    assert "Skipped 1 feature; the reasons are listed below the table." in text
    assert "significant_pairs" not in text


def test_a_table_keeps_to_its_budget_when_escapes_swell_the_names():
    table = pd.DataFrame({"feature": ["<" * 50] * 5000, "qvalue": np.linspace(0, 1, 5000)})
    kept = page_table(table, 0.05, 100_000)
    assert 80_000 < len(json.dumps(kept.rows).replace("<", r"\u003c")) < 100_000
    assert kept.called == list(range(250))
    assert kept.n_rows == 5000


def test_names_that_are_numbers_are_not_rounded():
    table = pd.DataFrame({"feature": [180.06339], "score": [180.06339], "note": [""]})
    assert page_table(table, 0.05, 1000).rows == [("180.06339", "180")]


def test_a_failed_report_leaves_the_old_file(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError, match="No names match"):
        write_report(examples.genes(), path, {"set": ["TP53"]})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, folder):
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def visit(name):
        page.goto((folder / name).as_uri())
        return page

    yield visit
    assert not faults
    assert page.title().startswith("Differential")
    page.close()


@pytest.mark.parametrize(("name", "count"), [("genes.html", 13), ("pairs.html", 7)])
def test_every_picture_loads_in_a_browser(visit, name, count):
    loaded = visit(name).evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert loaded == [True] * count


def test_the_table_pages_sorts_and_searches_in_a_browser(visit):
    box, table = visit("genes.html").locator("#results .table"), examples.genes(True).table
    names = box.locator("td:first-child").all_text_contents
    assert names() == table["feature"][:15].tolist()
    assert box.locator("tr.called").count() == examples.genes(True).n_significant
    box.get_by_role("button", name="Next").click()
    assert names() == table["feature"][15:30].tolist()

    for ascending in True, False:
        box.get_by_role("button", name="mean_difference").click()
        shown = box.locator("td:nth-child(7)").all_text_contents()
        expected = table["mean_difference"].sort_values(ascending=ascending)[:15]
        assert list(map(float, shown)) == pytest.approx(expected.tolist(), rel=0.005)

    for name in examples.HOSTILE:
        box.get_by_role("searchbox").fill(name.upper())
        assert names() == [name]
    box.get_by_role("searchbox").fill("TP53")
    assert box.get_by_role("status").text_content() == "No rows match"
