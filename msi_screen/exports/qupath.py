"""A slide's tiles and regions as GeoJSON that QuPath 0.4 or later imports."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msi_core.drawing import Colour
from msi_core.errors import InputError
from msi_screen.exports.explanation import case_warnings, slide_status
from msi_screen.exports.slide_map import Polygon, SlideMap, read_slide_map
from msi_screen.exports.sources import slide_folder
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.runs.worklist import Worklist
from wsi_msi.pictures import scales

Json = dict[str, Any]
_Object = tuple[Json, Json]
"""A geometry and its properties."""
_Point = NDArray[np.int64]

_NAMESPACE = uuid.UUID("6f0c2f0e-52b5-4a39-9d0b-6f1f3c1a7d41")
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], float)
_ANNOTATED_TILES = 5


def why_no_geojson(slide: SlideView) -> str | None:
    """Why there is nothing to lay over this slide in QuPath, if that is so."""
    if slide.entry.is_tile_folder:
        return "it is a folder of tiles, which QuPath cannot open as a slide"
    return None if slide.result.size else slide.result.reason


def slide_geojson(
    worklist: Worklist, view: CaseView, slide: SlideView, *, cropped: bool = True
) -> Json:
    """A FeatureCollection, in full-resolution pixels.

    Args:
        cropped: Count from the corner of the scanned area, as QuPath does unless the image was
            imported with `--no-crop`.
    """
    result = slide.result
    if why_no_geojson(slide) or slide.stored is None or result.size is None:
        raise InputError(f"slide {slide.entry.slide_id} has no map: {why_no_geojson(slide)}")
    found = read_slide_map(slide_folder(worklist, slide), result.size)
    origin = np.array(result.origin if cropped else (0, 0))
    cautions = [banner.heading for banner in case_warnings(view)]
    about = {
        "case_id": view.case.case_id,
        "slide_id": slide.entry.slide_id,
        "status": slide_status(slide),
        "triage": str(view.triage),
        "model": view.model.name,
        "caution": "; ".join([*cautions, "For research use"]),
    }
    features = []
    objects = [*_annotations(found, slide, origin), *_tiles(found, origin)]
    for number, (geometry, properties) in enumerate(objects):
        if properties["objectType"] == "annotation":
            name = properties["classification"]["name"]
            shown = f"{name} ({', '.join(cautions).lower()})" if cautions else name
            properties |= {"name": shown, "isLocked": True, "metadata": about}
        features.append(
            {
                "type": "Feature",
                "id": str(uuid.uuid5(_NAMESPACE, f"{slide.stored.key} {number}")),
                "geometry": geometry,
                "properties": properties,
            }
        )
    return {"type": "FeatureCollection", "features": features, "metadata": about}


def _annotations(found: SlideMap, slide: SlideView, origin: _Point) -> Iterator[_Object]:
    """Only a few: QuPath is slow with thousands of annotations, though not with tiles."""

    def annotation(name: str, colour: Colour, measurements: Json) -> Json:
        return {
            "objectType": "annotation",
            "classification": {"name": name, "color": list(colour)},
            "measurements": {key: n for key, n in measurements.items() if n is not None},
        }

    if found.tissue:
        values = {"Slide score": slide.score, "Tissue mm^2": slide.result.tissue_mm2}
        yield (
            _region(found.tissue, origin),
            annotation("Tissue", scales.TISSUE_OUTLINE_COLOUR, values),
        )
    if found.marker:
        values = {"Marker mm^2": slide.result.marker_mm2}
        yield _region(found.marker, origin), annotation("Marker", scales.MARKER_COLOUR, values)
    colours = scales.evidence_scale(found.evidence).colours
    for name, tiles, colour in (
        ("Strongest evidence for MSI-high", found.supporting, colours[-1]),
        ("Strongest evidence against", found.opposing, colours[0]),
    ):
        for place, index in enumerate(tiles[:_ANNOTATED_TILES], 1):
            values = {"Place": place, "Relative evidence": float(found.evidence[index])}
            yield _squares(found, origin, [index])[0], annotation(name, colour.tolist(), values)


def _tiles(found: SlideMap, origin: _Point) -> Iterator[_Object]:
    if not len(found.evidence):
        return
    bag = found.tiles.bag
    columns = {
        "Attention": bag.attention(),
        "Evidence": bag.evidence(),
        "Relative attention": found.attention,
        "Relative evidence": found.evidence,
        "In bag": bag.weights > 0,
    }
    rows = np.column_stack(list(columns.values())).tolist()
    colours = scales.evidence_scale(found.evidence)(found.evidence).tolist()
    squares = _squares(found, origin, range(len(rows)))
    for square, colour, row in zip(squares, colours, rows, strict=True):
        values = dict(zip(columns, row, strict=True))
        yield square, {"objectType": "tile", "color": colour, "measurements": values}


def _squares(found: SlideMap, origin: _Point, tiles: Sequence[int]) -> list[Json]:
    corners = found.tiles.coords[list(tiles)] - origin
    rings = corners[:, None] + _SQUARE * found.tiles.size_level0
    return [{"type": "Polygon", "coordinates": [ring]} for ring in rings.tolist()]


def _region(polygons: list[Polygon], origin: _Point) -> Json:
    points = [[(ring - origin).round(2).tolist() for ring in rings] for rings in polygons]
    if len(points) == 1:
        return {"type": "Polygon", "coordinates": points[0]}
    return {"type": "MultiPolygon", "coordinates": points}
