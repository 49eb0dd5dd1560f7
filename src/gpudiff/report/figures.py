"""Draw plots as pictures to embed in a page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from gpudiff.errors import InputError

# The browser draws the text, so names in any script are legible and the picture is small.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gpudiff", "font.size": 9}
_DOTS_PER_INCH = 300
MEDIUM, SQUARE = (5.2, 3.8), (5.2, 4.7)


def draw(plot: Callable[..., object], size: tuple[float, float], *arguments: Any) -> str | None:
    """Return a plot as the data URL of an SVG, or None if the result has no such plot.

    It takes no account of pyplot, or of any style that the user has set.
    """
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        try:
            plot(*arguments, ax=figure.add_subplot())
        except InputError:
            return None
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=_DOTS_PER_INCH, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
