"""The review page's own requests, for tests."""

import io

import numpy as np
from fastapi.testclient import TestClient
from PIL import Image

from msi_screen.review.app import create_app
from msi_screen.review.guard import Access
from msi_screen.review.live_run import LiveRun

TOKEN = "t" * 24


def connect(run, **access):
    """A client, and the run that it sees. Nothing follows the run until `catch_up` is called."""
    live = LiveRun(run)
    app = create_app(live, Access(TOKEN, **access))
    return TestClient(app, base_url=f"http://127.0.0.1:8000/{TOKEN}/api/"), live


def ids(client, **query):
    return [row["id"] for row in client.get("cases", params=query).json()["cases"]]


def case(client, case_id, **query):
    return client.get("case", params={"case": case_id, **query}).json()


def sign(client, shown, action="send", reviewer="Reviewer A", headers=None, **more):
    seen = {"result_id": shown["resultId"], "decisions_seen": len(shown["decisions"])}
    body = {"case": shown["id"], "action": action, "reviewer": reviewer, **seen, **more}
    return client.post("decisions", json=body, headers=headers)


def of_slide(client, path, case_id="007", **query):
    slide = case(client, case_id)["mainSlide"]
    names = {"case": case_id, "slide": slide["id"], "version": slide["version"]}
    return client.get(path, params=names | query)


def pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.content))).astype(int)
