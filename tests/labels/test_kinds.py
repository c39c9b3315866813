"""Which drawings make an object, and which kinds are the object."""

import numpy as np
import pytest

from gabormark.commands.check_labels import check_labels
from gabormark.commands.convert_labels import convert_labels
from gabormark.data.labels.read import read_labels
from gabormark.errors import GabormarkError, UsageError
from tests.labels.exports import save
from tests.labels.snippets import (
    blank_image,
    coco_file,
    cvat_file,
    labelme_file,
    studio_box,
    studio_point,
    studio_task,
    via_file,
)

MARKS = [(60, 70), (140, 70), (100, 20)]
PLATE = [[50, 40], [150, 60]]
ONE_LABEL = {
    "cvat.xml": cvat_file("".join(f'<points label="mark" points="{x},{y}"/>' for x, y in MARKS)),
    "labelme.json": labelme_file(*(("mark", "point", [mark]) for mark in MARKS)),
    "studio.json": [studio_task(*(studio_point("mark", x / 2, y) for x, y in MARKS))],
    "via.json": via_file(*({"name": "point", "cx": x, "cy": y} for x, y in MARKS)),
}


def save_shapes(folder, **images):
    for name, shapes in images.items():
        save(folder / f"{name}.json", labelme_file(*shapes) | {"imagePath": f"{name}.jpg"})
    return folder


@pytest.mark.parametrize("name", ONE_LABEL)
def test_points_with_one_label_go_by_their_order(name, tmp_path):
    read = read_labels(save(tmp_path / name, ONE_LABEL[name]))
    assert (read.landmarks, list(map(tuple, read.points[0] + 0.5))) == (("p01", "p02", "p03"), MARKS)
    assert "in the order of drawing" in read.notes[0]


def test_points_with_one_label_must_be_as_many_in_every_image(tmp_path):
    marks = [("mark", "point", [mark]) for mark in MARKS]
    with pytest.raises(GabormarkError, match=r"b\.jpg: an object has 1 points in order.*group each"):
        read_labels(save_shapes(tmp_path, a=marks, b=marks[:1]))


def test_coco_keypoints_are_pixel_indices_unless_cvat_wrote_them(tmp_path):
    for more, expected in (({}, [60, 70]), ({"attributes": {"occluded": False}}, [59.5, 69.5])):
        location = save(tmp_path / "a.json", coco_file({"keypoints": [60, 70, 2, 9, 9, 2], **more}))
        assert read_labels(location).points[0, 0].tolist() == expected


@pytest.mark.parametrize("info", [{"contributor": "Label Studio"}, {"url": "https://public.roboflow.com"}])
def test_coco_keypoints_of_other_editors_count_from_the_corner(tmp_path, info):
    location = save(tmp_path / "a.json", coco_file({"keypoints": [60, 70, 2, 9, 9, 2]}) | {"info": info})
    assert read_labels(location).points[0, 0].tolist() == [59.5, 69.5]


def test_vias_attributes_name_points(tmp_path):
    document = via_file({"name": "point", "cx": 5, "cy": 5}, quality="good", Label={"nose": True})
    assert read_labels(save(tmp_path / "a.json", document)).landmarks == ("nose",)


def test_several_kinds_are_one_object(tmp_path):
    plates = {str(number): [(f"AAA00{number}", "rectangle", PLATE)] for number in range(6)}
    save_shapes(tmp_path, **plates)
    with pytest.raises(UsageError, match=r"--kind '\*'"):
        read_labels(tmp_path)
    counts = [
        len(read_labels(tmp_path, kind=kind).points) for kind in ("*", "aaa*", "AAA000, AAA003", ["AAA001"])
    ]
    assert counts == [6, 6, 2, 1]
    with pytest.raises(UsageError, match="no object of kind 'BBB'"):
        read_labels(tmp_path, kind="AAA000,BBB")


def test_an_image_with_only_a_lookalike_is_not_taught_as_empty(tmp_path):
    car = ("car", "rectangle", [[0, 0], [400, 300]])
    save_shapes(tmp_path, a=[("plate", "rectangle", PLATE), car], b=[("AB123", "rectangle", PLATE)], c=[car])
    read = read_labels(tmp_path, kind="plate")
    assert [(image.name, len(image.points)) for image in read.images] == [("a.jpg", 1), ("c.jpg", 0)]
    assert "such as 'AB123', looks like the object" in read.notes[0] and "b.jpg" in read.notes[0]


def test_convert_takes_the_boxes_of_polygons_and_masks_only_when_asked(tmp_path):
    pentagon = {"segmentation": [[10, 10, 30, 5, 50, 10, 50, 20, 10, 20]]}
    source = save(
        tmp_path / "a.json", coco_file(pentagon, {"bbox": [60, 5, 9, 9], "segmentation": {"counts": []}})
    )
    converted = convert_labels([source], tmp_path / "a.csv", boxes=True).labels
    assert (converted.points[:, ::2] + 0.5).tolist() == [[[10, 5], [50, 20]], [[60, 5], [69, 14]]]


def test_boxes_among_polygons_are_noted(tmp_path):
    quad = ("p", "polygon", [[1, 1], [9, 2], [9, 9], [1, 8]])
    (note,) = read_labels(save_shapes(tmp_path, a=[quad], b=[("p", "rectangle", PLATE)])).notes
    assert note.startswith("some objects are boxes and others polygons") and note.endswith("(b.jpg)")


def test_boxes_are_never_called_swapped(tmp_path):
    for number in range(8):
        blank_image(tmp_path / f"{number}.jpg", 200 + number, 200)
    boxes = {str(n): [("tag", "rectangle", [[20, 20], [40, 170] if n < 2 else [170, 40]])] for n in range(8)}
    checked = check_labels(save_shapes(tmp_path, **boxes), sheet=tmp_path / "sheet.png")
    assert checked.doubts == tuple(f"{n}.jpg: its proportions are far from the others'" for n in (0, 1))


@pytest.mark.parametrize(
    ("text", "landmarks"),
    [("id,X1,Y1,X2,Y2", ("p01", "p02")), ("filename,nose_x,nose_y,tail_x,tail_y", ("nose", "tail"))],
)
def test_other_csvs(text, landmarks, tmp_path):
    read = read_labels(save(tmp_path / "a.csv", f"{text}\na.png,50,30,150,60\n"))
    assert (read.landmarks, read.points.tolist()) == (landmarks, [[[50, 30], [150, 60]]])


def test_deeplabcuts_project_leads_to_its_labels(tmp_path):
    table = "scorer,me,me\nbodyparts,nose,nose\ncoords,x,y\nlabeled-data/v/a.png,{},6\n"
    save(tmp_path / "labeled-data/v/CollectedData_me.csv", table.format(5))
    save(tmp_path / "training-datasets/0/CollectedData_me.csv", table.format(4))
    for given in (save(tmp_path / "config.yaml", "Task: mice\nbodyparts: [nose]"), tmp_path):
        assert read_labels(given).points.tolist() == [[[5, 6]]]


def test_a_folder_of_voc_splits_keeps_them_apart(tmp_path):
    for split, left in (("train", 5), ("valid", 7)):
        box = f"<bndbox><xmin>{left}</xmin><ymin>1</ymin><xmax>20</xmax><ymax>9</ymax></bndbox>"
        save(tmp_path / split / "a.xml", f"<annotation><object>{box}</object></annotation>")
    assert [read_labels(tmp_path, held_out=flag).points[:, 0, 0].tolist() for flag in (False, True)] == [
        [4.5],
        [6.5],
    ]


def test_a_point_that_was_drawn_again_returns_to_its_object(tmp_path):
    results = []
    for box, x in (("A", 10), ("B", 60)):
        results += [studio_box(x, 10, 20, 20, id=box), studio_point("eye", x, 10, parentID=box)]
    results += [studio_point("nose", 30, 30, parentID="A"), studio_point("nose", 81, 31)]
    read = read_labels(save(tmp_path / "a.json", [studio_task(*results)]))
    assert (read.points + 0.5).tolist() == [[[20, 10], [60, 30]], [[120, 10], [162, 31]]]
    assert read.notes == ("a point with no group joins the object around it that lacks it (a.jpg)",)


def test_a_new_object_gives_no_point_to_a_distant_one_that_lacks_it(tmp_path):
    tied = [studio_box(10, 10, 20, 20, id="A"), studio_point("eye", 10, 10, parentID="A")]
    loose = [studio_point("eye", 60, 10), studio_point("nose", 80, 30)]
    read = read_labels(save(tmp_path / "a.json", [studio_task(*tied, *loose)]))
    np.testing.assert_array_equal(read.points[..., 0] + 0.5, [[20, np.nan], [120, 160]])


FACE = [("face", "rectangle", [[0, 0], [20, 20]]), ("eye", "point", [[5, 5]]), ("nose", "point", [[9, 9]])]
WITHOUT_POINTS = {
    "coco": coco_file({"keypoints": [5, 5, 2, 9, 9, 2]}, {"keypoints": [0] * 6, "bbox": [50, 50, 9, 9]}),
    "crowd": coco_file({"bbox": [5, 5, 9, 9]}, {"bbox": [50, 50, 9, 9], "iscrowd": 1}),
    "labelme": labelme_file(*FACE, ("face", "rectangle", [[50, 50], [70, 70]])),
}


@pytest.mark.parametrize("name", WITHOUT_POINTS)
def test_an_object_with_no_points_beside_a_labelled_one_is_noted(name, tmp_path):
    read = read_labels(save(tmp_path / "a.json", WITHOUT_POINTS[name]))
    assert (len(read.points), read.notes) == (
        1,
        ("an object with no points is taught as background (a.jpg)",),
    )
    assert read_labels(save(tmp_path / "a.json", labelme_file(*FACE))).notes == ()


def test_an_unused_category_does_not_make_single_keypoints_one_object(tmp_path):
    marks = ({"keypoints": [x, y, 2], "category_id": 1} for x, y in MARKS)
    document = coco_file(*marks, categories=("insects", "bee"))
    read = read_labels(save(tmp_path / "a.json", document))
    assert read.points.tolist() == [[list(mark)] for mark in sorted(MARKS)]
