"""A white page with text on it. Pillow draws it, since matplotlib takes a second to start."""

import functools
import importlib.util
import textwrap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

INK: Colour = (35, 40, 50)
ALERT: Colour = (170, 45, 20)
RULE: Colour = (200, 204, 210)
_TEXT_PX = 15


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no µ or ×. Finding matplotlib's does not import it.
    package = importlib.util.find_spec("matplotlib")
    fonts = Path(str(package and package.origin)).parent / "mpl-data" / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(fonts / name, size, layout_engine=ImageFont.Layout.BASIC)


def text_width(text: str, size: int = _TEXT_PX) -> int:
    """The pixels that `Canvas.text` takes for plain `text`."""
    return round(_font(size, False).getlength(text))


class Canvas:
    """Positions are pixels from the top left."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width, height), "white")
        self._draw = ImageDraw.Draw(self._image)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        size: int = _TEXT_PX,
        bold: bool = False,
        colour: Colour = INK,
        anchor: str = "la",
    ) -> None:
        """One line, cut short if it would run far off the page. `anchor` is Pillow's."""
        line = textwrap.shorten(text, int((self._image.width - x) / size * 1.9) + 12)
        self._draw.text((x, y), line, fill=colour, font=_font(size, bold), anchor=anchor)

    def paste(self, x: int, y: int, rgb: NDArray[np.uint8], *, frame: bool = True) -> None:
        self._image.paste(Image.fromarray(np.ascontiguousarray(rgb)), (x, y))
        if frame:
            self._draw.rectangle((x - 1, y - 1, x + rgb.shape[1], y + rgb.shape[0]), outline=RULE)

    def bar(self, x: int, y: int, width: int, height: int, colour: Colour = INK) -> None:
        self._draw.rectangle((x, y, x + width - 1, y + height - 1), fill=colour)

    def pixels(self) -> NDArray[np.uint8]:
        return np.asarray(self._image)
