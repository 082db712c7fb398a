import pytest

from msi_core.bundle import open_bundle
from tests.builders.training_cohorts import tiny_recipe, write_tiles
from wsi_msi.settings import SlideHints
from wsi_msi.training.slide.tile_cache import SlideSource, TileCache


def cached(tiles, cache):
    recipe = tiny_recipe()
    segmenter = open_bundle(recipe.segmenter, "segmenter")
    source = SlideSource(tiles, "fingerprint", SlideHints())
    return TileCache(cache, recipe.preprocessing, recipe.bag, segmenter).get(source)


def test_a_slide_that_cannot_be_read_fails_alone_and_is_tried_again(tmp_path):
    tiles = write_tiles(tmp_path / "slide", 0)
    (tiles / "gone.png").symlink_to(tmp_path / "absent.png")
    result = cached(tiles, tmp_path).result
    assert result.status == "failed"
    assert "gone.png" in result.reason
    (tiles / "gone.png").unlink()
    assert cached(tiles, tmp_path).result.status == "scored"


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_slide(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        cached(write_tiles(tmp_path / "slide", 0), tmp_path / "file")
