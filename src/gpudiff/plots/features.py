"""Plots of one feature of the result of `differential_expression`."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from gpudiff._core.fdr import Floats
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.plots import style
from gpudiff.plots.distributions import leaders, score_name
from gpudiff.plots.style import BLUE, GREY, VERMILION, label

_MOST_BARS = 25
_MOST_RUG_MARKS = 500


def densities(
    result: ExpressionResult, feature: Hashable | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a feature's smoothed density in each group, or bars if it holds small counts.

    Of more than seven groups, only those with the lowest and highest means are coloured.

    Parameters
    ----------
    result : ExpressionResult
    feature : label, optional
        By default the leading feature.
    ax : Axes, optional
    """
    feature, groups = _values_by_group(result, feature)
    ax = style.open_axes(ax)
    pooled = np.concatenate(list(groups.values()))
    counts = (pooled == pooled.round()).all() and np.ptp(pooled) < _MOST_BARS
    if counts:
        _draw_shares(ax, groups)
    else:
        _draw_densities(ax, groups, pooled)
    _name_groups(ax, groups)
    ylabel = "Share of samples" if counts else "Density"
    ax.set(title=label(feature, 30), xlabel="Value", ylabel=ylabel)
    return ax


def cdfs(
    result: ExpressionResult, feature: Hashable | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a feature's cumulative distribution in each group. The area between two is their EMD.

    Parameters
    ----------
    result : ExpressionResult
    feature : label, optional
        By default the leading feature.
    ax : Axes, optional
    """
    feature, groups = _values_by_group(result, feature)
    ax = style.open_axes(ax)
    steps = np.unique(np.concatenate(list(groups.values())))
    curves = [
        np.searchsorted(np.sort(x), steps, "right") / (len(x) or np.nan) for x in groups.values()
    ]
    for curve, look in zip(curves, _looks(groups), strict=True):
        ax.step(np.r_[steps[0], steps], np.r_[0, curve], where="post", **look)
    if len(curves) == 2:
        first, second = curves
        ax.fill_between(steps, first, second, step="post", color="#E4E4E4", lw=0, rasterized=True)
    ax.set(ylim=(-0.03, 1.28), yticks=np.linspace(0, 1, 5))
    _name_groups(ax, groups, loc="upper left")
    ax.set(title=label(feature, 30), xlabel="Value", ylabel="Cumulative share of samples")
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
    feature : label, optional
        By default the leading feature.
    permutations : int
    ax : Axes, optional
    """
    feature = _chosen(result, feature)
    null = result.null_scores(feature, permutations)
    score = result.table.loc[result.table["feature"].isin([feature]), "score"].item()
    ax = style.open_axes(ax)
    counts, edges = np.histogram(null, 40, (0, max(score, null.max()) or 1))
    handles = [ax.stairs(counts, edges, fill=True, color=GREY), ax.axvline(score, color=VERMILION)]
    ax.margins(y=0.25)
    style.legend(ax, handles, ["Permuted labels", "Real labels"], loc="upper center")
    ax.set(title=label(feature, 30), xlabel=score_name(result), ylabel="Permutations")
    return ax


def _chosen(result: ExpressionResult, feature: Hashable | None) -> Hashable:
    style.require(result, ExpressionResult)
    if feature is not None:
        return feature
    leader: Hashable = leaders(result, 1)["feature"].tolist()[0]
    return leader


def _values_by_group(
    result: ExpressionResult, feature: Hashable | None
) -> tuple[Hashable, dict[Any, Floats]]:
    feature = _chosen(result, feature)
    values = result.values([feature]).to_numpy()[0]
    groups = {name: values[members] for name, members in style.group_members(result).items()}
    groups = {name: x[~np.isnan(x)] for name, x in groups.items()}
    if np.isnan(values).all():
        raise InputError(f"Feature {feature!r} has no values to plot.")
    return feature, groups


def _looks(groups: dict[Any, Floats]) -> list[dict[str, Any]]:
    """Colour each group or, if there are too many to tell apart, the lowest and the highest."""
    if len(groups) <= len(style.GROUP_COLOURS):
        return [{"color": colour} for colour in style.GROUP_COLOURS[: len(groups)]]
    means = [values.mean() if len(values) else np.nan for values in groups.values()]
    looks: list[dict[str, Any]] = [{"color": GREY, "linewidth": 0.6, "zorder": 1}] * len(groups)
    looks[np.nanargmin(means)], looks[np.nanargmax(means)] = {"color": BLUE}, {"color": VERMILION}
    return looks


def _name_groups(ax: Axes, groups: dict[Any, Floats], loc: str = "best") -> None:
    entries = [
        (Patch(**look), f"{label(name)} ({len(values):,})")
        for (name, values), look in zip(groups.items(), _looks(groups), strict=True)
        if look["color"] != GREY
    ]
    if n_grey := len(groups) - len(entries):
        entries.append((Patch(color=GREY), f"{n_grey} other groups"))
    handles, names = zip(*entries, strict=True)
    style.legend(ax, handles, names, loc=loc, ncols=1 + (len(names) > 3), handlelength=1)


def _draw_shares(ax: Axes, groups: dict[Any, Floats]) -> None:
    width = 0.8 / len(groups)
    for i, (values, look) in enumerate(zip(groups.values(), _looks(groups), strict=True)):
        levels, counts = np.unique(values, return_counts=True)
        ax.bar(levels - 0.4 + i * width, counts / len(values), width, align="edge", **look)
    ax.locator_params("x", integer=True, min_n_ticks=1)


def _draw_densities(ax: Axes, groups: dict[Any, Floats], pooled: Floats) -> None:
    span = np.ptp(pooled) or 1
    edges = np.linspace(pooled.min() - 0.2 * span, pooled.max() + 0.2 * span, 401)
    centres = (edges[:-1] + edges[1:]) / 2
    # Smoothing must not suggest negative abundances.
    shown = (edges[1:] >= 0) | (pooled.min() < 0)
    for values, look in zip(groups.values(), _looks(groups), strict=True):
        density = _smooth(values, edges)[shown]
        ax.plot(centres[shown], density, **look)
        if len(groups) <= 4:
            ax.fill_between(centres[shown], density, alpha=0.12, linewidth=0, **look)
            if len(pooled) <= _MOST_RUG_MARKS:
                ax.plot(values, np.zeros(len(values)), "|", markersize=12, **look)
    ax.margins(y=0.25)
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
