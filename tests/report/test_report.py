import base64
import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import cv2
import numpy as np
import pytest

from gabormark.commands.report import gallery, report
from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.results.results import open_results
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError
from gabormark.report.found import FoundReader
from gabormark.report.overview import Overview
from gabormark.report.pictures import Thumbnail, landmark_colours
from tests.report.planted import MARKUP, STARTED, findings, plant

QUAD = np.array([[[10, 20], [90, 20], [90, 40], [10, 40]]], float)


def cells(page, section):
    return [row.split("\t") for row in page.locator(f"#{section} tr").all_inner_texts()]


def titles(page, section):
    return [caption.split("\n")[0] for caption in page.locator(f"#{section} figcaption").all_inner_texts()]


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def test_the_page_in_a_browser(score_scenes, renamed, ready_model, tmp_path, browse, command):
    scored = score_scenes(tmp_path, renamed(ready_model, [MARKUP, "b", "c", "d"]))
    done = command("report", scored.results, cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"Report: {tmp_path}/report.html")
    shutil.rmtree(scored.archive)

    page = browse(tmp_path / "report.html")

    assert page.locator(".figures b").all_inner_texts() == ["6", "4", "5", "1", "3.0"]
    assert titles(page, "best") == ["north/a.jpg", "north/b.jpg", "south/late/a.jpg", f"north/{MARKUP}.jpg"]
    assert titles(page, "borderline")[:2] == ["north/b.jpg", f"north/{MARKUP}.jpg"]
    assert "probability 0.600, one of 2 objects" in page.inner_text("#borderline")
    assert titles(page, "empty") == ["south/empty.jpg"]
    assert cells(page, "folders")[1:3] == [
        [f"{MARKUP}/", "1", "1", "0", "0", "-"],
        ["north/", "3", "0", "3", "4", "100.0%"],
    ]
    assert cells(page, "cameras")[2] == ["south", "2", "0", "1", "1", "50.0%"]
    assert cells(page, "failures")[-1] == [f"{MARKUP}/broken.jpg", "0", f"damaged {MARKUP}"]
    assert page.locator(".key span").first.inner_text() == MARKUP
    assert page.locator("#time img").count() == 1
    picture = decoded(base64.b64decode(page.get_attribute("#best img", "src").partition(",")[2]))
    for colour in landmark_colours(4):
        assert (np.linalg.norm(picture - np.array(colour), axis=-1) < 50).sum() > 10
    browse(tmp_path / "report.html", width=380)


@pytest.mark.parametrize("centre", [(15, 15), (300, 100), (620, 185)])
def test_a_dot_is_drawn_where_its_point_is(centre):
    frame = np.zeros((200, 640, 3), np.uint8)
    cv2.circle(frame, centre, 3, (255, 255, 255), cv2.FILLED)
    view = Thumbnail.around(frame, np.array([centre, (320, 90)], float))
    marked = Thumbnail(np.zeros_like(view.pixels), view.zoom, view.shift)
    marked.dots(np.array([centre], float))
    places = [np.argwhere(pixels[..., 2] > 128).mean(axis=0) for pixels in (view.pixels, marked.pixels)]
    np.testing.assert_allclose(*places, atol=0.6)


def test_counts_are_exact_when_folders_and_periods_must_be_merged(ready_model, tmp_path):
    random = np.random.default_rng(0)
    frames = [
        ScoredFrame(
            f"camera{number % 3}/{number // 20}/{number}/a.jpg",
            time=STARTED + timedelta(minutes=70 * number),
            findings=findings(QUAD, [random.uniform(0.5, 1)][: number % 4], ranks=1),
        )
        for number in range(400)
    ]
    results = open_results(plant(tmp_path / "results", ready_model, tmp_path, frames))
    hits = [frame for frame in frames if len(frame.findings.objects)]

    overview = Overview(FoundReader(results), results.parts, 3)

    def counted(name):
        return {row["key"]: row["with_objects"] for row in overview.tallies[name].table.to_pylist()}

    assert len(results.parts) == 20
    assert overview.totals == {"frames": 400, "failed": 0, "with_objects": 300, "objects": 300}
    assert counted("source") == Counter(frame.source[:8] for frame in hits)
    assert overview.tallies["time"].step == 6 * 3600
    assert counted("time") == Counter(frame.time.timestamp() // 21_600 * 21_600 for frame in hits)
    hits.sort(key=lambda frame: frame.findings.objects["probability"][0])
    assert overview.chosen["borderline"]["source"].to_pylist() == [frame.source for frame in hits[:3]]
    assert overview.chosen["best"]["source"].to_pylist() == [frame.source for frame in hits[:-4:-1]]


def test_sources_that_are_gone_or_changed_leave_a_reason_in_place_of_a_picture(scored, tmp_path):
    moved = shutil.copytree(scored.archive, tmp_path / "moved")
    Path(scored.archive, "south/empty.jpg").unlink()
    cv2.imwrite(f"{scored.archive}/north/a.jpg", np.zeros((9, 9), np.uint8))

    assert report(scored.results, tmp_path / "a.html").without_picture == 3
    page = (tmp_path / "a.html").read_text()
    assert "no longer in the archive" in page and "has changed since it was scored" in page
    assert report(scored.results, tmp_path / "a.html", archive=moved).without_picture == 0


def test_results_with_no_rows_have_a_page_and_no_gallery(ready_model, tmp_path):
    results = plant(tmp_path / "results", ready_model, tmp_path, [])
    assert report(results, tmp_path / "a.html").frames == 0
    assert gallery(results) is None
    with pytest.raises(GabormarkError, match="no results at"):
        report(tmp_path / "nothing")


def test_a_camera_with_no_clock_does_not_break_the_chart(score_scenes, tmp_path):
    odd = [ScoredFrame(f"{year}.jpg", time=STARTED.replace(year=year), error="damaged") for year in (1, 9999)]
    report(score_scenes(tmp_path, more=odd).results, tmp_path / "a.html")
    assert "Frames with no time, which are left out: 3." in (tmp_path / "a.html").read_text()


def test_results_on_s3(score_scenes, s3):
    scored = score_scenes(s3)
    assert report(scored.results, f"{s3}/report.html").without_picture == 0
    assert b"south/late/a.jpg" in storage.read_bytes(f"{s3}/report.html")
    assert decoded(gallery(scored.results)).shape[0] > 3 * 200


def test_a_scored_video_shows_candidates_under_the_paper_preset(ready_paper_model, clip, tmp_path, scheduler):
    score(ready_paper_model, clip, tmp_path / "results", scheduler=scheduler)

    summary = report(tmp_path / "results", tmp_path / "a.html")

    page = (tmp_path / "a.html").read_text()
    assert (summary.frames, summary.without_picture) == (5, 0)
    assert "The strongest candidates" in page and "clip.mkv, frame 4" in page and "A bar is 1 second" in page
    assert "Empty frames" not in page and "Detection rate" not in page
