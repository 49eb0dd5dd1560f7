"""A module's correlations in each group, and its network."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from gpudiff._core.options import whole_number
from gpudiff.errors import InputError
from gpudiff.modules import ModuleResult
from gpudiff.plots import style
from gpudiff.plots.names import label, labels, shorten
from gpudiff.plots.parts import best_part

_MOST_NAMES = 40  # More would overlap.
_LETTERS_ACROSS = 48  # What the groups' names share, side by side.
_MOST_LEVEL_CAPTIONS, _UPRIGHT_LETTERS = 4, 18  # More captions fit only if they stand upright.
_EDGES_PER_NODE = 3  # More would hide each other.
_WIDTH_PER_R = 3.5  # Points, for the square of a correlation.


def module_heatmap(
    result: ModuleResult, module: str | None = None, top: int = 30, *, ax: Axes | None = None
) -> Axes:
    """Plot the correlations among a module's members in each group, side by side.

    A member marked with a minus runs against the others, and is shown with its sign reversed.

    Parameters
    ----------
    result : ModuleResult
    module : str, optional
        By default the best.
    top : int
        The most members to show, the most changed first.
    ax : Axes, optional
    """
    result, module, title = _chosen(result, module)
    matrices = result.correlations(module, whole_number("top", top, 2))
    rows, columns = (_members(result, module, side, top) for side in ("data", "other"))
    signs = np.outer(rows["sign"], columns["sign"]).astype(float)
    if "matrix" not in rows:
        np.fill_diagonal(signs, np.nan)
    gap = np.full((len(rows), max(1, len(columns) // 12)), np.nan)
    panels = [x for matrix in matrices.values() for x in (gap, matrix.to_numpy() * signs)][1:]

    ax = style.open_axes(ax, 4.5)
    colours = style.DIVERGING.with_extremes(bad="white")
    image = ax.imshow(np.hstack(panels), colours, vmin=-1, vmax=1, aspect="auto")
    image.set_interpolation("nearest")
    starts = np.arange(len(matrices)) * (len(columns) + gap.shape[1])
    means = _row(result, module).filter(regex=r"^r_\d")
    upright = len(matrices) > _MOST_LEVEL_CAPTIONS
    names = labels(matrices, _UPRIGHT_LETTERS if upright else _LETTERS_ACROSS // len(matrices))
    captions = [f"{name}\nmean r {r:.2f}" for name, r in zip(names, means, strict=True)]
    above = ax.secondary_xaxis("top")
    middles = starts + (len(columns) - 1) / 2
    above.set_xticks(middles, captions, fontsize="small", rotation=90 * upright)
    above.tick_params(length=0)
    above.spines[:].set_visible(False)
    shown = _signed_names(rows) if len(rows) <= _MOST_NAMES else []
    ax.set_yticks(range(len(shown)), shown, fontsize="x-small")
    named = "matrix" in columns and len(columns) * len(matrices) <= _MOST_NAMES
    places = (starts[:, None] + np.arange(len(columns) * named)).ravel()
    below = _signed_names(columns) * len(matrices) * named
    ax.set_xticks(places, below, fontsize="x-small", rotation=90)
    n_shown = len(rows) + len(columns) * ("matrix" in rows)
    ax.set_title(title + _how_many(n_shown, result, module), fontsize="medium")
    style.remove_frame(ax)
    style.colour_bar(ax, image, "Correlation")
    style.keep_inside(ax)
    return ax


def module_network(
    result: ModuleResult, module: str | None = None, top: int = 24, *, ax: Axes | None = None
) -> Axes:
    """Draw a module's most changed pairs, each in the colour of the group where it is strongest.

    A line's width follows that correlation, and a dashed line is a negative one.

    Parameters
    ----------
    result : ModuleResult
    module : str, optional
        By default the best.
    top : int
        The most members to draw, the most changed first. Squares are members of `other`.
    ax : Axes, optional
    """
    result, module, title = _chosen(result, module)
    top = whole_number("top", top, 2)
    two_layers = result.record["arguments"]["other"] is not None
    each = max(2, top // 2) if two_layers else top
    matrices = result.correlations(module, each)
    rows, columns = (_members(result, module, side, each) for side in ("data", "other"))
    nodes = pd.concat([rows, columns]) if two_layers else rows
    r = np.array(list(matrices.values()))
    change = np.nan_to_num(np.ptp(r, axis=0))
    change = change if two_layers else np.triu(change, 1)
    best = np.argsort(-change, axis=None, kind="stable")[: _EDGES_PER_NODE * len(nodes)]
    a, b = np.unravel_index(best[change.flat[best] > 0][::-1], change.shape)
    holder = np.abs(r[:, a, b]).argmax(axis=0)
    held = r[holder, a, b]

    ax = style.open_axes(ax, 5.5)
    angles = np.linspace(0, 2 * np.pi, len(nodes), endpoint=False) + np.pi / 2
    points = np.c_[np.cos(angles), np.sin(angles)]
    colours = style.group_colours(len(matrices))
    lines = LineCollection(
        list(np.stack([points[a], points[b + len(rows) * two_layers]], axis=1)),
        colors=[colours[group] for group in holder],
        linewidths=_WIDTH_PER_R * held**2 + 0.3,
        linestyles=["dashed" if x < 0 else "solid" for x in held] or "solid",
        alpha=0.7,
    )
    ax.add_collection(lines)
    ax.plot(*points[: len(rows)].T, "o", color=style.INK, markersize=5)
    ax.plot(*points[len(rows) :].T, "s", color=style.INK, markersize=5)
    for name, (x, y) in zip(labels(nodes["feature"], 16), points, strict=True):
        style.name_outward(ax, name, x, y)
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.7, 1.7), aspect="equal")
    ax.set_axis_off()
    ax.set_title(title + _how_many(len(nodes), result, module), fontsize="medium")
    handles = [Line2D([], [], color=colour, linewidth=2) for colour in colours]
    keys = [f"stronger in {name}" for name in labels(matrices, 16)]
    if (held < 0).any():
        handles.append(Line2D([], [], color=style.GREY, linestyle="dashed"))
        keys.append("negative")
    style.legend(ax, handles, keys)
    return ax


def _chosen(result: ModuleResult, module: str | None) -> tuple[ModuleResult, str, str]:
    """Return the comparison in which a module is best, the module's name, and a title."""
    style.require(result, ModuleResult)
    table = result.table
    rows = table if module is None else table[table["module"].isin([module])]
    if rows.empty:
        raise InputError(f"There is no module {'to draw' if module is None else repr(module)}.")
    result, comparison = best_part(result, rows)
    name, qvalue = rows["module"].iloc[0], rows["qvalue"].iloc[0]
    return result, name, f"{label(shorten(name, 36) + comparison, 80)}, q = {qvalue:.2g}"


def _row(result: ModuleResult, module: str) -> "pd.Series[Any]":
    return result.table[result.table["module"].isin([module])].iloc[0]


def _members(result: ModuleResult, module: str, matrix: str, top: int) -> pd.DataFrame:
    members = result.members_of(module)
    return (members[members["matrix"] == matrix] if "matrix" in members else members).head(top)


def _signed_names(members: pd.DataFrame) -> list[str]:
    names = zip(labels(members["feature"], 18), members["sign"], strict=True)
    return [name if sign > 0 else f"\N{MINUS SIGN} {name}" for name, sign in names]


def _how_many(n_shown: int, result: ModuleResult, module: str) -> str:
    size = _row(result, module)["size"]
    return f": {size:,} members" if n_shown >= size else f": {n_shown} of {size:,} members"
