"""Plots of one feature of the result of `differential_expression`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from gpudiff._core.fdr import Floats
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.plots import style
from gpudiff.plots.expression import leaders, score_name
from gpudiff.plots.names import label
from gpudiff.plots.parts import best_part, shown_groups
from gpudiff.plots.style import BLUE, GREY, VERMILION

_MOST_BARS = 25
_MOST_RUG_MARKS = 500
_MOST_FILLED = 4
_ZEROS_WIDTH, _ZEROS_GAP = 0.2, 0.06
"""The parts of the axes' width that the bars of zeros take, and leave free beside them."""


@dataclass(frozen=True)
class _Curve:
    """One group's values of a feature, and how they are drawn."""

    name: str
    values: Floats
    look: dict[str, Any]


def densities(
    result: ExpressionResult, feature: Hashable | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a feature's smoothed density in each group, or bars if it holds small counts.

    Where a tenth of the values or more are 0, bars show each group's share of zeros, and the
    curves show the other values. Of more than eight groups, only those with the lowest and
    highest means are coloured.

    Parameters
    ----------
    result : ExpressionResult
        Of a long table, the feature's best comparison is drawn.
    feature : label, optional
        By default the leading feature.
    ax : Axes, optional
    """
    title, curves = _curves(result, feature)
    ax = style.open_axes(ax)
    pooled = np.concatenate([curve.values for curve in curves])
    ax.set(title=title, xlabel="Value", ylabel="Density")
    if (pooled == pooled.round()).all() and np.ptp(pooled) < _MOST_BARS:
        _draw_shares(ax, curves)
    elif pooled.min() == 0 and np.mean(pooled == 0) >= style.SPARSE_ZEROS:
        _draw_densities(ax, curves, [x.values[x.values != 0] for x in curves])
        _draw_zeros(ax, curves)
    else:
        _draw_densities(ax, curves, [x.values for x in curves])
    _name_groups(ax, curves)
    return ax


def cdfs(
    result: ExpressionResult, feature: Hashable | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a feature's cumulative distribution in each group. The area between two is their EMD.

    Parameters
    ----------
    result : ExpressionResult
        Of a long table, the feature's best comparison is drawn.
    feature : label, optional
        By default the leading feature.
    ax : Axes, optional
    """
    title, curves = _curves(result, feature)
    ax = style.open_axes(ax)
    steps = np.unique(np.concatenate([curve.values for curve in curves]))
    shares = [
        np.searchsorted(np.sort(x.values), steps, "right") / (len(x.values) or np.nan)
        for x in curves
    ]
    for share, curve in zip(shares, curves, strict=True):
        ax.step(np.r_[steps[0], steps], np.r_[0, share], where="post", **curve.look)
    if len(shares) == 2:
        first, second = shares
        ax.fill_between(steps, first, second, step="post", color="#E4E4E4", lw=0, rasterized=True)
    ax.set(title=title, xlabel="Value", ylabel="Cumulative share of samples", ylim=(-0.03, 1.03))
    _name_groups(ax, curves)
    return ax


def null_distribution(
    result: ExpressionResult,
    feature: Hashable | None = None,
    *,
    permutations: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """Plot a feature's score against its scores under permuted labels.

    Parameters
    ----------
    result : ExpressionResult
        Of a long table, the feature's best comparison is drawn.
    feature : label, optional
        By default the leading feature.
    permutations : int
    ax : Axes, optional
    """
    result, feature, title = _chosen(result, feature)
    null = result.null_scores(feature, permutations)
    score = result.table.loc[result.table["feature"].isin([feature]), "score"].item()
    ax = style.open_axes(ax)
    counts, edges = np.histogram(null, 40, (0, max(score, null.max()) or 1))
    handles = [ax.stairs(counts, edges, fill=True, color=GREY), ax.axvline(score, color=VERMILION)]
    ax.set(title=title, xlabel=score_name(result), ylabel="Permutations")
    style.legend(ax, handles, ["Permuted labels", "Real labels"])
    return ax


def _chosen(
    result: ExpressionResult, feature: Hashable | None
) -> tuple[ExpressionResult, Hashable, str]:
    """Return the one comparison to draw, the feature, and a title that names both."""
    style.require(result, ExpressionResult)
    result = result.distinct
    if feature is None:
        feature = leaders(result, 1)["feature"].tolist()[0]
    result.values([feature])  # It refuses an unknown or ambiguous name.
    part, where = best_part(result, result.table[result.table["feature"].isin([feature])])
    return part, feature, label(feature, 22 if where else 30) + (where and f" {label(where, 50)}")


def _curves(result: ExpressionResult, feature: Hashable | None) -> tuple[str, list[_Curve]]:
    result, feature, title = _chosen(result, feature)
    values = result.values([feature]).to_numpy()[0]
    if np.isnan(values).all():
        raise InputError(f"Feature {feature!r} has no values to plot.")
    groups = shown_groups(result._study.design)
    present = [x[~np.isnan(x)] for x in (values[group.members] for group in groups)]
    looks = _looks(present, result.record["arguments"]["trend"])
    return title, list(map(_Curve, (group.name for group in groups), present, looks))


def _looks(groups: list[Floats], ordered: bool) -> list[dict[str, Any]]:
    """Colour each group or, if there are too many to tell apart, the lowest and the highest."""
    if len(groups) <= len(style.GROUP_COLOURS):
        colours = style.group_colours(len(groups), ordered)
        dashes = ["-" if ordered or i < _MOST_FILLED else "--" for i in range(len(groups))]
        return [{"color": x, "linestyle": y} for x, y in zip(colours, dashes, strict=True)]
    means = [values.mean() if len(values) else np.nan for values in groups]
    looks: list[dict[str, Any]] = [{"color": GREY, "linewidth": 0.6, "zorder": 1}] * len(groups)
    looks[np.nanargmin(means)], looks[np.nanargmax(means)] = {"color": BLUE}, {"color": VERMILION}
    return looks


def _name_groups(ax: Axes, curves: list[_Curve]) -> None:
    entries = [
        (Line2D([], [], linewidth=2, **x.look), f"{label(x.name, 40)} ({len(x.values):,})")
        for x in curves
        if x.look["color"] != GREY
    ]
    if n_grey := len(curves) - len(entries):
        entries.append((Line2D([], [], color=GREY), f"{n_grey} other groups"))
    handles, names = zip(*entries, strict=True)
    style.legend(ax, handles, names)


def _draw_shares(ax: Axes, curves: list[_Curve]) -> None:
    width = 0.8 / len(curves)
    for i, curve in enumerate(curves):
        levels, counts = np.unique(curve.values, return_counts=True)
        shares = counts / len(curve.values)
        ax.bar(levels - 0.4 + i * width, shares, width, align="edge", color=curve.look["color"])
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.set_ylabel("Share of samples")


def _draw_zeros(ax: Axes, curves: list[_Curve]) -> None:
    """Move the densities to the right of the axes, and draw the shares of zeros at the left."""
    ax.spines["bottom"].set_bounds(*ax.get_xlim())
    style.widen(ax, _ZEROS_WIDTH + _ZEROS_GAP, 0)
    ax.spines["left"].set_visible(False)
    ax.spines["right"].set_visible(True)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    ax.set_xlabel("Value, where not 0", x=(1 + _ZEROS_WIDTH + _ZEROS_GAP) / 2)
    ax.set_ylabel("Density of the other values")

    bars = style.open_axes(ax.inset_axes((0, 0, _ZEROS_WIDTH, 1)))
    shares = [np.mean(x.values == 0) if len(x.values) else np.nan for x in curves]
    drawn = bars.bar(range(len(curves)), shares, color=[curve.look["color"] for curve in curves])
    if len(curves) == 2:  # More would overlap.
        bars.bar_label(drawn, fmt="{:.0%}", fontsize="x-small")
    bars.set(ylim=(0, 1.06), ylabel="Share of zeros", xticks=[(len(curves) - 1) / 2])
    bars.set_xticklabels(["0"])
    bars.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_densities(ax: Axes, curves: list[_Curve], drawn: list[Floats]) -> None:
    """A curve's area is the `drawn` values' share of its group, so a few strays do not tower."""
    pooled = np.concatenate(drawn)
    span = np.ptp(pooled) or 1
    edges = np.linspace(pooled.min() - 0.2 * span, pooled.max() + 0.2 * span, 401)
    centres = (edges[:-1] + edges[1:]) / 2
    # Smoothing must not suggest negative abundances.
    shown = (edges[1:] >= 0) | (pooled.min() < 0)
    for curve, values in zip(curves, drawn, strict=True):
        share = len(values) / max(1, len(curve.values))
        density, colour = share * _smooth(values, edges)[shown], curve.look["color"]
        ax.plot(centres[shown], density, **curve.look)
        if len(curves) <= _MOST_FILLED:
            ax.fill_between(centres[shown], density, alpha=0.12, linewidth=0, color=colour)
            if len(pooled) <= _MOST_RUG_MARKS:
                ax.plot(values, np.zeros(len(values)), "|", ms=12, color=colour)
    ax.set_ylim(bottom=0)


def _smooth(values: Floats, edges: Floats) -> Floats:
    """Estimate a density from a fine histogram, with Silverman's Gaussian bandwidth."""
    if len(values) == 0:
        return np.full(len(edges) - 1, np.nan)
    step = edges[1] - edges[0]
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34 or np.inf)
    bandwidth = max(0.9 * spread * len(values) ** -0.2 / step, 3)
    counts = np.histogram(values, edges)[0]
    offsets = np.arange(1 - len(counts), len(counts))
    kernel = np.exp(-0.5 * (offsets / bandwidth) ** 2) / np.sqrt(2 * np.pi)
    density: Floats = np.convolve(counts, kernel, "valid") / (len(values) * bandwidth * step)
    return density
