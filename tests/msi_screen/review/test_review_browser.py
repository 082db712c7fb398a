"""The page in real Chromium. These need `chromium` on PATH, and `npm ci` for axe-core."""

import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from msi_screen.review.live_run import LiveRun
from msi_screen.runs.folder import RunFolder
from tests.builders.review_runs import (
    CORNERS,
    HOT,
    ODD_ID,
    SIDE,
    mark_corners,
    serving,
    slide_path,
    store_slide,
    write_run,
)
from tests.builders.runs import read_rows

pytestmark = pytest.mark.external
expect.set_options(timeout=30_000)

AXE = Path(__file__).parents[3] / "node_modules" / "axe-core" / "axe.min.js"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A laptop's window. A script error, or a request to anywhere else, fails the test."""
    faults = []
    size = {"width": 1366, "height": 768}
    with browser.new_context(viewport=size, reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda note: "Content Security" in note.text and faults.append(note.text)
        )
        ours = re.compile(r"(blob:)?http://127\.0\.0\.1:|data:")
        page.on("request", lambda request: ours.match(request.url) or faults.append(request.url))
        yield page
    assert not faults


def test_a_whole_review_by_keyboard(page, tmp_path):
    run = write_run(tmp_path)
    title, press = page.locator("#case-title"), page.keyboard.press
    with serving(run) as url:
        page.goto(url)
        expect(page.locator("#rows tr")).to_have_count(5)
        press("/")
        page.keyboard.type("gap")
        expect(page.locator("#rows tr")).to_have_count(1)
        expect(page.locator("#rows")).to_contain_text("gap-2: the file is empty")
        page.get_by_label("Search").fill("")
        page.locator("#groups .is-flagged").press("Enter")
        expect(page.locator("#rows tr")).to_have_count(2)
        press("j")
        expect(title).to_have_text("top")
        expect(page.locator("#findings")).to_contain_text("About 38 in 100")
        press("]")
        expect(page.locator("#rail [aria-current=true]")).to_contain_text("top-2")
        press("]")
        expect(page.locator("#pictures img")).to_have_js_property("naturalWidth", 40)
        press("s")
        page.keyboard.type("Reviewer A")
        press("Enter")
        expect(title).to_have_text(ODD_ID)
        press("d")
        page.keyboard.type("<img src=x> sad")  # its letters must not work as keys
        press("Enter")
        expect(page.locator("#rows")).to_contain_text("Declined")
        page.get_by_role("link", name=ODD_ID).first.click()
        expect(page.locator(".made p")).to_have_text("<img src=x> sad")
        page.get_by_text("Export").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="FHIR bundle").click()
        assert '"final"' in download.value.path().read_text()
    rows = read_rows(run / "cases.csv", "case_id")
    assert [(row["decision"], row["reviewer"]) for row in rows.values()][:3] == [
        ("send", "Reviewer A"),
        ("decline", "Reviewer A"),
        ("", ""),
    ]


def green_and_hot_boxes(page):
    """On screen: the edges of the slide's green square, and of the overlay's hottest tile."""

    def box(where):
        rows, columns = np.nonzero(where)
        return [columns.min(), rows.min(), columns.max(), rows.max()] if where.any() else [0] * 4

    def shot(hidden):
        style = f"#legend, #scale, #navigator, {hidden} {{ visibility: hidden }}"
        style += "#viewer { filter: none !important }"
        png = page.locator("#glass").screenshot(style=style)
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)

    slide, overlay = shot("#overlay"), shot("#viewer")
    hot = (overlay[..., 0] - overlay[..., 2] > 100) & (overlay[..., 1] < 120)
    return np.array(box(slide[..., 0] < 132)), np.array(box(hot))


@pytest.mark.parametrize("corner", [HOT, CORNERS[-1]])
def test_the_overlay_lies_on_its_tile_at_every_zoom_and_window_size(page, tmp_path, corner):
    run = write_run(tmp_path)
    if corner != HOT:
        mark_corners(run, "007")
    x, y = corner[0] + 111, corner[1] + 139
    with serving(run) as url:
        for scale, width in ((0.2, 1366), (0.37, 1366), (1.0, 1501), (1.5, 1501)):
            page.goto(f"{url}#/?case=007&opacity=100&x={x}&y={y}&scale={scale}")
            expect(page.locator("#scale")).to_contain_text(f"{20 * scale:.2g}")
            page.set_viewport_size({"width": width, "height": 768})
            for _ in range(20):  # until the sharpest tiles have come
                green, hot = green_and_hot_boxes(page)
                if green.any() and np.abs(green - hot).max() <= 1:
                    break
            assert np.abs(green - hot).max() <= 1
            assert abs(hot[2] + 1 - hot[0] - SIDE * scale) <= 1


def test_keys_fly_to_tiles_and_toggle_layers_and_the_url_restores_the_view(page, tmp_path):
    with serving(write_run(tmp_path)) as url:
        page.goto(f"{url}#/?case=007")
        expect(page.locator("#scale")).to_contain_text("µm")
        page.keyboard.press("n")
        expect(page).to_have_url(re.compile(rf"x={HOT[0] + 128}\.0&y={HOT[1] + 128}\.0"))
        for key in "at3":
            page.keyboard.press(key)
        expect(page).to_have_url(re.compile(r"scale=1\.0000"))
        page.reload()
        expect(page.locator("#scale")).to_have_text("50 µm · 20×")
        assert page.locator("#scale div").bounding_box()["width"] == pytest.approx(100, abs=0.1)
        expect(page.locator("#layers [aria-pressed=true]")).to_have_count(2)
        expect(page.locator("#legend")).to_contain_text("even share")
        page.locator("#viewer").hover()
        expect(page.locator("#tooltip")).to_contain_text("+6.00 for MSI-high")
        page.locator("#gallery section").last.get_by_role("button").first.click()
        expect(page).to_have_url(re.compile(r"x=640\.0&y=384\.0"))


def test_the_page_says_when_a_result_changes_or_a_slide_has_moved(page, tmp_path):
    run = write_run(tmp_path, waiting=["007"])
    with serving(run) as url:
        with RunFolder(run).exclusive():
            page.goto(f"{url}#/?case=007")
            expect(page.locator("#pictures")).to_contain_text("not scored yet")
            expect(page.locator("#run-progress")).to_contain_text("Running: 7 of 8")
            page.keyboard.press("d")
            store_slide(run, "007", 2.0)
            expect(page.locator("#case-badges")).to_have_text("Flagged")
        expect(page.locator("#decision-note")).to_contain_text("has just changed")
        expect(page.get_by_label("Decline")).not_to_be_checked()
        page.goto(f"{url}#/?case=top")
        expect(page.locator("#case-title")).to_have_text("top")
        expect(page.locator("#viewer")).to_have_css("filter", "grayscale(0.9)")
        slide_path(run, "top-1").unlink()
        page.keyboard.press("4")
        expect(page.locator("#slide-note")).to_contain_text("has moved")
        page.keyboard.press("h")
        expect(page.locator("#viewer")).to_have_css("filter", "none")
        page.get_by_role("link", name="See the stored pictures").click()
        expect(page.locator("#pictures img")).not_to_have_js_property("naturalWidth", 0)
        page.goto(f"{url}#/?case=nobody")
        expect(page.locator("#alert")).to_contain_text("no case nobody")
        expect(page.locator("#decision")).to_be_hidden()


def test_a_read_only_run_says_so_before_anyone_writes_a_comment(page, tmp_path, monkeypatch):
    monkeypatch.setattr(LiveRun, "why_no_signing", "this run is read-only")
    with serving(write_run(tmp_path)) as url:
        page.goto(f"{url}#/?case=broken")
        expect(page.locator("#decision-note")).to_have_text("This run is read-only.")
        expect(page.get_by_label("Comment")).to_be_disabled()


def test_no_view_breaks_an_accessibility_rule(page, tmp_path):
    def faults():
        found = page.evaluate("axe.run()")["violations"]
        return [(rule["id"], node["html"][:90]) for rule in found for node in rule["nodes"]]

    page.add_init_script(path=AXE)
    with serving(write_run(tmp_path, validated=False, synthetic=True)) as url:
        for view, ready in (
            ("", "#rows img"),
            ("case=top", "#gallery img"),
            ("case=broken", "#pictures .empty"),
        ):
            page.goto(f"{url}#/?{view}")
            expect(page.locator(ready).first).to_be_visible()
            expect(page.locator("#banners")).to_contain_text("Unvalidated model")
            assert faults() == []
        page.keyboard.press("?")
        expect(page.get_by_role("dialog")).to_contain_text("Next, previous case")
        assert faults() == []
