import base64
import re
from xml.etree import ElementTree

import pytest

from msi_screen.pages import wording
from msi_screen.pages.charts import chart, log_scale, short_label
from msi_screen.pages.content import (
    SYNTHETIC,
    Banner,
    Cell,
    DataTable,
    KeyFigure,
    KeyFigures,
    Picture,
    Section,
    Subheading,
)
from msi_screen.pages.render import render_sections


def test_users_text_stays_text_in_every_part():
    text = '"><b>{{ 1 + 1 }}'
    blocks = [
        text,
        Picture.of(b"", "image/png", text),
        KeyFigures([KeyFigure(text, text, text)]),
        DataTable([text], [[text], [Cell(text, text)], Subheading([text])], text, text),
    ]
    page = render_sections(
        [Section(text, blocks)], title=text, subtitle=text, banners=[Banner(text, text)]
    )
    assert "<b>" not in page
    assert page.count("&#34;&gt;&lt;b&gt;{{ 1 + 1 }}") == 19


def test_a_page_needs_no_other_file_and_shows_its_banner():
    page = render_sections([Section("A", ["b"])] * 4, title="T", banners=[SYNTHETIC])
    assert SYNTHETIC.text in page
    assert {link[:1] for link in re.findall(r'(?:src|href)="(?!data:)([^"]*)', page)} == {"#"}


def test_a_chart_keeps_text_as_written_and_gives_the_same_bytes_each_time():
    def draw(figure):
        axes = figure.subplots()
        axes.plot([1, 1000], [0, 1])
        axes.set_title(short_label("$\\x{$ <i>\x01前立腺"))
        log_scale(axes.xaxis)

    picture = chart(draw, "caption")
    svg = ElementTree.fromstring(base64.b64decode(picture.uri.partition(",")[2]))
    assert {"$\\x{$ <i> 前立腺", "100"} <= set(svg.itertext())
    assert chart(draw, "caption") == picture


def test_long_labels_are_cut():
    assert short_label("core needle biopsy", 8) == "core ne…"
    assert short_label("core needle biopsy", 8, lines=2) == "core\nneedle…"


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0.0%"), (0.0001, "<0.1%"), (0.023, "2.3%"), (0.9999, ">99.9%"), (1, "100.0%")],
)
def test_a_rare_event_is_not_rounded_away(share, text):
    assert wording.percent(share) == text


def test_cells():
    values = [None, -0.0001, -0.5, 1234, True, "007"]
    assert list(map(wording.cell, values)) == ["–", "0.000", "−0.500", "1,234", "yes", "007"]
