"""Plots of the result of `differential_correlation`."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.patches import Rectangle

from gpudiff._core.fdr import Floats
from gpudiff._core.options import whole_number
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.measures import MEASURES
from gpudiff.errors import InputError
from gpudiff.plots import style
from gpudiff.plots.names import GROUP_LETTERS, label, labels
from gpudiff.plots.parts import best_part, only_part, shown_groups
from gpudiff.plots.style import INK, VERMILION

_GREYS = LinearSegmentedColormap.from_list("greys", ["#E8E8E8", "#1A1A1A"])
_MARKERS = "o^sDvP<X"


def pair_scatter(
    result: CorrelationResult,
    feature_a: Hashable | None = None,
    feature_b: Hashable | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot two features against each other, with a line for each group's correlation.

    A line's slope is its group's r, in units of the two features' spreads. For Pearson's r that is
    the least-squares line. For a robust measure it passes through the medians, so that outliers
    tilt it no more than they move r. The legend gives r if the pair is in the result's table.

    Parameters
    ----------
    result : CorrelationResult
        Of a long table, the pair's best comparison is drawn.
    feature_a : label, optional
        By default that of the best pair. With two matrices, it is from `data`.
    feature_b : label, optional
        Give both features, or neither.
    ax : Axes, optional
    """
    style.require(result, CorrelationResult)
    if (feature_a is None) != (feature_b is None):
        raise InputError("Name both features of the pair, or neither.")
    result = result.distinct
    if feature_a is None:
        feature_a, feature_b = _listed(result)[["feature_a", "feature_b"]].to_numpy(object)[0]
    result, where = best_part(result, _rows_of_pair(result, feature_a, feature_b))
    x = result.values([feature_a]).to_numpy()[0]
    y = result.values([feature_b], other=True).to_numpy()[0]
    groups = shown_groups(result._study.design)
    listed = listed_correlations(_rows_of_pair(result, feature_a, feature_b))
    robust = MEASURES[result.record["arguments"]["correlation"]].robust

    ax = style.open_axes(ax)
    handles, names = [], []
    size = float(np.clip(40 / np.sqrt(len(x)), 1.5, 4.5))
    colours = style.group_colours(len(groups))
    for place, (group, colour) in enumerate(zip(groups, colours, strict=True)):
        members = group.members[~np.isnan(x + y)[group.members]]
        a, b, marker = x[members], y[members], _MARKERS[place % len(_MARKERS)]
        handles += ax.plot(
            a, b, marker, color=colour, markersize=size, mew=0, alpha=0.75, rasterized=len(a) > 200
        )
        r = listed[0, place] if len(listed) else np.nan
        names.append(label(group.name, 40) + ("" if np.isnan(r) else f", r = {r:z.2f}"))
        if len(a) and np.ptp(a) and np.ptp(b):
            ax.plot(*_line(a, b, r, robust), color=colour, linewidth=1.2)
    xlabel, ylabel = (
        labels([feature_a, feature_b]) if feature_a != feature_b else [label(feature_a)] * 2
    )
    ax.set(xlabel=xlabel, ylabel=ylabel, title=label(where.strip()[1:-1], 50))
    style.legend(ax, handles, names, markerscale=6 / size)
    return ax


def correlation_density(result: CorrelationResult, *, ax: Axes | None = None) -> Axes:
    """Plot how all the pairs' correlations fall in the two groups, with the significant ones.

    Parameters
    ----------
    result : CorrelationResult
        Of two groups, in one comparison: see `part`.
    ax : Axes, optional
    """
    result = _of_two_groups(result)
    bins = result.density()
    edges = np.linspace(-1, 1, 81)
    counts = np.histogram2d(bins["r_2"], bins["r_1"], edges, weights=bins["n_pairs"])[0]
    called = bins[bins["n_significant"] > 0]

    ax = style.open_axes(ax, 4.5)
    norm = LogNorm(1, max(counts.max(), 10))
    image = ax.imshow(counts, _GREYS, norm, origin="lower", extent=(-1, 1, -1, 1))
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.6, linestyle="--")
    size = 2 if len(called) > 200 else 5
    marks = ax.plot(called["r_1"], called["r_2"], ".", color=VERMILION, ms=size, rasterized=True)
    name = f"q ≤ {result.alpha:g} ({result.n_significant:,})"
    first, second = _group_names(result)
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(xlabel=f"Correlation in {first}", ylabel=f"Correlation in {second}")
    ax.set(xlim=(-1, 1), ylim=(-1, 1), xticks=ticks, yticks=ticks)
    style.colour_bar(ax, image, "Pairs")
    style.legend(ax, marks, [name], markerscale=10 / size)
    return ax


def class_matrix(result: CorrelationResult, *, ax: Axes | None = None) -> Axes:
    """Plot the fitted share of pairs in each class. Off the outlined diagonal, the groups differ.

    Parameters
    ----------
    result : CorrelationResult
        From a mixture: ``method="adaptive"`` or ``"discordant"``.
    ax : Axes, optional
    """
    result = _of_two_groups(result)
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

    result = _of_two_groups(result)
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
    names = labels(values.index[order], 18)
    ax.set_xticks(range(len(names)), names, fontsize="small", rotation=90)
    ax.set_yticks(range(len(names)), names, fontsize="small")
    first, second = _group_names(result)
    gap = ". " if len(first + second) < GROUP_LETTERS else "\n"
    ax.set_title(f"Below: {first}{gap}Above: {second}", fontsize="medium")
    style.remove_frame(ax)
    style.colour_bar(ax, image, f"{'Pearson' if pearson else 'Spearman'} correlation")
    style.keep_inside(ax)
    return ax


def listed_correlations(rows: pd.DataFrame) -> Floats:
    """Return some rows' correlations as (rows, groups). A group that a subset lacks has NaN."""
    return rows.filter(regex=r"^r_\d").to_numpy(float)


def _of_two_groups(result: CorrelationResult) -> CorrelationResult:
    style.require(result, CorrelationResult)
    result = only_part(result)
    if (count := len(result.record["groups"])) > 2:
        raise InputError(
            f"This plot shows two groups, and the result has {count}. "
            "Run the analysis on two of them, with compare."
        )
    return result


def _listed(result: CorrelationResult) -> pd.DataFrame:
    if result.table.empty:
        raise InputError("The result's table has no pairs.")
    return result.table


def _group_names(result: CorrelationResult) -> list[str]:
    return labels(result.groups.cat.categories)


def _rows_of_pair(result: CorrelationResult, a: Hashable, b: Hashable) -> pd.DataFrame:
    table = result.table
    found = table["feature_a"].isin([a]) & table["feature_b"].isin([b])
    if result.record["arguments"]["other"] is None:
        found |= table["feature_a"].isin([b]) & table["feature_b"].isin([a])
    return table[found]


def _line(x: Floats, y: Floats, r: float, robust: bool) -> tuple[Floats, Floats]:
    """Return the ends of the line of correlation `r`, which is computed here if it is NaN."""
    if np.isnan(r):
        both = pd.DataFrame({"x": x, "y": y})
        r = np.corrcoef((both.rank() if robust else both).T)[0, 1]
    centres, spreads, ends = np.mean([x, y], 1), np.std([x, y], 1), np.array([x.min(), x.max()])
    low, medians, high = np.quantile([x, y], [0.25, 0.5, 0.75], axis=1)
    # Where most values tie, such as at 0, the quartiles give no spread.
    if robust and (high > low).all():
        centres, spreads = medians, high - low
    if slope := r * spreads[1] / spreads[0]:
        # It ends where it would leave the range of either feature.
        reach = centres[0] + (np.array([y.min(), y.max()]) - centres[1]) / slope
        ends = np.clip(ends, reach.min(), reach.max())
    return ends, centres[1] + slope * (ends - centres[0])


def _best_features(result: CorrelationResult, limit: int) -> pd.DataFrame:
    """Read the values of the table's first features."""
    two_matrices = result.record["arguments"]["other"] is not None
    # So many pairs must hold `limit` features.
    pairs = _listed(result)[["feature_a", "feature_b"]].head(limit**2).to_numpy(object)
    ends = dict.fromkeys(end for a, b in pairs for end in ((a, False), (b, two_matrices)))
    return pd.concat(result.values([name], other=other) for name, other in [*ends][:limit])
