"""What all plots share: colours, axes, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from numpy.typing import NDArray

from gpudiff._core.result import Result
from gpudiff.errors import InputError

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
GROUP_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, "#E69F00", "#56B4E9", "#000000")
GREY, INK = "#A6A6A6", "#333333"
DIVERGING = colormaps["RdBu_r"].with_extremes(bad=GREY)
ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}


def open_axes(ax: Axes | None, height: float = 4) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(5.5, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def require(result: object, kind: type[Result]) -> None:
    """Refuse the other analysis's result."""
    if not isinstance(result, kind):
        raise InputError(f"This plot shows {kind.__name__}, not {type(result).__name__}.")


def shorten(name: object, limit: int) -> str:
    """Put a name on one short line. Both ends stay, since either may tell names apart."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


def label(name: object, limit: int = 24) -> str:
    """Write a user's name so that matplotlib does not take it for mathematics."""
    return shorten(name, limit).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], **options: Any) -> None:
    """Add a compact legend. Explicit labels may start with an underscore."""
    box = ax.legend(handles, labels, fontsize="small", framealpha=0.7, edgecolor="none", **options)
    box.set_in_layout("bbox_to_anchor" in options)


def remove_frame(ax: Axes) -> None:
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def colour_bar(ax: Axes, image: ScalarMappable, title: str) -> None:
    ax.figure.colorbar(image, ax=ax, label=title, shrink=0.7).ax.spines[:].set_visible(False)


def group_members(result: Result) -> dict[Any, NDArray[np.intp]]:
    """Return the positions of each group's samples, reference first."""
    groups = result.groups.cat
    return {name: np.flatnonzero(groups.codes == i) for i, name in enumerate(groups.categories)}
