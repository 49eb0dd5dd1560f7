import re

import examples
import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from scipy import sparse

import gpudiff
from gpudiff import InputError
from gpudiff._core.notes import worded
from gpudiff.report import correlation, expression, render, write_report
from gpudiff.report.sources import Sources

pytestmark = pytest.mark.usefixtures("without_pictures")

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
    assert r"$\y$ (60 samples) and _<i>case</i> (60 samples)" in text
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


def test_with_no_call_the_small_pvalues_are_set_against_chance():
    result = gpudiff.differential_expression(examples.study()[0][8:], np.arange(120) % 2)
    small = (result.table["pvalue"] <= 0.05).sum()
    assert re.search(f"at most 0.05 for {small} features?, .* up to 3 on", words(render(result)))


def test_a_long_table_of_pairs_counts_each_call_once():
    result = examples.screen(gpudiff.differential_correlation)
    table = correlation.content(result, Sources()).tables["comparisons"].frame
    assert table["significant"].sum() == result.n_significant > 0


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


def test_a_failed_report_leaves_the_old_file(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError, match="No names match"):
        write_report(examples.genes(), path, {"set": ["TP53"]})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def section(page, name):
    return words(re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)[0])


def test_the_page_names_the_files_columns_donors_and_adjustments():
    data, _ = examples.study()
    place = np.arange(120)
    columns = {"stage": place // 60 + 1, "donor": place // 5, "batch": place // 5 % 2}
    sheet = pd.DataFrame(columns | {"age": np.sin(place // 5)}, data.columns)
    design = {"unit": sheet["donor"], "strata": sheet["batch"], "covariates": sheet[["age"]]}
    result = gpudiff.differential_expression(data, sheet["stage"], **design)
    page = render(result, files={"matrix": "/home/someone/counts.tsv", "samples": "sheet.csv"})
    assert "<title>Differential distributions by stage: 1 vs 2 (counts.tsv)</title>" in page
    assert "from counts.tsv, with labels from sheet.csv" in section(page, "findings")
    assert "someone" not in page
    methods = words(re.search('<p class="methods">.*?</p>', page, re.DOTALL)[0])
    for fact in "stage 1 (60 samples from 12 donors)", "adjusted for age", "2 levels of batch":
        assert fact in methods
    assert not re.search(r"took|\d s\b", methods)


def test_donors_in_both_groups_are_counted_once_and_said_to_be_paired():
    data, groups = examples.study()
    donors = pd.Series(np.arange(120) % 3, data.columns, name="ind")
    page = render(gpudiff.differential_expression(data, groups, unit=donors))
    assert "120 cells from 3 donors" in section(page, "findings")
    assert "conditions within each of 3 donors (ind), not between single cells" in words(page)


def test_stability_and_gene_sets_are_findings():
    result = examples.genes(True)
    stability = result.stability(4)
    stability.loc[stability["feature"] == result.table["feature"][0], "called"] = 0.25
    findings = section(render(result, SETS, stability=stability), "findings")
    called = result.table.query("qvalue <= 0.05")["feature"]
    stable = (stability.set_index("feature")["called"][called] >= 0.5).sum()
    assert f"{stable} of the {len(called)} calls are stable" in findings
    assert "1 gene set is significant: <u>planted</u>." in findings


def test_an_empty_section_is_one_sentence():
    page = render(examples.nothing(gpudiff.differential_correlation), {"quiet": ["g30", "g31"]})
    assert section(page, "hubs") == "Hubs No pair is significant, so there are no hubs."
    assert section(page, "gene-sets") == "Gene sets No gene set is significant, of 1 tested."


def test_the_pairs_of_groups_add_up_to_the_findings_and_their_own_counts_are_explained():
    result = examples.eight_groups()
    table = expression.content(result, Sources()).tables["pairwise"].frame
    assert table["largest_for"].sum() == result.n_significant > 0
    assert "a separate test of just those two groups" in words(render(result))


def test_many_groups_are_given_by_their_sizes():
    data, _ = examples.study()
    guides = ["control"] * 15 + [f"guide {i // 5}" for i in range(105)]
    result = gpudiff.differential_expression(data, guides, reference="control", permutations=0)
    assert "control (15 samples) and 21 groups of 5 samples" in section(render(result), "methods")


def test_a_long_table_lists_what_could_not_be_tested():
    data, sheet = examples.tissues()
    sheet.loc[sheet.index[:20], "tissue"] = "skin"
    result = gpudiff.differential_expression(
        data, sheet["treatment"], reference="control", by=sheet["tissue"]
    )
    page = render(result)
    assert "by treatment: drug, sham against control, split by tissue</title>" in page
    table = expression.content(result, Sources()).tables["comparisons"].frame
    called = result.part("drug", subset="liver").n_significant
    assert table.iloc[0, :5].tolist() == ["liver", "drug", 20, 60, called]
    assert set(table.query("note != ''")["subset"]) == {"kidney", "skin"}


def test_the_findings_count_each_direction_and_kind_of_change():
    data, groups = examples.study()
    data.iloc[:3] *= -1
    data.iloc[8, 60:] *= 8
    result = gpudiff.differential_expression(data.iloc[:9], groups)
    up = int((data.iloc[:9, 60:].mean(axis=1) > data.iloc[:9, :60].mean(axis=1)).sum())
    assert (
        f"Of the 9 calls, the mean is higher for {up} and lower for {9 - up}, in case against "
        "control. The distributions differ mainly in location for 8 and in spread for 1."
    ) in section(render(result), "findings")


def test_only_calls_are_given_a_kind_of_change():
    for analysis, result, column in (
        (expression, examples.genes(), "spread"),
        (correlation, examples.pairs(), "kind"),
    ):
        table = analysis.content(result, Sources()).tables["main"].frame
        assert table[column].notna().equals(table["qvalue"] <= 0.05)


def test_a_pooled_null_is_named_and_its_calls_are_not_set_against_their_own_permutations():
    data, groups = examples.study()
    page = render(gpudiff.differential_expression(data.iloc[:, 57:63], groups[57:63]))
    assert "pooled over all features" in section(page, "methods")
    assert "against chance" not in page
    assert "against chance" in render(examples.genes())


def test_the_methods_say_how_counts_were_treated_and_that_cells_were_the_replicates():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.5, (60, 200)))
    result = gpudiff.differential_expression(
        counts, [None] * 2 + ["a", "b"] * 99, counts=True, permutations=20
    )
    methods = section(render(result), "methods")
    for fact in "a (99 cells)", "left out 2 cells", "log2(1 + count)", "independent replicates":
        assert fact in methods


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"files": {"input": "x.tsv"}}, "keys are among 'matrix'"),
        ({"removed": ["g0"]}, "removed must be a DataFrame"),
        ({"stability": pd.DataFrame({"feature": ["TP53"], "called": [1]})}, "this result's"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        render(examples.genes(), **keywords)
