import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from wsi_msi.geometry import Frame, Level0Box, PixelBox, levels_for, pyramid
from wsi_msi.reading.grid import SegmentGrid

sides = st.integers(3_000, 250_000)
small_sides = st.integers(1, 40)
boxes = st.builds(PixelBox, st.integers(-20, 50), st.integers(-20, 50), small_sides, small_sides)
steps = st.sampled_from([(1, 2, 4, 8, 16, 32), (1, 4, 16, 32), (1, 4, 16, 64), (1, 16)])


def test_the_cheapest_level_with_enough_detail_is_chosen():
    levels = pyramid([(40_030, 20_015), (10_000, 5_000), (2_502, 1_251), (700, 100)])
    assert [level.downsample for level in levels] == pytest.approx([1, 4.003, 16])
    assert [levels_for(levels, wanted)[0].index for wanted in (0.5, 3.8, 4, 99)] == [0, 0, 1, 2]


@given(sides, sides, steps, st.sampled_from([math.floor, math.ceil]))
@example(8192, 8192, (1, 4, 16), math.floor)
def test_rounded_levels_keep_their_true_scale(width, height, factors, rounded):
    levels = pyramid([(rounded(width / factor), rounded(height / factor)) for factor in factors])
    assert [level.downsample for level in levels] == list(factors)


@given(sides, sides, steps, st.sampled_from([256, 512]))
@example(2_600, 2_600, (1, 2, 4, 8), 512)  # the third level is a third of the first
@example(4_096, 4_096, (1, 4, 16), 512)  # and here an eighth
def test_a_padded_level_has_its_true_scale_or_is_not_used(width, height, factors, tile):
    sizes = [tuple(math.ceil(side / f / tile) * tile for side in (width, height)) for f in factors]
    for level in pyramid(sizes):
        assert level.downsample == factors[level.index]


def test_padded_levels_are_used():
    levels = pyramid([(45_056, 35_840), (22_528, 17_920), (11_264, 9_216), (5_632, 4_608)])
    assert [level.downsample for level in levels] == [1, 2, 4, 8]


@given(st.integers(1, 300), st.integers(1, 300), st.integers(5, 99), st.floats(1, 40))
def test_blocks_cover_a_box_once_and_survive_the_round_trip(width, height, side, downsample):
    covered, frame = np.zeros((height, width)), Frame(downsample, 1.5 * downsample)
    for block in PixelBox(0, 0, width, height).blocks(side):
        covered[frame.from_level0(frame.to_level0(block)).slices] += 1
    assert (covered == 1).all()


def test_frames_and_parts_keep_x_and_y_apart():
    frame = Frame.of((10, 50, 3), slide_size=(100, 30))
    assert frame.to_level0(PixelBox(1, 2, 3, 4)) == Level0Box(2, 6, 6, 12)
    part = Level0Box(1000, 500, 100, 30).part(PixelBox(1, 2, 3, 4), 50, 10)
    assert part == Level0Box(1002, 506, 6, 12)


@given(boxes, small_sides, small_sides, st.integers(3, 16), st.integers(3, 16), st.integers(2, 9))
def test_a_grid_gives_any_box_of_its_image_on_white(box, width, height, across, down, gap):
    image = np.random.default_rng(0).integers(0, 255, (height, width, 3), np.uint8)
    corners = [(x, y) for y in range(0, height, down) for x in range(0, width, across)]
    segments = [image[y : y + down, x : x + across] for x, y in corners]
    for missing in segments[1::gap]:
        missing[:] = 255
    grid = SegmentGrid(
        (width, height), (across, down), lambda i: None if segments[i].min() == 255 else segments[i]
    )
    canvas = np.pad(image, ((20, 90), (20, 90), (0, 0)), constant_values=255)
    expected, seen = canvas[box.seen_from(-20, -20).slices], grid.read(box)
    np.testing.assert_array_equal(seen, None if expected.min() == 255 else expected)
