"""`tiles.jpg`: the tiles at both ends of attention and of evidence."""

import numpy as np

from msi_core.drawing import ALERT, Canvas
from wsi_msi.geometry import Rgb
from wsi_msi.slide import Slide
from wsi_msi.stored import StoredTiles
from wsi_msi.tiling import tile_box

_COLUMNS, _TILE_PX, _GAP = 6, 200, 10
_TOP, _ROW = 44, 262


def draw_tile_sheet(slide: Slide, tiles: StoredTiles, alert: str) -> Rgb:
    """Four rows of tiles in the slide's corrected colours, each with its value."""
    attention, evidence = tiles.relative_values()
    rising = np.argsort(evidence, kind="stable")
    supporting, opposing = rising[evidence[rising] > 0][::-1], rising[evidence[rising] < 0]
    by_attention = np.argsort(attention, kind="stable")
    rows = (
        ("Strongest evidence for MSI-high", supporting, evidence, "{:+.2f}"),
        ("Strongest evidence against", opposing, evidence, "{:+.2f}"),
        ("Most attention", by_attention[::-1], attention, "{:.2f}×"),
        ("Least attention", by_attention, attention, "{:.2f}×"),
    )
    canvas = Canvas(_COLUMNS * (_TILE_PX + _GAP) + _GAP, _TOP + len(rows) * _ROW)
    canvas.text(_GAP, 12, alert, colour=ALERT, bold=True)
    width_um = tiles.size_level0 * slide.mpp
    for row, (title, order, values, form) in enumerate(rows):
        y = _TOP + row * _ROW
        note = f"tiles of {width_um:.0f} µm" if len(order) else "no such tile"
        canvas.text(_GAP, y, f"{title} ({note})", size=17, bold=True)
        for column, index in enumerate(order[:_COLUMNS]):
            x = _GAP + column * (_TILE_PX + _GAP)
            box = tile_box(tiles.coords[index], tiles.size_level0)
            canvas.paste(x, y + 28, slide.read(box, _TILE_PX, _TILE_PX))
            place = f"  at {box.x}, {box.y}"
            canvas.text(x, y + 32 + _TILE_PX, form.format(values[index]) + place, size=13)
    return canvas.pixels()
