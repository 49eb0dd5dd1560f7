"""Plots of all the features of the result of `differential_expression`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff._core.options import whole_number
from gpudiff._core.result import Result
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.expression.statistics import STATISTICS, Statistic
from gpudiff.plots import style
from gpudiff.plots.names import axis_title, labels, shorten, shorten_all
from gpudiff.plots.parts import only_part, shown_groups
from gpudiff.plots.style import GREY, INK, VERMILION
from gpudiff.study.design import REST

_FEW_POINTS = 500
"""More are drawn small, and as pixels in a vector file."""
_GRID = 500
_UPRIGHT_LETTERS = 36
"""How many letters of groups' names fit side by side under a heat map."""


def observed_vs_null(result: ExpressionResult, *, ax: Axes | None = None) -> Axes:
    """Plot every feature's score against the median of its permuted scores.

    Parameters
    ----------
    result : ExpressionResult
    ax : Axes, optional
    """
    ax = _scores_against(result, "null_median", ax)
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.8, linestyle="--")
    ax.set_xlim(left=0)
    ax.set_xlabel("Median score under permuted labels")
    return ax


def score_vs_difference(result: ExpressionResult, *, ax: Axes | None = None) -> Axes:
    """Plot every feature's score against its difference in means.

    A high score with a difference near 0 is a change that a test of means would miss.

    Parameters
    ----------
    result : ExpressionResult
    ax : Axes, optional
    """
    ax = _scores_against(result, "mean_difference", ax)
    ax.set_xlabel(axis_title(difference_name(result)))
    return ax


def pvalue_histogram(result: ExpressionResult, *, ax: Axes | None = None) -> Axes:
    """Plot the p-values, which are flat where nothing differs and pile up near 0 otherwise.

    Parameters
    ----------
    result : ExpressionResult
    ax : Axes, optional
    """
    pvalues = _having(result, "pvalue")["pvalue"]
    ax = style.open_axes(ax)
    # Bins include their upper edge, so that the first holds the p-values of at most 0.05.
    counts = np.bincount(np.ceil(pvalues * (20 - 1e-9)).astype(int) - 1, minlength=20)
    ax.stairs(counts, np.linspace(0, 1, 21), fill=True, color=GREY)
    level = ax.axhline(len(pvalues) / 20, color=INK, linewidth=0.8, linestyle="--")
    ax.set(xlabel="p-value", ylabel="Tests" if result.contrasts else "Features", xlim=(0, 1))
    style.legend(ax, [level], ["Expected if nothing differs"])
    return ax


def leaders_heatmap(result: ExpressionResult, top: int = 25, *, ax: Axes | None = None) -> Axes:
    """Plot the leading features' standardised values, with the samples side by side by group.

    Parameters
    ----------
    result : ExpressionResult
        Of one comparison: see `part`.
    top : int
        How many features. Those that rise come first, and missing values are grey.
    ax : Axes, optional
    """
    top = whole_number("top", top, 1)
    style.require(result, ExpressionResult)
    result = only_part(result)
    table = leaders(result, top)
    values = result.values(
        table.sort_values("mean_difference", key=np.signbit, kind="stable")["feature"]
    )
    scaled = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1), axis=0).to_numpy()
    groups = shown_groups(result._study.design)

    ax = style.open_axes(ax, 1.5 + 0.16 * len(values))
    image = ax.imshow(
        scaled[:, np.concatenate([group.members for group in groups])],
        style.DIVERGING,
        vmin=-2.5,
        vmax=2.5,
        aspect="auto",
        interpolation="nearest",
    )
    edges = np.cumsum([0, *(len(group.members) for group in groups)]) - 0.5
    for edge in edges[1:-1]:
        ax.axvline(edge, color="black", linewidth=1.2)
    names = labels((group.name for group in groups), 40)
    room = _UPRIGHT_LETTERS * np.diff(edges) / np.ptp(edges)
    upright = (np.array([*map(len, names)]) <= np.ceil(room)).all()
    ax.set_xticks((edges[:-1] + edges[1:]) / 2, names, fontsize="small")
    if not upright:
        for name in ax.get_xticklabels():
            name.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(values)), labels(values.index), fontsize="small")
    style.remove_frame(ax)
    style.colour_bar(ax, image, "Standard deviations from the mean")
    style.keep_inside(ax)
    return ax


def leaders(result: ExpressionResult, count: int) -> pd.DataFrame:
    """Return the table's first tested rows, with distinct names."""
    return _having(result, "score").head(count)


def difference_name(result: Result, what: str = "Difference in means") -> str:
    """Name an axis of differences by what is subtracted from what."""
    arguments = result.record["arguments"]
    if arguments["trend"]:
        return f"Slope along {shorten(result.record['variables'].get('groups', 'the groups'), 30)}"
    first, *others = shorten_all(arguments["compare"], 18)
    if arguments["reference"] == REST:
        return f"{what} (each group minus the rest)"
    if len(others) == 1:
        return f"{what} ({others[0]} minus {first})"
    if arguments["reference"] is None:
        return f"{what} (leading pair of groups)"
    return f"{what} (each group minus {first})"


def draw_calls(ax: Axes, x: Floats, y: Floats, called: NDArray[np.bool_], alpha: float) -> None:
    """Draw points, with the significant ones set apart and counted."""
    many = len(x) > _FEW_POINTS
    look: dict[str, Any] = {"markersize": 3 if many else 5, "rasterized": many}
    rest, calls = (
        ax.plot(*_visible(x[rows], y[rows]), ".", color=colour, **look)[0]
        for rows, colour in ((~called, GREY), (called, VERMILION))
    )
    names = [f"q ≤ {alpha:g} ({called.sum():,})", f"Others ({(~called).sum():,})"]
    style.legend(ax, [calls, rest], names, markerscale=2.5)


def _visible(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of very many points, keep one in each bin of a grid that is finer than a dot."""
    if len(x) <= _GRID**2:
        return x, y
    column, row = (((v - v.min()) / (np.ptp(v) or 1) * (_GRID - 1)).astype(np.intp) for v in (x, y))
    kept = np.full((_GRID, _GRID), -1)
    kept[column, row] = np.arange(len(x))
    return x[kept[kept >= 0]], y[kept[kept >= 0]]


def statistic_of(result: ExpressionResult) -> Statistic:
    """Return the statistic that scored a result."""
    return STATISTICS[result.record["arguments"]["statistic"]]


def score_name(result: ExpressionResult) -> str:
    """Name an axis of scores."""
    return f"{statistic_of(result).label} score"


def _having(result: ExpressionResult, column: str) -> pd.DataFrame:
    """Return the features that have a value in `column`."""
    style.require(result, ExpressionResult)
    table = result.distinct.table
    table = table.dropna(subset=column) if table[column].hasnans else table
    if table.empty:
        cause = "permutations was 0" if result.table["score"].notna().any() else "none was tested"
        raise InputError(f"No feature has a {column} to plot: {cause}.")
    return table


def _scores_against(result: ExpressionResult, column: str, ax: Axes | None) -> Axes:
    table = _having(result, column)
    ax = style.open_axes(ax)
    ax.set_ylabel(score_name(result))
    x, y, qvalues = (table[name].to_numpy(float) for name in (column, "score", "qvalue"))
    draw_calls(ax, x, y, qvalues <= result.alpha, result.alpha)
    ax.set_ylim(bottom=0)
    return ax
