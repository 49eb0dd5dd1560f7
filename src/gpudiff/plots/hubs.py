"""A hub's significant pairs, drawn as a network."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes

from gpudiff._core.options import whole_number
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges, edges_at, listed_edges
from gpudiff.errors import InputError
from gpudiff.plots import style
from gpudiff.plots.names import label, labels
from gpudiff.plots.parts import only_part
from gpudiff.plots.style import BLUE, GREEN, GREY, INK, VERMILION

# Solid for cross and dashed for disrupted, as in Siska et al.
_EDGE_STYLES = {
    "cross": (VERMILION, "-"),
    "disrupted": (BLUE, "--"),
    "strength": (GREEN, ":"),
    "same": (GREY, "-."),
    "changed": (GREY, "-"),
}
_RING_REACH, _LETTER_REACH = 1.15, 0.07
"""The room that the ring and each letter of its names need, in radii."""


def hub_network(
    result: CorrelationResult, hub: Hashable | None = None, top: int = 30, *, ax: Axes | None = None
) -> Axes:
    """Draw a feature's significant partners around it, with a kind of line for each kind of change.

    Parameters
    ----------
    result : CorrelationResult
        Of one comparison: see `part`.
    hub : label, optional
        By default the feature with the most significant pairs.
    top : int
        The most partners to draw, by score.
    ax : Axes, optional
    """
    style.require(result, CorrelationResult)
    result, top = only_part(result), whole_number("top", top, 1)
    hubs = result.hubs if hub is None else result.hubs[result.hubs["feature"].isin([hub])]
    if hubs.empty:
        which = "" if hub is None else f" of {hub!r}"
        raise InputError(f"There is no significant pair{which} to draw.")
    chosen = hubs.head(1).to_dict("records")[0]
    hub, n_partners, home = chosen["feature"], chosen["n_pairs"], chosen.get("matrix")
    edges = edges_at([listed_edges(result)], hub, home)
    if len(edges) < min(top, n_partners):
        edges = edges_at(all_edges(result), hub, home)
    edges = edges.head(top).fillna({"kind": "changed"}).sort_values("kind", kind="stable")

    ax = style.open_axes(ax, 5)
    angles = np.linspace(0, 2 * np.pi, len(edges), endpoint=False)
    xs, ys = np.cos(angles), np.sin(angles)
    lines = {}
    partners = labels(edges["partner"], 16)
    reach = _RING_REACH + _LETTER_REACH * max(map(len, partners))
    for kind, partner, x, y in zip(edges["kind"], partners, xs, ys, strict=True):
        colour, dashes = _EDGE_STYLES[kind]
        (lines[kind],) = ax.plot([0, x], [0, y], color=colour, linestyle=dashes, linewidth=1.2)
        style.name_outward(ax, partner, x, y)
    ax.plot(xs, ys, "o", color=INK, markersize=4)
    box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": INK}
    ax.text(0, 0, label(hub, 18), ha="center", va="center", bbox=box)
    shown = "" if len(edges) == n_partners else f", the best {len(edges)} shown"
    ax.set_title(f"Significant partners: {n_partners:,}{shown}", fontsize="medium")
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    style.legend(ax, list(lines.values()), list(lines))
    return ax
