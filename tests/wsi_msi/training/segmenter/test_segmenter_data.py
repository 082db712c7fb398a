"""Sheets, drafted masks, augmentation and figures."""

import numpy as np
import pytest
from PIL import Image

from msi_core.errors import InputError
from tests.builders.overviews import overview, with_stroke, write_segmenter_sheet
from wsi_msi.segmenter.segment import Region
from wsi_msi.training.segmenter import artefacts, ink
from wsi_msi.training.segmenter.augment import CropMaker
from wsi_msi.training.segmenter.evaluate import evaluate
from wsi_msi.training.segmenter.images import UNLABELLED, Example, Scene, to_density, to_rgb
from wsi_msi.training.segmenter.labels import draft_mask
from wsi_msi.training.segmenter.mistakes import find_mistakes
from wsi_msi.training.segmenter.sheet import read_dataset

GLASS = np.full(3, 243, np.float32)


def inked_example(colour=(20, 50, 180)):
    clean, mask = overview((400, 640))
    rgb, stroke = with_stroke(clean, colour)
    mask[stroke] = Region.MARKER
    return Example(rgb, mask)


def test_density_converts_back_exactly():
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    assert np.array_equal(to_rgb(to_density(levels, GLASS), GLASS), levels)


@pytest.mark.parametrize("colour", [(15, 15, 20), (20, 50, 180), (10, 120, 70)])
def test_drafted_masks_are_right_where_they_commit(colour):
    example = inked_example(colour)
    mask = draft_mask(example.rgb, inked=True)
    labelled = mask != UNLABELLED
    assert labelled.mean() > 0.97
    assert (mask == example.mask)[labelled].mean() > 0.985
    assert (mask[example.mask == Region.MARKER] == Region.MARKER).mean() > 0.95


@pytest.mark.parametrize("colour", ink.INKS)
@pytest.mark.parametrize("lifted", [False, True])
def test_added_ink_is_labelled_where_it_shows(colour, lifted):
    rng = np.random.default_rng(1)
    scene = Scene(np.zeros((160, 160, 3), np.float32), np.zeros((160, 160), np.uint8))
    if lifted:
        ink.stamp_ink(
            scene, ink.lift_ink(inked_example(), rng)[0], ink.ink_colour(colour, rng), rng
        )
    else:
        ink.lay_ink(scene, ink.draw_stroke((160, 160), 20, rng), ink.ink_colour(colour, rng), rng)
    darkness, marker = scene.density.max(axis=2), scene.mask == Region.MARKER
    assert darkness[marker].min() > 0.04
    assert marker[darkness > 0.6 * darkness.max()].all()


def test_crops_depend_on_the_generator_alone_and_hold_every_region():
    crops = CropMaker([inked_example(), Example(*overview((5, 7)))], np.random.default_rng(0))
    first = [crops.crop(64, np.random.default_rng(seed)) for seed in range(150)]
    again = crops.crop(64, np.random.default_rng(3))
    assert np.array_equal(again.rgb, first[3].rgb)
    assert set(np.unique([crop.mask for crop in first])) == {*Region, UNLABELLED}


@pytest.mark.parametrize(
    "dye", [artefacts.add_dense_cells, artefacts.add_blood, artefacts.add_dab, artefacts.make_vivid]
)
def test_stains_that_resemble_ink_keep_to_the_tissue_and_its_label(dye):
    rgb, mask = overview((128, 128))
    before = to_density(rgb, GLASS)
    scene = Scene(before.copy(), mask.copy())
    for seed in range(8):
        dye(scene, np.random.default_rng(seed))
    assert np.array_equal(scene.mask, mask)
    assert np.array_equal(scene.density[mask == 0], before[mask == 0])
    assert np.abs(scene.density - before)[mask == 1].mean() > 0.1


def test_a_smear_shows_faintly_and_stays_background():
    peaks = []
    for seed in range(20):
        scene = Scene(np.zeros((96, 96, 3), np.float32), np.zeros((96, 96), np.uint8))
        artefacts.add_smear(scene, np.random.default_rng(seed))
        assert not scene.mask.any() and scene.density.min() >= 0
        peaks.append(scene.density.max())
    assert 0.03 < np.median(peaks) < 0.4


def test_mistakes_are_found_but_not_in_the_doubtful_rim_of_ink():
    mask = np.full((200, 200), Region.TISSUE, np.uint8)
    mask[:10] = Region.MARKER
    predicted = mask.copy()
    predicted[:20], predicted[100:130, 50:80] = Region.MARKER, Region.MARKER
    rgb = np.zeros((200, 200, 3), np.uint8)
    examples = [Example(rgb, predicted), Example(rgb, mask)]
    places = find_mistakes(lambda _: predicted, examples, np.random.default_rng(0))
    assert places
    assert all(at == 1 and 100 <= row < 130 and 50 <= column < 80 for at, row, column in places)


def test_figures_match_a_count_by_hand():
    mask = np.zeros((10, 10), np.uint8)
    mask[:4], mask[8], mask[9] = Region.TISSUE, UNLABELLED, Region.MARKER
    rgb = np.full((10, 10, 3), (20, 50, 180), np.uint8)
    predicted = np.zeros_like(mask)
    predicted[1:5], predicted[8] = Region.TISSUE, Region.TISSUE
    predicted[0, :2], predicted[9, :7] = Region.MARKER, Region.MARKER
    shares = evaluate(lambda _: predicted, [Example(rgb, mask)]).shares
    assert shares["tissue Dice"] == 0.75
    assert shares["clean tissue called marker"] == 0.05
    assert shares["marker recall, real, blue"] == 0.7
    assert "marker recall, real, red" not in shares


def test_cases_stay_whole_whatever_the_order_of_rows(tmp_path):
    sheet = write_segmenter_sheet(tmp_path, cases="aabbccddee")
    data = read_dataset(sheet, 0.2, 0)
    assert (len(data.train), len(data.test)) == (8, 2)
    header, *rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join([header, *reversed(rows)]))
    assert read_dataset(sheet, 0.2, 0).checksum == data.checksum


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0.png,0.mask.png,a,train\n1.png,1.mask.png,a,test", "rows 2 and 3 put one case in both"),
        ("0.png,0.mask.png,a,train\n0.png,0.mask.png,b,test", "one image in both"),
        ("0.png,0.mask.png,a,valid", "row 2: split 'valid'"),
        ("0.png,,a,train", "row 2: it needs both"),
        ("gone.png,0.mask.png,a,train", "row 2: No such file"),
        ("sheet.csv,0.mask.png,a,train", "row 2: .*cannot identify image"),
        ("0.png,1.png,a,train", "must have one channel"),
        ("0.png,small.png,a,train", "not of the size"),
        ("0.png,binary.png,a,train", "write tissue as 1"),
        ("0.png,0.mask.png,a,test", "no training image with tissue"),
    ],
)
def test_a_bad_sheet_is_refused_by_row(tmp_path, rows, message):
    sheet = write_segmenter_sheet(tmp_path, cases="ab")
    Image.new("L", (5, 5), 1).save(tmp_path / "small.png")
    Image.fromarray(overview((96, 96))[1] * 255).save(tmp_path / "binary.png")
    sheet.write_text(f"image,mask,case_id,split\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_dataset(sheet, 0.2, 0)


@pytest.mark.parametrize("blank", ["", "NA"])
def test_a_blank_split_column_leaves_the_split_to_the_settings(tmp_path, blank):
    sheet = write_segmenter_sheet(tmp_path, cases="abcde")
    header, *rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join([f"{header},split", *(f"{row},{blank}" for row in rows)]))
    assert len(read_dataset(sheet, 0.4, 0).test) == 2


def test_missing_or_spoilt_ids_do_not_merge_cases(tmp_path):
    assert len(read_dataset(write_segmenter_sheet(tmp_path, cases=["NA"] * 5), 0.4, 0).test) == 2
    with pytest.raises(InputError, match=r"row 2.*as text"):
        read_dataset(write_segmenter_sheet(tmp_path, cases=["1.2E+11", "b"]), 0.4, 0)
