"""What all plots share: colours, axes, and legends that stay off the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gpudiff._core.result import Result
from gpudiff.errors import InputError

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart, with
# Tol's wine for its faint yellow.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
GROUP_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, "#E69F00", "#56B4E9", "#000000", "#882255")
GREY, INK = "#A6A6A6", "#333333"
DIVERGING = colormaps["RdBu_r"].with_extremes(bad=GREY)
SPARSE_ZEROS = 0.1
"""The share of zeros from which a feature's zeros are drawn apart from its other values."""
_LEGEND: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "borderaxespad": 0,
    "columnspacing": 1.2,
    "handletextpad": 0.4,
    "fontsize": "small",
    "frameon": False,
}
_MOST_LEGEND_COLUMNS = 4
POINTS_PER_INCH = 72
_TITLE_GAP = 6


def open_axes(ax: Axes | None, height: float = 4) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(5.5, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def require(result: object, *kinds: type[Result]) -> None:
    """Refuse another analysis's result."""
    if not isinstance(result, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"This plot shows {names}, not {type(result).__name__}.")


def group_colours(count: int, ordered: bool = False) -> list[str]:
    """Colour groups, or the levels of a trend from dark to light. Past eight, colours repeat."""
    if ordered:
        return [to_hex(colormaps["viridis"](place)) for place in np.linspace(0, 0.85, count)]
    return [GROUP_COLOURS[place % len(GROUP_COLOURS)] for place in range(count)]


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Put a legend between the axes and their title, in as many columns as fit.

    Explicit labels may start with an underscore.
    """
    look = _LEGEND | options
    for columns in range(min(len(labels), _MOST_LEGEND_COLUMNS), 0, -1):
        box = ax.legend(handles, labels, ncols=columns, **look).get_window_extent()
        if box.width <= ax.bbox.width:
            break
    height = box.height * POINTS_PER_INCH / ax.figure.dpi
    ax.set_title(ax.get_title(), fontsize=ax.title.get_fontsize(), pad=height + _TITLE_GAP / 2)
    keep_inside(ax)


def keep_inside(ax: Axes) -> None:
    """Shrink axes until their labels are inside the figure, unless a layout engine will."""
    figure = ax.get_figure(root=True)
    if figure is None or figure.get_layout_engine() is not None:
        return
    drawn, page = ax.get_tightbbox(), ax.figure.bbox.padded(-_TITLE_GAP)
    if drawn is None:
        return
    overhang = np.subtract(page.extents, drawn.extents)
    overhang = np.r_[np.maximum(overhang[:2], 0), np.minimum(overhang[2:], 0)]
    extents = ax.get_position(original=True).extents + overhang / np.tile(ax.figure.bbox.size, 2)
    left, bottom, right, top = extents
    if overhang.any() and left < right and bottom < top:
        ax.set_position((left, bottom, right - left, top - bottom))
        ax.set_in_layout(True)


def widen(ax: Axes, left: float, right: float) -> None:
    """Free some parts of the axes' width on either side of the data, and put no ticks there."""
    low, high = ax.get_xlim()
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    ax.set_xticks(ticks[(low <= ticks) & (ticks <= high)])
    span = (high - low) / (1 - left - right)
    ax.set_xlim(low - left * span, high + right * span)


def name_outward(ax: Axes, name: str, x: float, y: float) -> None:
    """Write a name beyond a point of the unit circle, along its radius and never upside down."""
    left = x < 0
    ax.text(
        1.07 * x,
        1.07 * y,
        name,
        rotation=np.degrees(np.arctan2(y, x)) + 180 * left,
        rotation_mode="anchor",
        ha="right" if left else "left",
        va="center",
        fontsize="small",
    )


def remove_frame(ax: Axes) -> None:
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def colour_bar(ax: Axes, image: ScalarMappable, title: str) -> None:
    ax.figure.colorbar(image, ax=ax, label=title, shrink=0.7).ax.spines[:].set_visible(False)


def group_members(result: Result) -> dict[Any, NDArray[np.intp]]:
    """Return the positions of each group's samples, reference first."""
    groups = result.groups.cat
    return {name: np.flatnonzero(groups.codes == i) for i, name in enumerate(groups.categories)}
