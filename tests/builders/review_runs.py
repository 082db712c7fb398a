"""Run folders with made-up results over real slide files, so that every value is known."""

import functools
import threading
from contextlib import contextmanager

import numpy as np
import tifffile

from msi_core.fingerprint import digest
from msi_core.operating_point import ScoreBand
from msi_core.pooling import Bag
from msi_screen.cases import Case, SlideEntry
from msi_screen.derived import write_tables
from msi_screen.review.server import ReviewServer
from msi_screen.runs.folder import RunFolder
from msi_screen.runs.records import Manifest, ModelCopy, Provenance, Stored
from msi_screen.runs.worklist import open_run
from msi_screen.settings import RunSettings
from ngs_msi.result import ReadResult
from tests.builders.runs import operating_point
from wsi_msi import stored
from wsi_msi.identity import fingerprint_slide
from wsi_msi.model import SlideModel
from wsi_msi.pictures.files import save_image, save_overview
from wsi_msi.result import SlideResult
from wsi_msi.slide import resize
from wsi_msi.stored import StoredTiles
from wsi_msi.synthetic.writer import write_slide

SIZE, SIDE, MPP = (3001, 1803), 256, 0.5
TISSUE = (512, 256, 2816, 1536)  # left, top, right, bottom
HOT = (2304, 1024)
"""The corner of the tile with the most evidence. It alone is green on the slide."""
PINK, GREEN = (225, 170, 205), (40, 170, 60)
CORNERS = [(x, y) for y in (0, SIZE[1] - SIDE) for x in (0, SIZE[0] - SIDE)]
OVERVIEW_SIZE = (375, 225)
LABEL, PATIENT = (0, 255, 255), "DOE^JOHN"
ODD_ID = "../<b>=1+1 é&#"

BANDS = (
    ScoreBand(low=0, high=0.5, cases=150, positives=1, rate=1 / 150, rate_ci=(0, 0.04)),
    ScoreBand(low=0.5, high=1, cases=50, positives=19, rate=0.38, rate_ci=(0.25, 0.53)),
)
MSI_H = ReadResult(call="MSI-H", reason="both agree", score=0.9, ci_low=0.8, ci_high=0.95)
LOGITS = {  # by case and slide; None is a slide that failed
    "top": {"top-1": 3.0, "top-2": 1.0},
    ODD_ID: {ODD_ID: 1.0},
    "007": {"007": -3.0},
    "gap": {"gap-1": -4.0, "gap-2": None},
    "broken": {"broken": None},
}
_PROVENANCE = Provenance(fingerprint=None, weights=(), settings={}, bundle_checksum="")


@functools.cache
def _pixels():
    pixels = np.full((SIZE[1], SIZE[0], 3), 245, np.uint8)
    pixels[TISSUE[1] : TISSUE[3], TISSUE[0] : TISSUE[2]] = PINK
    pixels[HOT[1] : HOT[1] + SIDE, HOT[0] : HOT[0] + SIDE] = GREEN
    return pixels


@functools.cache
def _overview():
    return resize(_pixels(), *OVERVIEW_SIZE)


def write_run(folder, *, validated=True, synthetic=False, scanner=None, reads=MSI_H, waiting=()):
    """Write the cases of LOGITS into `folder / "run"`. The slides in `waiting` get no result."""
    write_slide(folder / "0.svs", _pixels(), MPP, scanner, marked=synthetic)
    cases = []
    for case_id, logits in LOGITS.items():
        entries = []
        for slide_id in logits:
            path = folder / f"{digest(slide_id)[:8]}.svs"
            path.write_bytes((folder / "0.svs").read_bytes() + slide_id.encode())
            entries.append(SlideEntry(slide_id=slide_id, path=path))
        bam = folder / "tumor.bam" if case_id == "top" else None
        cases.append(
            Case(case_id=case_id, patient_id=f"P {case_id}", slides=entries, tumor_bam=bam)
        )
    point = operating_point(0.5).model_copy(update={"bands": BANDS}) if validated else None
    spec = SlideModel(operating_point=point)
    run = RunFolder(folder / "run")
    slide_keys = {slide.slide_id: digest(slide.slide_id) for case in cases for slide in case.slides}
    model = ModelCopy(
        name="made-up", folder=folder, checksum="0" * 64, synthetic=synthetic, spec=spec
    )
    run.write_manifest(
        Manifest(
            model=model,
            settings=RunSettings(),
            cases=cases,
            slide_keys=slide_keys,
            read_keys={"top": digest("reads")},
        )
    )
    for slide_id, logit in (pair for logits in LOGITS.values() for pair in logits.items()):
        if slide_id not in waiting:
            store_slide(run.path, slide_id, logit, synthetic=synthetic)
    save_image(run.scratch / "reads" / "lengths.png", np.zeros((20, 40, 3), np.uint8))
    called = Stored[ReadResult](id="top", key=digest("reads"), fingerprint="reads", result=reads)
    run.reads.store(called, _PROVENANCE, run.scratch / "reads")
    write_tables(open_run(run.path))
    return run.path


def slide_path(run, slide_id):
    return run.parent / f"{digest(slide_id)[:8]}.svs"


def store_slide(run, slide_id, logit, **fields):
    """Store a result as a run would, with tile logits whose mean is about `logit`."""
    if logit is None:
        _store(run, slide_id, SlideResult(status="failed", reason="the file is empty"))
        return
    xs, ys = range(TISSUE[0], TISSUE[2], SIDE), range(TISSUE[1], TISSUE[3], SIDE)
    coords = np.array([(x, y) for y in ys for x in xs])
    logits = np.full((len(coords), 2), logit) + np.array([-0.2, 0.2])
    logits[(coords == HOT).all(axis=1)] += 9
    logits[0] -= 9
    _store_scored(run, slide_id, _overview(), coords, logits, **fields)


def mark_corners(run, slide_id):
    """Make it a slide of glass with a green square in each corner, and a hot tile on each."""
    pixels = np.full((SIZE[1], SIZE[0], 3), 245, np.uint8)
    for x, y in CORNERS:
        pixels[y : y + SIDE, x : x + SIDE] = GREEN
    write_slide(slide_path(run, slide_id), pixels, MPP, marked=False)
    overview = resize(pixels, *OVERVIEW_SIZE)
    _store_scored(run, slide_id, overview, np.array(CORNERS), np.full((4, 2), 3.0))


def name_the_patient(run, slide_id):
    """Give the slide's file a label and a macro image in LABEL, and PATIENT as a property."""
    with tifffile.TiffWriter(slide_path(run, slide_id)) as file:
        options = {"compression": "jpeg", "metadata": None}
        properties = f"Aperio Image Library\n|MPP = {MPP}|Patient = {PATIENT}"
        file.write(_pixels(), tile=(256, 256), description=properties, **options)
        file.write(_overview(), description=properties, **options)
        for kind, name in ((1, "label"), (9, "macro")):
            image = np.full_like(_overview(), LABEL)
            file.write(image, description=f"Aperio\n{name} 375x225", subfiletype=kind, **options)
    store_slide(run, slide_id, 1.0)


def _store_scored(run, slide_id, overview, coords, logits, **fields):
    draft = RunFolder(run).scratch / "draft"
    draft.mkdir(parents=True)
    bag = Bag(np.zeros_like(logits), logits, np.ones(len(coords)))
    StoredTiles(coords, SIDE, SIDE, bag, np.empty((0, 2), int)).write(draft / stored.TILES)
    save_overview(draft, overview, (overview[..., 1] < 210).astype(np.uint8))
    facts = {"size": SIZE, "mpp": MPP, "tissue_mm2": 0.74, "tiles": len(coords), **fields}
    _store(run, slide_id, SlideResult(status="scored", bag=bag.summary(), **facts), draft)


def _store(run, slide_id, result, draft=None):
    record = Stored[SlideResult](
        id=slide_id,
        key=digest(slide_id),
        fingerprint=fingerprint_slide(slide_path(run, slide_id)),
        result=result,
    )
    RunFolder(run).slides.store(record, _PROVENANCE, draft)


@contextmanager
def serving(run):
    """The URL of a real server on a loopback port."""
    server = ReviewServer(run)
    thread = threading.Thread(target=server.serve)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()
