"""Plots of all the features of the result of `differential_expression`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpudiff._core.options import whole_number
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.expression.statistics import STATISTICS, Statistic
from gpudiff.plots import style
from gpudiff.plots.style import GREY, INK, VERMILION, label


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
    first, *others = (label(name) for name in result.groups.cat.categories)
    which = f"{others[0]} minus {first}" if len(others) == 1 else "leading pair of groups"
    ax.set_xlabel(f"Difference in means ({which})")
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
    ax.margins(y=0.2)
    style.legend(ax, [level], ["Expected if nothing differs"], loc="upper right")
    ax.set(xlabel="p-value", ylabel="Features", xlim=(0, 1))
    return ax


def leaders_heatmap(result: ExpressionResult, top: int = 25, *, ax: Axes | None = None) -> Axes:
    """Plot the leading features' standardised values, with the samples side by side by group.

    Parameters
    ----------
    result : ExpressionResult
    top : int
        How many features. Those that rise come first, and missing values are grey.
    ax : Axes, optional
    """
    top = whole_number("top", top, 1)
    table = leaders(result, top)
    values = result.values(
        table.sort_values("mean_difference", key=np.signbit, kind="stable")["feature"]
    )
    scaled = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1), axis=0).to_numpy()
    members = style.group_members(result)

    ax = style.open_axes(ax, 1.5 + 0.16 * len(values))
    image = ax.imshow(
        scaled[:, np.concatenate(list(members.values()))],
        style.DIVERGING,
        vmin=-2.5,
        vmax=2.5,
        aspect="auto",
        interpolation="nearest",
    )
    edges = np.cumsum([0, *map(len, members.values())]) - 0.5
    for edge in edges[1:-1]:
        ax.axvline(edge, color="black", linewidth=1.2)
    names = [label(name) for name in members]
    ax.set_xticks((edges[:-1] + edges[1:]) / 2, names, rotation=90 if len(names) > 4 else 0)
    ax.set_yticks(range(len(values)), map(label, values.index), fontsize="small")
    style.remove_frame(ax)
    style.colour_bar(ax, image, "Standard deviations from the mean")
    return ax


def leaders(result: ExpressionResult, count: int) -> pd.DataFrame:
    """Return the table's first tested rows, passing over names that several features share."""
    tested = _having(result, "score")
    table = tested[~result.table["feature"].duplicated(keep=False)[tested.index]]
    if table.empty:
        raise InputError("Every tested feature shares its name. Give them distinct names.")
    return table.head(count)


def statistic_of(result: ExpressionResult) -> Statistic:
    """Return the statistic that scored a result."""
    return STATISTICS[result.record["arguments"]["statistic"]]


def score_name(result: ExpressionResult) -> str:
    """Name an axis of scores."""
    return f"{statistic_of(result).label} score"


def _having(result: ExpressionResult, column: str) -> pd.DataFrame:
    """Return the features that have a value in `column`."""
    style.require(result, ExpressionResult)
    table = result.table.dropna(subset=column)
    if table.empty:
        cause = "permutations was 0" if result.table["score"].notna().any() else "none was tested"
        raise InputError(f"No feature has a {column} to plot: {cause}.")
    return table


def _scores_against(result: ExpressionResult, column: str, ax: Axes | None) -> Axes:
    table = _having(result, column)
    ax = style.open_axes(ax)
    called = table["qvalue"] <= result.alpha
    size = 3 if len(table) > 500 else 5
    rest, calls = (
        ax.plot(part[column], part["score"], ".", color=colour, markersize=size, rasterized=True)[0]
        for part, colour in ((table[~called], GREY), (table[called], VERMILION))
    )
    names = [f"q ≤ {result.alpha:g} ({called.sum():,})", f"Others ({(~called).sum():,})"]
    ax.margins(y=0.15)
    corner = "upper left" if column == "null_median" else "upper center"
    style.legend(ax, [calls, rest], names, markerscale=2.5, loc=corner)
    ax.set_ylim(bottom=0)
    ax.set_ylabel(score_name(result))
    return ax
