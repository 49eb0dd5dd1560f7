"""Run the manual's examples. Fence one that needs a GPU or the reader's own files as ```py."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^( *)```python\b.*\n((?s:.*?))^\1```", re.MULTILINE)


def examples(page):
    """Each ```python block, after enough blank lines that a traceback gives the page's line."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in EXAMPLE.finditer(text)
    ]


def run_examples(page):
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page, "exec"), namespace)
    return namespace


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        run_examples(page)
    finally:
        plt.close("all")
