"""The grid and the sample, on a slide in memory whose tiles each show where they lie."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsi_msi.reading.source import Header, UnreadableRegionError
from wsi_msi.result import Drop
from wsi_msi.sampling import TileWork, draw_sample
from wsi_msi.segmenter.segment import Region
from wsi_msi.settings import Preprocessing, SlideHints
from wsi_msi.slide import Overview, Slide
from wsi_msi.tiling import plan_grid

TILE_PX = 32
RULES = Preprocessing(tile_px=TILE_PX, input_px=TILE_PX, mpp=4)
SHARP = np.random.default_rng(0).integers(0, 256, (TILE_PX, TILE_PX, 3), np.uint8)
seeds = st.integers(0, 2**16)


class Numbered:
    """A tile's first pixel is its column and row. Column 1 is glass, and column 2 damaged."""

    def __init__(self, size, mpp):
        self.header = Header("test", (size,), (mpp, mpp), None)

    def read(self, level, box):
        column, row = box.x // TILE_PX, box.y // TILE_PX
        if column == 2:
            raise UnreadableRegionError("damaged")
        tile = SHARP.copy()
        tile[0, 0, :2] = column, row
        return None if column == 1 else tile


def planned(mask, size, mpp=4.0, damaged=None):
    slide = Slide(Numbered(size, mpp), SlideHints())
    damaged = np.zeros(mask.shape, bool) if damaged is None else damaged
    overview = Overview(np.full((*mask.shape, 3), 245, np.uint8), damaged)
    return slide, plan_grid(slide, overview, mask, RULES)


def all_tissue(columns, rows):
    mask = np.full((rows * 16, columns * 16), Region.TISSUE, np.uint8)
    return planned(mask, (columns * TILE_PX, rows * TILE_PX))


def sampled(slide, plan, size, **work):
    return draw_sample(slide, plan, RULES, size, TileWork(lambda tiles: tiles[:, 0, 0, :2], **work))


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([0.25, 0.5, 4.0]), seeds)
def test_the_plan_is_exactly_the_tiles_with_tissue_and_no_marker(columns, rows, mpp, seed):
    regions = np.random.default_rng(seed).integers(0, 3, (rows, columns), np.uint8)
    size = round(128 / mpp)
    mask = regions.repeat(16, 0).repeat(16, 1)
    middles = np.tile(np.pad(np.ones((8, 8), bool), 4), (rows, columns))
    mask[(mask == Region.MARKER) & ~middles] = Region.TISSUE
    _, plan = planned(mask, (columns * size, rows * size), mpp)
    assert plan.size_level0 == size
    assert plan.coords.tolist() == (np.argwhere(regions == Region.TISSUE)[:, ::-1] * size).tolist()
    assert plan.dropped[Drop.MARKER] == (regions == Region.MARKER).sum()
    assert len(plan.coords) + plan.dropped.total() == columns * rows
    assert sorted(plan.draw_order) == list(range(len(plan.coords)))


@given(st.integers(2_000, 9_000), st.integers(2_000, 9_000), st.floats(0.2, 0.6), seeds)
def test_at_any_size_and_scale_tiles_lie_on_the_masks_tissue(width, height, mpp, seed):
    mask = np.zeros((round(height * mpp / 8), round(width * mpp / 8)), np.uint8)
    top, left = np.random.default_rng(seed).integers(0, np.subtract(mask.shape, 40))
    mask[top : top + 40, left : left + 40] = Region.TISSUE
    _, plan = planned(mask, (width, height), mpp)
    assert abs(plan.size_level0 * mpp - 128) <= mpp / 2
    centres = (plan.coords + plan.size_level0 / 2) * mpp / 8
    # A tile is 16 mask pixels, of which three tenths must be tissue.
    assert np.abs(centres - (left + 20, top + 20)).max() < 20 + 0.2 * 16 + 1.5
    assert len(plan.coords) >= 4


@pytest.mark.parametrize(("gap_px", "kept"), [(3, []), (4, [[32, 0]])])
def test_a_tile_in_the_halo_of_a_stroke_is_dropped(gap_px, kept):
    mask = np.full((16, 32), Region.TISSUE, np.uint8)
    mask[:, : 16 - gap_px] = Region.MARKER
    assert planned(mask, (64, 32))[1].coords.tolist() == kept


def test_what_cannot_be_decoded_is_planned_and_not_taken_for_glass():
    damaged = np.zeros((32, 48), bool)
    damaged[16:, 32:] = True
    _, plan = planned(np.zeros((32, 48), np.uint8), (96, 64), damaged=damaged)
    assert plan.coords.tolist() == [[64, 32]]


@given(
    st.integers(1, 8), st.integers(1, 4), st.integers(1, 30), st.integers(1, 5), st.integers(1, 3)
)
def test_a_sample_is_the_first_usable_tiles_of_the_draw(columns, rows, size, batch_size, threads):
    slide, plan = all_tissue(columns, rows)
    sample = sampled(slide, plan, size, batch_size=batch_size, threads=threads)
    places = plan.coords // TILE_PX
    usable = [index for index in plan.draw_order if places[index, 0] not in (1, 2)]
    assert sorted(sample.results) == sorted(usable[:size])
    assert len(sample.traits) == len(sample.results)
    assert {*sample.results, *sample.dropped} == set(plan.draw_order[: sample.examined])
    for index, seen in sample.results.items():
        assert seen.tolist() == places[index].tolist()
    for index, why in sample.dropped.items():
        assert why == {1: Drop.GLASS, 2: Drop.UNREADABLE}[places[index, 0]]


def test_the_draw_is_spread_over_the_slide_and_is_the_same_in_every_process():
    _, plan = all_tissue(40, 30)
    halves = plan.coords[plan.draw_order[:400]] // (20 * TILE_PX, 15 * TILE_PX)
    assert np.bincount(halves @ (1, 2)).min() > 80  # of about 100 in each quarter
    # Stored results are reused across versions, so the draw may not drift either.
    assert plan.draw_order[:4].tolist() == [1069, 87, 67, 1117]


def test_a_copy_with_a_slightly_different_mask_draws_nearly_the_same_bag():
    mask = np.full((160, 320), Region.TISSUE, np.uint8)
    plans = [planned(mask, (640, 320))[1]]
    mask[:16, :16] = 0
    plans.append(planned(mask, (640, 320))[1])
    first, second = ({*map(tuple, plan.coords[plan.draw_order[:50]])} for plan in plans)
    assert len(first & second) >= 49
