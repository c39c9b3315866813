from dataclasses import dataclass, replace
from datetime import timedelta

import av
import numpy as np
import pytest

from gabormark.data import storage
from gabormark.data.model_file.container import read_model, write_model
from gabormark.data.results.rows import ScoredFrame
from gabormark.sample import render_frame
from tests import servers
from tests.report.planted import MARKUP, STARTED, findings, plant

SIZE = (640, 200)
# A source, and its objects' probabilities from left to right.
SCENES = {
    "north/a.jpg": [0.99],
    "north/b.jpg": [0.97, 0.6],
    f"north/{MARKUP}.jpg": [0.8],
    "south/late/a.jpg": [0.9],
    "south/empty.jpg": [],
}


@dataclass
class Scored:
    results: str
    archive: str
    points: dict


@pytest.fixture(scope="session")
def scenes():
    return {
        source: render_frame(seed, SIZE, vehicles=len(probabilities), night=False)
        for seed, (source, probabilities) in zip((2, 0, 3, 4, 5), SCENES.items(), strict=True)
    }


@pytest.fixture
def score_scenes(scenes, ready_model):
    """Makes results that hold the scenes' true corners, over two days, and one failed file."""

    def score(folder, model=ready_model, more=()):
        frames, points = [], {}
        for number, (source, scene) in enumerate(scenes.items()):
            storage.write_bytes(f"{folder}/archive/{source}", scene.jpeg())
            points[source] = scene.points[np.argsort(scene.points[:, 0, 0])].astype(np.float32)
            assert len(scene.points) == len(SCENES[source])
            found = findings(points[source], SCENES[source], hidden=[(2, 0)], score=5 * len(scene.points))
            time = STARTED + timedelta(hours=9 * number)
            frames.append(ScoredFrame(source, 0, None, source[:5], time, *SIZE, found))
        frames.append(ScoredFrame(f"{MARKUP}/broken.jpg", error=f"damaged {MARKUP}"))
        results = plant(f"{folder}/results", model, f"{folder}/archive", [*frames, *more])
        return Scored(results, f"{folder}/archive", points)

    return score


@pytest.fixture
def scored(score_scenes, tmp_path):
    return score_scenes(tmp_path)


@pytest.fixture
def renamed(tmp_path):
    """A copy of a model with other names for its landmarks."""

    def rename(model, landmarks):
        write_model(
            replace(read_model(str(model)), landmarks=tuple(landmarks)), str(tmp_path / "renamed.model")
        )
        return tmp_path / "renamed.model"

    return rename


@pytest.fixture
def browse():
    """Opens a file in a real browser that is offline, and checks what must hold of every page."""
    from playwright.sync_api import sync_playwright

    if not (chromium := servers.find_tool("chromium")):
        pytest.skip("chromium is not installed; .ci/run installs it.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(path, width=1240):
            page = browser.new_page(offline=True, viewport={"width": width, "height": 900})
            events = []
            for event in ("request", "console", "dialog", "pageerror"):
                page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
            page.goto(f"file://{path}")
            assert events == [f"file://{path}"]
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page
        browser.close()


@pytest.fixture
def clip(scenes, tmp_path):
    """The scenes as a lossless video."""
    path = tmp_path / "videos" / "clip.mkv"
    path.parent.mkdir()
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=2, width=SIZE[0], height=SIZE[1], pix_fmt="bgr0")
        for scene in scenes.values():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.pixels, "bgr24")))
        container.mux(stream.encode())
    return path


@pytest.fixture
def scored_clip(clip, scenes, ready_model, tmp_path):
    frames = [
        ScoredFrame(clip.name, number, number / 2, None, None, *SIZE, findings(scene.points, probabilities))
        for number, (scene, probabilities) in enumerate(zip(scenes.values(), SCENES.values(), strict=True))
    ]
    return plant(tmp_path / "results", ready_model, clip.parent, frames)
