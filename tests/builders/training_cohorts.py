"""Labelled cohorts of tiny tile folders, and a recipe that learns them in a second."""

import csv

import numpy as np
from PIL import Image

from msi_core.labels import Label
from msi_screen.cases import Case
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.selection import Specimen
from msi_screen.slide_training.studies.search import with_changes
from wsi_msi.result import SlideResult
from wsi_msi.synthetic.tissue import tissue_tiles
from wsi_msi.training.slide.tile_cache import CachedSlide, SlideSource

TILE_PX, MPP = 64, 2.0

_TINY = SlideRecipe.model_validate(
    {
        "preprocessing": {"tile_px": TILE_PX, "input_px": TILE_PX, "mpp": MPP},
        "architecture": {
            "encoder": "test_resnet",
            "members": 2,
            "pooled_layers": ["act1", "layer1.0"],
            "frozen": "all",
            "attention_width": 8,
        },
        "weights": "random",
        "loop": {
            "epochs": 8,
            "batch": 4,
            "learning_rate": 0.02,
            "patience": None,
            "device": "cpu",
            "precision": "float32",
        },
    }
)


def tiny_recipe(changes=None):
    """`changes` maps dotted settings to values."""
    return with_changes(_TINY, changes or {})


def write_tiles(folder, seed, *, planted=0, tiles=8):
    folder.mkdir(parents=True)
    kinds = {False: tiles - planted, True: planted}
    pixels = [tissue_tiles(n, TILE_PX, MPP, seed, planted=kind) for kind, n in kinds.items()]
    for number, tile in enumerate(np.concatenate(pixels)):
        Image.fromarray(tile).save(folder / f"{number}.png", compress_level=0)
    return folder


def write_cohort(folder, positives, negatives, *, first_seed=0):
    """Rows for a sheet in `folder`. Three of a positive's eight tiles show the planted pattern."""
    rows = []
    for seed in range(first_seed, first_seed + positives + negatives):
        positive = seed < first_seed + positives
        tiles = write_tiles(folder / f"tiles{seed}", seed, planted=3 * positive)
        label = "MSI-H" if positive else "MSS"
        rows.append({"case_id": f"person{seed}", "tiles": tiles, "label": label})
    return rows


def write_sheet(path, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
    return path


def specimen(number, positive, patient=None, **carried):
    """A case with no file behind it."""
    patient = patient or f"p{number}"
    label = Label.MSI_H if positive else Label.MSS
    case = Case(case_id=f"c{number}", patient_id=patient, label=label, carried=carried)
    return Specimen(case, (SlideSource(None, f"slide{number}", None),), patient)


def cached_slide(file, pixels, *, weight=1.0, **result):
    """A slide of the tile cache that holds these tiles."""
    file.write_bytes(pixels.tobytes())
    found = SlideResult(status="scored", tiles=len(pixels), **result)
    return CachedSlide(
        file=file, result=found, weight=weight, side_px=pixels.shape[1], key=file.name
    )
