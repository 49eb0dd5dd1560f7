"""Time and weigh reports, and time their answers to a reader in each installed browser."""

import sys
import time
from pathlib import Path

import numpy as np
from measuring import fresh, main, show

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import browsers

LEUKEMIA = "x, samples = gpudiff.datasets.leukemia()\n"
RESULTS = {
    "Leukemia, expression": f"{LEUKEMIA}r = gpudiff.differential_expression(x, samples.bcr_abl)",
    "Leukemia, correlation": f"{LEUKEMIA}r = gpudiff.differential_correlation(x, samples.lineage)",
    "Leukemia, modules": (
        f"{LEUKEMIA}x = x.loc[x.var(axis=1).nlargest(1000).index]\n"
        "r = gpudiff.differential_modules(x, samples.lineage)"
    ),
    "60,000 features x 200 samples": (
        "x = pd.DataFrame(rng.normal(size=(60_000, 200))).rename('ENSG{:011}'.format)\n"
        "x.iloc[:3000, 100:] += 0.6\n"
        "r = gpudiff.differential_expression(x, np.arange(200) // 100, permutations=1000)"
    ),
}
# From an event to the end of the frame that shows its outcome.
TIMED = """{{
  const find = (selector) => document.querySelector("[data-table=main] " + selector);
  const start = performance.now();
  {action};
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - start) / 1000;
}}"""
ACTIONS = {
    "a click on a row": (
        "const {{ rows }} = find('tbody'); rows[({turn} + 1) % rows.length].click()",
        0.2,
    ),
    "a filter": ("find('[type=checkbox]').click()", None),
    "a sort": ("find('th.number').click()", None),
    "a pasted list": (
        "find('[type=search]').dispatchEvent(Object.assign(new Event('paste'), "
        "{{ clipboardData: {{ getData: () => '1636_g_at\\nENSG0000000000{turn}' }} }}))",
        None,
    ),
}
TURNS = 12


def reports(folder):
    """What a report adds to an analysis, imports included, and how fast its page answers"""
    pages = {name: folder / f"{number}.html" for number, name in enumerate(RESULTS)}
    for name, page in pages.items():
        seconds, *_ = fresh(RESULTS[name], f"gpudiff.report.write_report(r, {str(page)!r})")
        show(name, seconds, "s", at_most=5)
        show("  its size", page.stat().st_size / 1e6, "MB", at_most=10)
    for browser in filter(browsers.program, browsers.PROGRAMS):
        with browsers.launch(browser, folder) as tab:
            for name, page in pages.items():
                started = time.perf_counter()
                tab.open(page).run(TIMED.format(action=""))
                show(f"{name}: opening in {browser}", time.perf_counter() - started, "s")
                for what, (action, limit) in ACTIONS.items():
                    scripts = (TIMED.format(action=action.format(turn=n)) for n in range(TURNS))
                    show(f"  {what}, at worst", np.max([*map(tab.run, scripts)]), "s", limit)


if __name__ == "__main__":
    main(__doc__, [reports])
