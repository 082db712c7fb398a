"""A slide's label, macro image and vendor properties reach no answer and no export."""

import base64
import io
import re

import numpy as np
import openslide
from PIL import Image

from msi_screen.exports.export import export_run
from msi_screen.exports.formats import Format
from msi_screen.review.routes import router
from tests.builders.review_client import case, connect, of_slide, sign
from tests.builders.review_runs import (
    LABEL,
    PATIENT,
    SIZE,
    name_the_patient,
    slide_path,
    write_run,
)


def shows_label(image):
    return (np.abs(np.asarray(image.convert("RGB")).astype(int) - LABEL).max(axis=2) < 30).any()


def images_in(content):
    if content.startswith((b"\xff\xd8", b"\x89PNG")):
        return [Image.open(io.BytesIO(content))]
    packed = re.findall(rb'data:image/(?:png|jpeg);base64,([^"]*)', content)
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in packed]


def every_answer(client):
    yield from (client.get(path) for path in ("run", "cases", "case?case=007"))
    yield from (of_slide(client, path) for path in ("slide", "slide/thumbnail"))
    for level in range(13):
        yield of_slide(client, "slide/tile", full=True, level=level, column=0, row=0)
    for side in (256, SIZE[0]):
        yield of_slide(client, "slide/square", full=True, x=0, y=0, side=side)
    for name in ("heatmap.png", "tiles.jpg"):
        yield of_slide(client, "slide/picture", name=name)
    for form in Format:
        yield client.get("export", params={"case": "007", "form": form.value})
    yield client.get("reads", params={"case": "top", "name": "lengths.png"})
    yield sign(client, case(client, "007"))


def test_nothing_that_names_the_patient_is_served_or_exported(tmp_path):
    run = write_run(tmp_path)
    name_the_patient(run, "007")
    with openslide.OpenSlide(slide_path(run, "007")) as slide:
        assert slide.properties["aperio.Patient"] == PATIENT
        assert all(shows_label(slide.associated_images[name]) for name in ("label", "macro"))
    client, live = connect(run)
    answers = [answer.raise_for_status() for answer in every_answer(client)]
    asked = {f"/api/{answer.url.path.partition('/api/')[2]}" for answer in answers}
    assert asked == {route.path for route in router.routes}
    live.catch_up()
    for form in Format:
        export_run(run, form, tmp_path / "out", cases=["007"])
    files = [*(tmp_path / "out").iterdir(), *filter(lambda path: path.is_file(), run.iterdir())]
    contents = [answer.content for answer in answers] + [file.read_bytes() for file in files]
    contents += [str(answer.headers).encode() for answer in answers]
    assert not any(PATIENT.encode() in content for content in contents)
    images = [image for content in contents for image in images_in(content)]
    assert len(images) > 20 and not any(map(shows_label, images))
