"""Plots of the result of `differential_correlation`."""

from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.patches import Rectangle

from gpudiff._core.options import whole_number
from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError
from gpudiff.plots import style
from gpudiff.plots.style import BLUE, INK, VERMILION, label

_GREYS = LinearSegmentedColormap.from_list("greys", ["#E8E8E8", "#1A1A1A"])


def pair_scatter(
    result: CorrelationResult,
    feature_a: Hashable | None = None,
    feature_b: Hashable | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot two features against each other, with each group's least-squares line.

    The legend gives the pair's correlations if it is in the result's table.

    Parameters
    ----------
    result : CorrelationResult
    feature_a : label, optional
        By default that of the best pair. With two matrices, it is from `data`.
    feature_b : label, optional
        Give both features, or neither.
    ax : Axes, optional
    """
    style.require(result, CorrelationResult)
    if (feature_a is None) != (feature_b is None):
        raise InputError("Name both features of the pair, or neither.")
    if feature_a is None:
        feature_a, feature_b = _listed(result)[["feature_a", "feature_b"]].to_numpy(object)[0]
    x = result.values([feature_a]).to_numpy()[0]
    y = result.values([feature_b], other=True).to_numpy()[0]
    complete = ~np.isnan(x + y)
    members = style.group_members(result)

    ax = style.open_axes(ax)
    handles = []
    size = float(np.clip(40 / np.sqrt(len(x)), 1.5, 4.5))
    for group, colour, marker in zip(members.values(), (BLUE, VERMILION), "o^", strict=True):
        a, b = x[group[complete[group]]], y[group[complete[group]]]
        handles += ax.plot(
            a, b, marker, color=colour, markersize=size, mew=0, alpha=0.75, rasterized=len(a) > 200
        )
        if len(a) and np.ptp(a):
            ends = np.array([a.min(), a.max()])
            slope = (a - a.mean()) @ (b - b.mean()) / (len(a) * a.var())
            ax.plot(ends, b.mean() + slope * (ends - a.mean()), color=colour, linewidth=1.2)
    correlations = _correlations_in_words(result, feature_a, feature_b)
    names = [label(name) + r for name, r in zip(members, correlations, strict=True)]
    style.legend(ax, handles, names, markerscale=6 / size, **style.ABOVE)
    ax.set(xlabel=label(feature_a), ylabel=label(feature_b))
    return ax


def correlation_density(result: CorrelationResult, *, ax: Axes | None = None) -> Axes:
    """Plot how all the pairs' correlations fall in the two groups, with the significant ones.

    Parameters
    ----------
    result : CorrelationResult
    ax : Axes, optional
    """
    style.require(result, CorrelationResult)
    cells = result.density()
    edges = np.linspace(-1, 1, 81)
    counts = np.histogram2d(cells["r_2"], cells["r_1"], edges, weights=cells["n_pairs"])[0]
    called = cells[cells["n_significant"] > 0]

    ax = style.open_axes(ax, 4.5)
    norm = LogNorm(1, max(counts.max(), 10))
    image = ax.imshow(counts, _GREYS, norm, origin="lower", extent=(-1, 1, -1, 1))
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.6, linestyle="--")
    size = 2 if len(called) > 200 else 5
    marks = ax.plot(called["r_1"], called["r_2"], ".", color=VERMILION, ms=size, rasterized=True)
    name = f"q ≤ {result.alpha:g} ({result.n_significant:,})"
    style.legend(ax, marks, [name], markerscale=10 / size, **style.ABOVE)
    first, second = _group_names(result)
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlabel=f"Correlation in {first}", ylabel=f"Correlation in {second}")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), xticks=ticks, yticks=ticks)
    style.colour_bar(ax, image, "Pairs")
    return ax


def class_matrix(result: CorrelationResult, *, ax: Axes | None = None) -> Axes:
    """Plot the fitted share of pairs in each class. Off the outlined diagonal, the groups differ.

    Parameters
    ----------
    result : CorrelationResult
        From a mixture: ``method="adaptive"`` or ``"discordant"``.
    ax : Axes, optional
    """
    style.require(result, CorrelationResult)
    if result.model is None:
        raise InputError(f"The {result.record['arguments']['method']} test fits no classes.")
    shares = result.model.proportions
    ax = style.open_axes(ax, 4.5)
    shades = np.sqrt(shares.to_numpy() / shares.to_numpy().max())
    ax.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1.15)
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        colour = "white" if shades[row, column] > 0.65 else "black"
        text = f"{share:.1%}" if share >= 0.0005 else "<0.1%"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    for place in range(len(shares)):
        ax.add_patch(Rectangle((place, place), 1, 1, fill=False, edgecolor=INK, clip_on=False))
    centres, names = np.arange(len(shares)) + 0.5, shares.index.str.replace("_", "\n")
    ax.set_xticks(centres, names)
    ax.set_yticks(centres, names)
    first, second = _group_names(result)
    ax.set(xlabel=f"Class in {second}", ylabel=f"Class in {first}", aspect="equal")
    ax.set_ylim(len(shares), 0)
    style.remove_frame(ax)
    return ax


def triangle_heatmap(result: CorrelationResult, top: int = 24, *, ax: Axes | None = None) -> Axes:
    """Plot correlations among the best pairs' features: group 1 below the diagonal, 2 above.

    They are recomputed from the values as given: Pearson's if the result's are, else Spearman's.

    Parameters
    ----------
    result : CorrelationResult
    top : int
        How many features. They are clustered by their correlations in both groups.
    ax : Axes, optional
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    style.require(result, CorrelationResult)
    values = _best_features(result, whole_number("top", top, 2))
    pearson = result.record["arguments"]["correlation"] == "pearson"
    lower, upper = (
        values.iloc[:, group].T.corr("pearson" if pearson else "spearman").to_numpy()
        for group in style.group_members(result).values()
    )
    order = leaves_list(linkage(np.nan_to_num(np.hstack([lower, upper])), "average"))
    lower, upper = lower[np.ix_(order, order)], upper[np.ix_(order, order)]
    both = np.tril(lower, -1) + np.triu(upper, 1) + np.diag(np.full(len(order), np.nan))

    ax = style.open_axes(ax, 5)
    image = ax.imshow(both, style.DIVERGING, vmin=-1, vmax=1, interpolation="nearest")
    names = [label(name, 18) for name in values.index[order]]
    ax.set_xticks(range(len(names)), names, fontsize="small", rotation=90)
    ax.set_yticks(range(len(names)), names, fontsize="small")
    first, second = _group_names(result)
    ax.set_title(f"Below: {first}. Above: {second}.", fontsize="medium")
    style.remove_frame(ax)
    style.colour_bar(ax, image, f"{'Pearson' if pearson else 'Spearman'} correlation")
    return ax


def _listed(result: CorrelationResult) -> pd.DataFrame:
    if result.table.empty:
        raise InputError("The result's table has no pairs.")
    return result.table


def _group_names(result: CorrelationResult) -> list[str]:
    return [label(name) for name in result.groups.cat.categories]


def _correlations_in_words(result: CorrelationResult, a: Hashable, b: Hashable) -> list[str]:
    table = result.table
    found = table["feature_a"].isin([a]) & table["feature_b"].isin([b])
    if result.record["arguments"]["other"] is None:
        found |= table["feature_a"].isin([b]) & table["feature_b"].isin([a])
    if not found.any():
        return ["", ""]
    return [f", r = {r:z.2f}" for r in table.loc[found, ["r_1", "r_2"]].iloc[0]]


def _best_features(result: CorrelationResult, limit: int) -> pd.DataFrame:
    """Read the values of the table's first features, passing over names that several share."""
    two_matrices = result.record["arguments"]["other"] is not None
    ends = dict.fromkeys(
        end
        for a, b in _listed(result)[["feature_a", "feature_b"]].head(100_000).to_numpy(object)
        for end in ((a, False), (b, two_matrices))
    )
    rows = []
    for name, in_other in ends:
        with suppress(InputError):
            rows.append(result.values([name], other=in_other))
        if len(rows) == limit:
            break
    if len(rows) < 2:
        raise InputError("The table's features share their names. Give them distinct names.")
    return pd.concat(rows)
