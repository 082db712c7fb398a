"""Writes the model-labelled masks and the sheet that the shipped segmenter is trained on.

    python recipes/segmenter.py DATA WORK

The model card, models/segmenter/README.md, gives the commands that train on WORK/sheet.csv.
WORK/validation.csv has other cases in place of the held-out ones, to choose settings on.
DATA holds `overviews/` and `slides/`. The TCGA overviews are not used: they are the check on labs
that the model has never seen.
"""

import argparse
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openslide
from PIL import Image, ImageCms

from msi_core.tables import write_table
from wsi_msi.training.segmenter.images import UNLABELLED, Pixels
from wsi_msi.training.segmenter.labels import draft_mask

# Their drafted masks were plainly wrong on the contact sheets (smears, tinted mountant, ink, fat
# that fills the frame), or their stain is the colour of an ink.
LEFT_OUT = re.compile(
    r"CSF-.*|candidaalbicans|crystalviolet|glycogenstorage-PAS|helicobacterpylori(WS|Giemsa)"
    r"|brain-mucormycosis-GMS|neuroendocrine-cytology-giemsa|insidious-lymph-node-metastasis"
    r"|GBD1"
)
# All of their tissue is dense, and their glass is scratched or tinted enough to pass for fat.
DENSE = re.compile(r"PDAC-tru-cut-[12]|cores-at2-20x-icc.svs|brain-arteriovenous-malformation")
# Each slide, with the overview of the same case where there is one.
SLIDE_CASES = {
    "core-gt450-40x.tiff": "PDAC-tru-cut",
    "cores-at2-20x-icc.svs": "PDAC-tru-cut",
    "pale-cores-at2-20x-icc.svs": "hacettepe-com-case-12",
    "skin-aperio-20x.svs": "CMU-1",
}
PROFILE_SLIDE = "cores-at2-20x-icc.svs"
SLIDE_MPPS = (4, 6, 8, 16)
ALWAYS_TRAINED_ON = ("PDAC-tru-cut", "CMU-1")
ALWAYS_HELD_OUT = ("hacettepe-com-case-12",)  # The pale cores.
HELD_OUT_ONE_IN = 5
# Of a case's checksum by 40. None is a multiple of 5, so none is held out.
VALIDATION_REMAINDERS = (1, 2, 3, 4, 6)
# The viewer's buttons and inset on the Pathology Atlas screenshots.
VIEWER_PARTS = (np.s_[:75, :260], np.s_[:45, :], np.s_[:205, -225:])


@dataclass(frozen=True)
class Source:
    """One image as its scanner stored it, and its mask."""

    name: str
    case: str
    rgb: Pixels
    mask: Pixels


def case_of(name: str) -> str:
    """A key shared by all overviews of a case. It may join two cases; it must not part one."""
    if name.isdigit():
        # The pen slides carry no case. Rescans of one slide have numbers in the same run of eight.
        return f"pen-{int(name) // 8}"
    numbered = re.match(r"BS\d+|GBD|hacettepe-com-case-\d+", name)
    return numbered[0] if numbered else name.replace("-", "").lower()[:7]


def split_of(case: str) -> str:
    """About one case in five tests and one in eight validates, by a checksum of its key."""
    checksum = zlib.crc32(case.encode())
    if case in map(case_of, ALWAYS_TRAINED_ON):
        return "train"
    if case in ALWAYS_HELD_OUT or checksum % HELD_OUT_ONE_IN == 0:
        return "test"
    return "validation" if checksum % 40 in VALIDATION_REMAINDERS else "train"


def overviews(data: Path) -> Iterator[Source]:
    """The overviews with ink, without ink, and of other stains."""
    for folder in ("pen", "no-pen", "not-he"):
        for path in sorted((data / "overviews" / folder).glob("*.jpg")):
            if LEFT_OUT.fullmatch(path.stem):
                continue
            rgb = np.asarray(Image.open(path).convert("RGB"))
            dense = bool(DENSE.fullmatch(path.stem))
            mask = draft_mask(rgb, inked=folder == "pen", is_he=folder != "not-he", dense=dense)
            for part in VIEWER_PARTS if folder != "pen" else ():
                mask[part] = UNLABELLED
            yield Source(f"{folder}-{path.stem}", case_of(path.stem), rgb, mask)


def slides(data: Path) -> Iterator[Source]:
    """Each slide at several scales, all with the mask that was drafted at 8 µm/px."""
    for file, case in SLIDE_CASES.items():
        with openslide.OpenSlide(data / "slides" / file) as slide:
            side_um = max(slide.dimensions) * float(slide.properties[openslide.PROPERTY_NAME_MPP_X])
            images = {mpp: slide.get_thumbnail((round(side_um / mpp),) * 2) for mpp in SLIDE_MPPS}
        dense = bool(DENSE.fullmatch(file))
        drafted = Image.fromarray(
            draft_mask(np.asarray(images[8]), inked=False, dense=dense, zoom=1.4)
        )
        for mpp, image in images.items():
            mask = np.asarray(drafted.resize(image.size, Image.Resampling.NEAREST))
            yield Source(f"{Path(file).stem}-{mpp}", case_of(case), np.asarray(image), mask)


def scanner_correction(data: Path) -> ImageCms.ImageCmsTransform:
    """From the colours of an Aperio AT2 to sRGB."""
    with openslide.OpenSlide(data / "slides" / PROFILE_SLIDE) as slide:
        profile = slide.color_profile
    return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")


def write_sheet(data: Path, work: Path) -> None:
    """Write each image as stored and, for every other one, as an Aperio AT2 profile corrects it."""
    work.mkdir(parents=True, exist_ok=True)
    to_srgb = scanner_correction(data)
    rows = []
    for number, source in enumerate([*overviews(data), *slides(data)]):
        stored = Image.fromarray(source.rgb)
        versions = {f"{source.name}.tif": stored}
        if number % 2 or source.case in map(case_of, SLIDE_CASES.values()):
            versions[f"{source.name}.icc.tif"] = to_srgb.apply(stored)
        mask_file = f"{source.name}.mask.png"
        Image.fromarray(source.mask).save(work / mask_file)
        split = split_of(source.case)
        for file, image in versions.items():
            image.save(work / file)
            rows.append({"image": file, "mask": mask_file, "case_id": source.case, "split": split})
    training = [row for row in rows if row["split"] == "train"]
    for file, split in (("sheet.csv", "test"), ("validation.csv", "validation")):
        measured = [{**row, "split": "test"} for row in rows if row["split"] == split]
        write_table(work / file, list(rows[0]), training + measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    write_sheet(arguments.data, arguments.work)
