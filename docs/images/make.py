"""Draw overview.png and report.png from the embedded leukemia data. The second needs Chromium."""

import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from playwright.sync_api import sync_playwright

import gpudiff
from gpudiff import plots
from gpudiff.report import write_report

x, samples = gpudiff.datasets.leukemia()
genes = gpudiff.differential_expression(x, samples["bcr_abl"])
variable = x.loc[x.var(axis=1).nlargest(1000).index]
pairs = gpudiff.differential_correlation(variable, samples["lineage"])

plt.rcParams.update({"font.size": 9, "axes.titlesize": 10})
figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
plots.densities(genes, "1636_g_at", ax=axes[0])
axes[0].set_title("ABL1 by BCR/ABL status", pad=20)
axes[0].set_xlabel("log2 expression (1636_g_at)")
plots.correlation_density(pairs, ax=axes[1])
axes[1].title.set_text("All pairs of 1,000 probes, B and T cells")
plots.hub_network(pairs, top=20, ax=axes[2])

figure.savefig(Path(__file__).with_name("overview.png"), dpi=110, pil_kwargs={"optimize": True})

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    write_report(genes, report := Path(folder) / "genes.html")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 640})
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-ready]")
    page.evaluate("document.getElementById('volcano').scrollIntoView()")
    page.screenshot(path=Path(__file__).with_name("report.png"))
