"""What `gpudiff info` shows: versions, devices, and whether each device gives the right answers."""

import platform
import warnings
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import pandas as pd

from gpudiff import __version__
from gpudiff._core.runtime import allowed_cores
from gpudiff.backends import Backend
from gpudiff.backends.cuda import cards
from gpudiff.correlation import differential_correlation
from gpudiff.errors import InputError
from gpudiff.expression import differential_expression
from gpudiff.modules import differential_modules

_PACKAGES = "numpy", "scipy", "pandas", "numba", "llvmlite"
_PERMUTATIONS = 1200
# How far rounding can move each column: relative, and absolute. A q-value follows its pair's bin.
_TOLERANCES = {
    "score": (1e-5, 0),
    "null_median": (1e-5, 0),
    "pvalue": (0, 2 / _PERMUTATIONS),
    "r_1": (0, 1e-5),
    "r_2": (0, 1e-5),
    "qvalue": (0.05, 0.005),
    "rewiring": (1e-3, 1e-3),
}


def describe() -> list[tuple[str, str]]:
    """Return (label, value) lines, having run each analysis on each device."""
    lines = [("gpudiff", __version__), ("python", platform.python_version())]
    lines += [(name, version(name)) for name in _PACKAGES]
    lines += [("threads", str(allowed_cores()))]
    devices = {"cpu": platform.machine()}
    absent = []
    try:
        devices |= {f"cuda:{card}": cards.card_name(card) for card in range(cards.count_cards())}
        lines += cards.versions()
    except InputError as error:
        absent = [("cuda", f"unavailable: {error}")]
    expected, _ = _analyse(Backend.on_host())
    for device, name in devices.items():
        lines += [(device, name), (f"{device} check", " ".join(_check(device, expected)))]
    return lines + absent


def _check(device: str, expected: dict[str, "pd.Series[float]"]) -> Iterator[str]:
    """Yield sentences on how a device's answers compare with the portable code's."""
    try:
        found, cautions = _analyse(device)
    except Exception as error:  # A diagnosis reports whatever goes wrong, and goes on.
        yield f"FAILED: {error if isinstance(error, InputError) else repr(error)}"
        return
    wrong = [name for name in expected if not _close(found[name], expected[name], name)]
    if wrong:
        yield f"FAILED: {', '.join(wrong)} differ from the portable code's."
    else:
        yield "ok: all three analyses match the portable code."
    yield from cautions


def _close(found: "pd.Series[float]", expected: "pd.Series[float]", column: str) -> bool:
    return found.index.equals(expected.index) and np.allclose(found, expected, *_TOLERANCES[column])


def _analyse(device: str | Backend) -> tuple[dict[str, "pd.Series[float]"], list[str]]:
    """Analyse a small study that has true differences. Return the columns, and any warnings."""
    rng = np.random.default_rng(0)
    data, groups = rng.normal(size=(70, 50)), np.repeat(["a", "b"], [22, 28])
    data[:5, 22:] += 1
    data[5:15, :22] += 2 * rng.normal(size=22)
    with warnings.catch_warnings(record=True, action="always") as caught:
        features = differential_expression(
            data, groups, permutations=_PERMUTATIONS, device=device, progress=False
        ).table.set_index("feature")
        pairs = differential_correlation(
            data, groups, permutations=20, device=device, progress=False
        ).table.set_index(["feature_a", "feature_b"])
        rewired = differential_modules(
            data, groups, permutations=20, max_modules=1, device=device, progress=False
        ).features.set_index("feature")
    columns = {name: features[name].sort_index() for name in ("score", "null_median", "pvalue")}
    columns |= {name: pairs[name].sort_index() for name in ("r_1", "r_2", "qvalue")}
    columns["rewiring"] = rewired["score"].sort_index()
    return columns, [" ".join(str(warning.message).split()) for warning in caught or []]
