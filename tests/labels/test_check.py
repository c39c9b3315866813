import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gabormark.commands.check_labels import check_labels
from gabormark.commands.convert_labels import convert_labels
from gabormark.data.labels.doubts import shape_doubts
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet
from gabormark.data.labels.write import labels_csv
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.shapes.alignment import mean_shape
from tests.labels.exports import WRITERS, save

PLATE = np.array([0, 80, 80 + 60j, 60j]) - (40 + 30j)  # its diagonal is 100


@pytest.fixture
def labels(tmp_path):
    """Eleven plates, with diagonals from 50 to 150 pixels and angles from -20 to 20 degrees."""
    (tmp_path / "images").mkdir()
    images = []
    for number in range(11):
        name = f"images/{number}.png"
        cv2.imwrite(tmp_path / name, np.full((200, 300), number, np.uint8))
        places = PLATE * (0.5 + number / 10) * np.exp(-1j * np.radians(4 * number - 20)) + (150 + 100j)
        points = np.stack([places.real, places.imag], axis=-1)[None].round(3)
        images.append(LabelledImage(name, str(tmp_path / name), points, name))
    return LabelSet(CORNERS, tuple(images))


def saved(labels, path):
    return save(path, labels_csv(labels).decode())


def test_sound_labels_get_counts_sizes_angles_and_a_sheet(labels, tmp_path, command):
    labels.images[3].points[0, 1] = np.nan
    done = command("labels", "check", saved(labels, tmp_path / "a.csv"), cwd=tmp_path)

    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[0] == "11 images (0 empty) in 11 groups, 11 objects, 4 landmarks."
    assert {"top_right 10 1", "size in pixels 50 55 100 145 150", "angle in degrees -20 -18 0 18 20"} < set(
        lines
    )
    assert "To look at" not in done.stdout
    assert cv2.imread(tmp_path / "contact-sheet.jpg").shape[0] > 2 * 170


def test_many_mirror_images_are_one_doubt(labels, tmp_path):
    for image in labels.images[:5]:
        image.points[0] = image.points[0, [1, 0, 3, 2]]
    (doubt,) = check_labels(saved(labels, tmp_path / "a.csv"), sheet=tmp_path / "sheet.png").doubts
    assert doubt.startswith("5 objects are mirror images of the rest")


def test_each_planted_mistake_is_named(labels, tmp_path):
    images = list(labels.images)
    images[0].points[0] = images[0].points[0, [1, 0, 3, 2]]
    images[1].points[0] = images[1].points[0, [0, 1, 3, 2]]
    images[2].points[0] = images[2].points[0, [2, 3, 0, 1]]
    images[3].points[0, 1] += (10, -45)
    images[4].points[0] += (130, 0)
    images[5] = replace(images[5], points=np.concatenate([images[5].points, images[5].points + 1]))
    shutil.copy(images[6].location, images[7].location)
    (tmp_path / "images/8.png").unlink()
    (tmp_path / "images/9.png").write_bytes((tmp_path / "images/9.png").read_bytes()[:60])

    checked = check_labels(
        saved(replace(labels, images=images), tmp_path / "a.csv"), sheet=tmp_path / "a.png"
    )

    assert checked.doubts == (
        "images/0.png: left and right are likely swapped",
        "images/1.png: bottom_right and bottom_left are likely swapped",
        "images/2.png: it is upside down beside the others, so left and right may be swapped",
        "images/3.png: top_right is far from its usual place",
        "images/4.png: outside the image of 300×200: top_right, bottom_right",
        "images/5.png, object 1 from the left: another object nearly covers it, and may be a duplicate",
        "images/7.png is a duplicate of the file images/6.png",
    )
    assert [fault.split(";")[0] for fault in checked.faults] == [
        "images/8.png: the image is missing",
        "images/9.png: the image is damaged or cut short",
    ]


def test_faults_give_status_1_and_the_rest_is_still_checked(tmp_path, command):
    save(tmp_path / "a.csv", "image,landmark,x,y\na.jpg,eye,1,2\na.jpg,nose,?,2\n")
    done = command("labels", "check", "a.csv", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert "line 3" in done.stdout and "Is --images right?" in done.stdout


@pytest.mark.parametrize("name", ["sheet.jpg", "sheet.png"])
def test_the_sheet_replaces_only_a_sheet(name, labels, tmp_path):
    for _ in range(2):
        check_labels(saved(labels, tmp_path / "a.csv"), sheet=tmp_path / name)
    cv2.imwrite(tmp_path / name, np.zeros((400, 1564), np.uint8))
    with pytest.raises(UsageError, match="is not a contact sheet"):
        check_labels(tmp_path / "a.csv", sheet=tmp_path / name)
    with pytest.raises(UsageError, match="one of the labelled images"):
        check_labels(saved(labels, tmp_path / "a.csv"), sheet=labels.images[0].location)


@pytest.mark.parametrize("name", ["plates", "faces_studio", "faces_office"])
def test_swaps_stand_out_in_real_labels(name, shared_data):
    labels = read_labels(shared_data / name / "train.csv")
    points, sided = labels.points, [name for name in labels.landmarks if "left" in name]
    for index, landmark in enumerate(sided):
        pair = [labels.landmarks.index(name) for name in (landmark, landmark.replace("left", "right"))]
        points[index, pair] = points[index, pair[::-1]]

    doubts = dict(shape_doubts(points, mean_shape(points), labels.landmarks))

    for index, landmark in enumerate(sided):
        assert landmark in doubts.pop(index) and index not in doubts
    assert len(doubts) <= 0.03 * len(points)


def test_a_converted_file_finds_its_images_from_its_own_folder(labels, tmp_path, command):
    source = WRITERS["cvat"](tmp_path, labels, (300, 200))
    done = command("labels", "convert", source, tmp_path / "out/a.csv")

    converted = read_labels(tmp_path / "out/a.csv")
    assert done.stdout == f"Wrote 11 objects in 11 images to {tmp_path}/out/a.csv\n"
    assert (tmp_path / "out/a.csv").read_text().startswith("image,landmark,x,y\n../images/0.png,top_left,")
    assert [image.location for image in converted.images] == [image.location for image in labels.images]
    np.testing.assert_array_equal(converted.points, labels.points)


def test_merged_labels_take_the_last_word_on_an_image(labels, tmp_path):
    first = saved(replace(labels, images=labels.images[:2]), tmp_path / "first.csv")
    labels.images[1].points[0] += 5
    second = WRITERS["coco"](tmp_path, replace(labels, images=labels.images[1:]), (300, 200))

    convert_labels([first, second], tmp_path / "all.csv")

    np.testing.assert_allclose(read_labels(tmp_path / "all.csv").points, labels.points)
    other = saved(replace(labels, landmarks=tuple("abcd")), tmp_path / "other.csv")
    with pytest.raises(GabormarkError, match="same landmarks"):
        convert_labels([first, other], tmp_path / "new.csv")


def test_convert_writes_over_no_labels(labels, tmp_path):
    first, second = saved(labels, tmp_path / "first.csv"), save(tmp_path / "second.csv", "mine")
    with pytest.raises(UsageError, match="is there already"):
        convert_labels([first], second)
    assert convert_labels([first], second, replace=True).location == str(second)
    with pytest.raises(UsageError, match=r"must end in \.csv"):
        convert_labels([first], tmp_path / "export.json")
