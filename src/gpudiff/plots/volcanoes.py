"""The size of every change against the evidence for it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpudiff._core.fdr import Floats
from gpudiff._core.options import whole_number
from gpudiff._core.result import Result
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.plots import style
from gpudiff.plots.expression import difference_name, draw_calls
from gpudiff.plots.names import axis_title, labels
from gpudiff.plots.style import GREY

_NAMES = "feature", "feature_a", "feature_b", "module"
_LABEL_LETTERS = 32
_LETTER_WIDTH, _LINE_HEIGHT = 0.62, 1.45
"""In units of the font's size."""
_LABEL_POINTS = 8
_WIDEST_MARGINS = 0.55
"""The share of the width that the names on both sides may take."""


@dataclass(frozen=True)
class Coordinates:
    """Where a table's rows lie in a volcano plot. NaN is not drawn."""

    x: Floats
    y: Floats
    x_name: str
    y_name: str


def volcano(result: Result, top: int = 10, *, ax: Axes | None = None) -> Axes:
    """Plot each row's change against its evidence, and name the leading calls.

    Parameters
    ----------
    result : ExpressionResult, CorrelationResult or ModuleResult
        Features are drawn by their difference in means, or slope, and their p-value. Pairs and
        modules are drawn by their change in correlation, and pairs by their score.
    top : int
        How many calls to name. Of a long table, each name marks its best row.
    ax : Axes, optional
    """
    style.require(result, Result)
    top, result = whole_number("top", top, 0), result.distinct
    table, at = result.table, coordinates(result, result.table)
    drawn = np.isfinite(at.x + at.y)
    if not drawn.any():
        raise InputError("The result's table has no tested row to plot.")
    called = (table["qvalue"] <= result.alpha).to_numpy(bool)
    ax = style.open_axes(ax)
    ax.set(xlabel=axis_title(at.x_name), ylabel=at.y_name)
    draw_calls(ax, at.x[drawn], at.y[drawn], called[drawn], result.alpha)
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    # In a long table, one feature would otherwise take every label.
    leaders = table.filter(_NAMES).reset_index(drop=True)[called & drawn].drop_duplicates()[:top]
    rows = leaders.index.to_numpy()
    names = labels((" & ".join(map(str, row)) for row in leaders.to_numpy(object)), _LABEL_LETTERS)
    _name_points(ax, at.x[rows], at.y[rows], names)
    return ax


def coordinates(result: Result, table: pd.DataFrame) -> Coordinates:
    """Place some rows of a result. Without p-values, the evidence is the score."""
    if isinstance(result, ExpressionResult):
        x, x_name = table["mean_difference"], difference_name(result)
    elif "r_3" in table:
        correlations = table.filter(regex=r"^r_\d")
        x = correlations.max(axis=1) - correlations.min(axis=1)
        x_name = "Change in correlation (highest group minus lowest)"
    else:
        x, x_name = table["r_2"] - table["r_1"], difference_name(result, "Change in correlation")
    # A pair's textbook p-value, where it has one, is not what called it.
    if "feature_a" in table or table["pvalue"].isna().all():
        return Coordinates(x.to_numpy(float), table["score"].to_numpy(float), x_name, "Score")
    pvalues = np.maximum(table["pvalue"].to_numpy(float), np.finfo(float).tiny)
    return Coordinates(x.to_numpy(float), -np.log10(pvalues), x_name, "\N{MINUS SIGN}log10 p-value")


def _name_points(ax: Axes, x: Floats, y: Floats, names: list[str]) -> None:
    """Stack the names in a margin on their own side, where they cover no point or other name."""
    width, height = np.array(ax.bbox.size) * style.POINTS_PER_INCH / ax.figure.dpi / _LABEL_POINTS
    sides = [np.flatnonzero(x < 0), np.flatnonzero(x >= 0)]
    letters = [max((len(names[i]) + 2 for i in side), default=0) for side in sides]
    wanted = np.array(letters) * _LETTER_WIDTH / width
    shrink = _WIDEST_MARGINS / max(wanted.sum(), _WIDEST_MARGINS)
    margins = shrink * wanted
    style.widen(ax, *margins)
    bottom, top = ax.get_ylim()
    for side, edge, align in (sides[0], margins[0], "right"), (sides[1], 1 - margins[1], "left"):
        step = min(_LINE_HEIGHT / height, 0.95 / max(len(side), 1))
        level = 0.98 + step
        for place, i in enumerate(side[np.lexsort((-np.abs(x[side]), -y[side]))]):
            level = max(
                min((y[i] - bottom) / (top - bottom), level - step), (len(side) - place) * step
            )
            line = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "relpos": (align == "right", 0.5)}
            ax.annotate(
                names[i],
                (x[i], y[i]),
                (edge, level),
                textcoords="axes fraction",
                ha=align,
                va="center",
                fontsize=_LABEL_POINTS * shrink,
                arrowprops=line,
            )
