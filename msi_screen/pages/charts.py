"""Draws matplotlib figures in the house style, and embeds them in a page."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Mapping

import matplotlib.style
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from msi_core.palette import COLOURS, GREY, INK
from msi_screen.pages.content import Picture

__all__ = ["COLOURS", "GREY", "chart", "log_scale", "short_label"]

_STYLE = {
    "text.parse_math": False,  # A scanner called "$5$" is text, not a formula.
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.6,
    "svg.fonttype": "none",  # The browser sets the text, in any script.
    "svg.hashsalt": "msi-screen",  # The same figure gives the same bytes.
}
_STYLE_IS_GLOBAL = threading.Lock()


def chart(
    draw: Callable[[Figure], object],
    caption: str,
    *,
    size_in: tuple[float, float] = (9.0, 3.6),
    margins: Mapping[str, float] | None = None,
) -> Picture:
    """Call `draw` on an empty figure, and return the result as a picture.

    A width of 9 inches fills the page. Pass `rasterized=True` to a scatter of many points.
    `margins` are for `Figure.subplots_adjust`. Without them the layout is fitted to the labels,
    which takes longer than the drawing.
    """
    with _STYLE_IS_GLOBAL, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size_in, layout=None if margins else "constrained")
        if margins:
            figure.subplots_adjust(**margins)
        draw(figure)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return Picture.of(svg.getvalue(), "image/svg+xml", caption)


def log_scale(axis: Axis) -> None:
    """Make an axis logarithmic. Matplotlib's own labels for one are formulas, which are off."""
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def short_label(text: str, width: int = 24, lines: int = 1) -> str:
    """Users' text, cut to fit beside a chart, without the control characters that SVG forbids."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    wrapped = textwrap.wrap(printable, width) if lines > 1 and printable.strip() else [printable]
    if len(wrapped) > lines or len(wrapped[-1]) > width:
        wrapped = [*wrapped[: lines - 1], wrapped[lines - 1][: width - 1] + "…"]
    return "\n".join(wrapped)
