import shutil
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gabormark.commands.crops import crops
from gabormark.data import storage
from gabormark.data.labels.records import CORNERS
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.file_names import safe_path
from gabormark.report.rectify import Rectifier
from tests.report.planted import MARKUP, findings

RECTANGLE = np.array([[-60, -20], [60, -20], [60, 20], [-60, 20]], float)
FACE = np.array([[-20, -15], [20, -15], [0, 30]], float)


def texture(width, height):
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


@pytest.mark.parametrize(
    ("landmarks", "order"), [(CORNERS, [0, 1, 2, 3]), (("a", "b", "c", "d"), [2, 0, 3, 1])]
)
@pytest.mark.parametrize(
    "corners", [[(90, 60), (380, 120), (350, 200), (70, 210)], [(300, 250), (280, 40), (350, 60), (390, 220)]]
)
def test_four_corners_are_rectified_in_perspective(landmarks, order, corners):
    plate, corners = texture(120, 40), np.array(corners, np.float32)
    edges = (RECTANGLE + np.array([59.5, 19.5])).astype(np.float32)
    frame = cv2.warpPerspective(
        plate,
        cv2.getPerspectiveTransform(edges, corners),
        (480, 300),
        None,
        cv2.INTER_CUBIC,
        cv2.BORDER_REPLICATE,
    )

    crop = Rectifier.of(landmarks, RECTANGLE[order], None, None)(frame, corners[order])

    assert difference(crop, plate) < 2.5 < difference(crop[:, 1:], plate[:, :-1])


def test_another_shape_is_turned_and_scaled_but_keeps_its_proportions():
    upright, rectify = texture(400, 400), Rectifier.of(("a", "b", "c"), FACE, (200, 100), None)
    pose = cv2.getRotationMatrix2D((200, 200), 130, 1.5)
    turned = cv2.warpAffine(upright, pose, (400, 400), flags=cv2.INTER_CUBIC)

    crop = rectify(turned, cv2.transform(FACE[None] + 200, pose)[0])

    assert crop.shape == (100, 200, 3)
    assert difference(crop, rectify(upright, FACE + 200)) < 2
    assert np.ptp(rectify.targets, axis=0) == pytest.approx(np.array([40, 45]) * 100 / (45 * 1.5))


def test_an_object_of_the_other_hand_is_flipped():
    frame = texture(400, 400)
    rectify = replace(Rectifier.of(("a", "b", "c"), FACE, (200, 100), None), may_mirror=True)
    crop = rectify(cv2.flip(frame, 1), (FACE + 200) * (-1, 1) + (399, 0))
    assert difference(crop, rectify(frame, FACE + 200)) < 0.5


def test_fine_detail_is_averaged_when_a_crop_shrinks():
    stripes = np.zeros((400, 1200, 3), np.uint8)
    stripes[:, ::2] = 200
    crop = Rectifier.of(CORNERS, RECTANGLE, None, None)(stripes, RECTANGLE * 7.3 + np.array([600, 200]))
    assert np.abs(crop - 100.0).max() < 5


def test_crossed_corners_still_give_a_view_of_the_place():
    frame = np.zeros((300, 300, 3), np.uint8)
    frame[60:240, 60:240] = 255
    crossed = np.array([(130, 145), (170, 145), (168, 156), (172, 154)], float)
    assert Rectifier.of(CORNERS, RECTANGLE, None, None)(frame, crossed).min() == 255


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sets(
        st.lists(
            st.sampled_from(["..", ".", "/", "\\", "C:", "%", "%2E", "a", "\0", "é" * 150]), max_size=6
        ).map("".join)
    )
)
def test_no_source_name_leaves_the_folder_or_takes_anothers_file(sources):
    paths = list(map(safe_path, sources))
    assert len(set(paths)) == len(paths)
    for path in map(PureWindowsPath, paths):
        assert not path.anchor and ".." not in path.parts and "\0" not in str(path)
        assert max(len(part.encode()) for part in path.parts) <= 200


def test_each_object_gets_a_crop_and_a_row(score_scenes, scenes, tmp_path, command, scheduler):
    scene = scenes["north/a.jpg"]
    (tmp_path / "above.jpg").write_bytes(scene.jpeg())
    above = ScoredFrame("../above.jpg", width=640, height=200, findings=findings(scene.points, [0.9]))
    scored, out = score_scenes(tmp_path, more=[above]), tmp_path / "deep" / "crops"

    options = ("--size", "120x30", "--min-probability", 0.7, "--scheduler", scheduler)
    done = command("crops", scored.results, "--out", out, *options)

    assert (done.returncode, done.stderr) == (0, "")
    index = pq.read_table(out / "crops.parquet").to_pylist()
    assert {row["file"] for row in index} == {
        "north/a.jpg_0_1.png",
        "north/b.jpg_0_1.png",
        f"north/{safe_path(MARKUP)}.jpg_0_1.png",
        "south/late/a.jpg_0_1.png",
        "%2E./above.jpg_0_1.png",
    }
    assert set(tmp_path.rglob("*.png")) == {out / row["file"] for row in index}
    rectify = Rectifier.of(CORNERS, RECTANGLE, (120, 30), None)
    for row in index[:4]:
        expected = rectify(cv2.imread(f"{scored.archive}/{row['source']}"), scored.points[row["source"]][0])
        assert difference(cv2.imread(out / row["file"]), expected) < 0.1


def test_crops_of_a_video_come_from_their_own_frames(scored_clip, scenes, tmp_path, scheduler):
    assert crops(scored_clip, tmp_path / "crops", size=(120, 30), scheduler=scheduler).written == 5
    scene = list(scenes.values())[1]
    expected = Rectifier.of(CORNERS, RECTANGLE, (120, 30), None)(scene.pixels, scene.points[1])
    assert difference(cv2.imread(tmp_path / "crops/clip.mkv_1_2.png"), expected) < 0.1


def test_a_missing_source_is_reported_and_the_rest_are_cropped(scored, tmp_path, command, scheduler):
    Path(scored.archive, "north/b.jpg").unlink()
    done = command("crops", scored.results, "--scheduler", scheduler, cwd=tmp_path)
    assert done.returncode == 3
    assert "Wrote 3 crops" in done.stdout and "north/b.jpg: the file is no longer" in done.stdout
    shutil.rmtree(scored.archive)
    with pytest.raises(GabormarkError, match=r"4 sources could not be read.*--archive"):
        crops(scored.results, tmp_path / "others", scheduler=scheduler)


def test_crops_on_s3(score_scenes, s3, scheduler):
    crops(score_scenes(s3).results, f"{s3}/crops", format="jpg", scheduler=scheduler)
    assert storage.read_bytes(f"{s3}/crops/north/b.jpg_0_2.jpg").startswith(b"\xff\xd8")


def test_crops_go_neither_into_the_archive_nor_into_a_dataset(scored):
    for out in (scored.archive, f"{scored.archive}/crops", f"{scored.results}/objects"):
        with pytest.raises(UsageError, match="Choose another --out"):
            crops(scored.results, out)


def test_the_paper_preset_has_nothing_to_crop(score_scenes, ready_paper_model, tmp_path):
    with pytest.raises(GabormarkError, match="reports no objects to crop"):
        crops(score_scenes(tmp_path, ready_paper_model).results, tmp_path / "crops")
