import itertools
import json

import numpy as np
import pytest

from gabormark.commands.train import train
from gabormark.data import storage
from gabormark.data.labels.annotations import polygon
from gabormark.data.labels.formats import documents
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet
from gabormark.errors import GabormarkError, UsageError
from gabormark.sample import render_frame
from tests.labels.exports import UNNAMED, WRITERS, save
from tests.labels.snippets import (
    blank_image,
    coco_file,
    cvat_file,
    labelme_file,
    studio_box,
    studio_point,
    studio_task,
    via_file,
    voc_file,
)
from tests.quick import LEAST

SIZE = (640, 200)
QUAD = [(10.0, 20.0), (90.0, 14.0), (93.0, 40.0), (12.0, 47.0)]


@pytest.fixture(scope="module")
def frames():
    return [render_frame(seed, SIZE, vehicles=count) for seed, count in enumerate([2, 0, *[1] * 11])]


@pytest.fixture
def labels(frames, tmp_path):
    """Two objects, an empty image and a hidden point, with the images in tmp_path/images."""
    images = []
    for number, frame in enumerate(frames):
        name = f"images/shot {number}.jpg"
        storage.write_bytes(str(tmp_path / name), frame.jpeg())
        points = frame.points[np.argsort(frame.points[:, 0, 0])].round(2)
        images.append(LabelledImage(name, str(tmp_path / name), points, name))
    assert [len(image.points) for image in images[:3]] == [2, 0, 1]
    images[2].points[0, 0] = np.nan
    return LabelSet(CORNERS, tuple(images))


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_to_the_same_labels(name, labels, tmp_path):
    read = read_labels(WRITERS[name](tmp_path, labels, SIZE))

    expected = [image for image in labels.images if len(image.points) or name != "deeplabcut"]
    assert read.landmarks == (("p01", "p02", "p03", "p04") if name in UNNAMED else CORNERS)
    assert [image.location for image in read.images] == [image.location for image in expected]
    for image, original in zip(read.images, expected, strict=True):
        np.testing.assert_array_equal(image.points, original.points)


@pytest.mark.parametrize("name", ["coco", "labelme", "yolo", "pts"])
def test_an_export_reads_from_s3(name, labels, tmp_path, s3):
    location = WRITERS[name](tmp_path, labels, SIZE)
    for file in storage.list_files(str(tmp_path)):
        storage.write_bytes(f"{s3}/{file.name}", (tmp_path / file.name).read_bytes())

    read = read_labels(f"{s3}/{location.relative_to(tmp_path)}")

    assert [image.location for image in read.images] == [f"{s3}/{image.name}" for image in labels.images]
    np.testing.assert_array_equal(read.points, labels.points)


def test_formats_that_name_images_differently_train_to_the_same_model_file(labels, tmp_path, scheduler):
    """The other formats follow, since they read to the same labels."""
    for name in ("long_csv", "label_studio"):
        written = WRITERS[name](tmp_path, labels, SIZE)
        train(written, tmp_path / f"{name}.model", settings=LEAST, scheduler=scheduler)
    assert (tmp_path / "long_csv.model").read_bytes() == (tmp_path / "label_studio.model").read_bytes()


@pytest.mark.parametrize("degrees", [-35, 0, 35])
def test_a_polygon_gives_the_same_corners_however_it_was_drawn(degrees):
    turned = np.array(QUAD) @ (1, 1j) * np.exp(1j * np.radians(degrees))
    quad = list(zip(turned.real, turned.imag, strict=True))
    for vertices in itertools.permutations(quad):
        assert polygon("plate", [*vertices, vertices[0]]).points == dict(zip(CORNERS, quad, strict=True))


VOC_BOX = "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>100</xmax><ymax>50</ymax></bndbox>"
WIDER_BOX = VOC_BOX.replace("100", "120")
VIA_BOX = {"name": "rect", "x": 20, "y": 10, "width": 80, "height": 40}
CORNERS_DRAWN = [[100, 50], [100, 10], [20, 10], [20, 50]]
FLAT = [value for corner in CORNERS_DRAWN for value in corner]
# One box, 20 to 100 pixels from the image's left edge and 10 to 50 from its top, as each tool writes it.
BOXES = {
    "coco.json": coco_file({"bbox": [20, 10, 80, 40], "segmentation": []}),
    "coco_polygon.json": coco_file({"bbox": [1, 1, 150, 90], "segmentation": [FLAT]}),
    "coco_flat.json": coco_file({"bbox": [1, 1, 150, 90], "segmentation": FLAT}),
    "coco_pairs.json": coco_file({"bbox": [1, 1, 150, 90], "segmentation": CORNERS_DRAWN}),
    "coco_nested_pairs.json": coco_file({"bbox": [1, 1, 150, 90], "segmentation": [CORNERS_DRAWN]}),
    "labelme.json": labelme_file(("plate", "rectangle", [[100, 10], [20, 50]])),
    "studio.json": [studio_task(studio_box(10, 10, 40, 40))],
    "cvat.xml": cvat_file('<box label="p" xtl="20" ytl="10" xbr="100" ybr="50"/>'),
    "cvat_polygon.xml": cvat_file('<polygon label="p" points="20,50;100,50;100,10;20,10"/>'),
    "dlib.xml": "<dataset><images><image file='a.jpg'><box left='20' top='10' width='80' height='40'/>"
    "</image></images></dataset>",
    "labels/a.txt": "0 0.3 0.3 0.4 0.4",
    "oriented/labels/a.txt": "0 0.5 0.5 0.5 0.1 0.1 0.1 0.1 0.5",
    "voc.xml": voc_file(f"{VOC_BOX}<part><name>digit</name>{WIDER_BOX}</part>"),
    "voc_turned.xml": voc_file(
        "<robndbox><cx>60</cx><cy>30</cy><w>80</w><h>40</h><angle>0</angle></robndbox>"
    ),
    "voc_polygon.xml": voc_file(
        WIDER_BOX
        + "<polygon>{}</polygon>".format(
            "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(CORNERS_DRAWN, 1))
        )
    ),
    "via.json": via_file(VIA_BOX),
    "via_project.json": {
        "_via_settings": {},
        "_via_img_metadata": via_file(
            {"name": "polygon", "all_points_x": FLAT[::2], "all_points_y": FLAT[1::2]}
        ),
    },
    "via_1.json": {"a.jpg1": {"filename": "a.jpg", "regions": {"0": {"shape_attributes": VIA_BOX}}}},
    "via.csv": "#filename,file_size,region_shape_attributes,region_attributes\n"
    + 'a.jpg,1,"{}","{{}}"'.format(json.dumps(VIA_BOX).replace('"', '""')),
    "tensorflow.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\nimages/a.jpg,200,100,p,20,10,100,50",
    "own_size.csv": "File Name,x_min,y_min,x_max,y_max,width,height\nimages/a.jpg,20,10,100,50,80,40",
    "makesense.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
    "p,20,10,80,40,images/a.jpg,200,100",
}


@pytest.mark.parametrize("name", BOXES)
def test_a_box_becomes_the_same_four_corners(name, tmp_path):
    blank_image(tmp_path / "images/a.jpg")
    blank_image(tmp_path / "oriented/images/a.jpg")
    save(tmp_path / "data.yaml", "names: [plate]")
    location = save(tmp_path / name, BOXES[name])

    read = read_labels(location.parent if name.endswith(".txt") else location)

    assert read.landmarks == CORNERS
    assert read.points.tolist() == [[[19.5, 9.5], [99.5, 9.5], [99.5, 49.5], [19.5, 49.5]]]


def test_corners_in_another_spelling_get_ours(tmp_path):
    names = ["Top Left", "top-right", "BOTTOM_RIGHT", "bottom left"]
    shapes = [(name, "point", [place]) for name, place in zip(names, QUAD, strict=True)]
    read = read_labels(save(tmp_path / "a.json", labelme_file(*shapes)))
    assert (read.landmarks, list(map(tuple, read.points[0] + 0.5))) == (CORNERS, QUAD)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (("eye", "circle", QUAD[:2]), "'eye' is a landmark, but is not drawn as a point"),
        ((" ", "point", QUAD[:1]), "has no name"),
    ],
)
def test_a_misdrawn_point_does_not_pass_for_a_hidden_one(shape, message, tmp_path):
    nose = ("nose", "point", QUAD[2:3])
    save(tmp_path / "a.json", labelme_file(nose, ("eye", "point", QUAD[:1])))
    save(tmp_path / "b.json", labelme_file(nose, shape) | {"imagePath": "b.jpg"})
    with pytest.raises(GabormarkError, match=rf"b\.jpg: .*{message}"):
        read_labels(tmp_path)


def test_a_turned_box_keeps_its_own_top(tmp_path):
    about_corner = save(tmp_path / "a.json", [studio_task(studio_box(50, 10, 20, 10, rotation=90))])
    about_middle = save(
        tmp_path / "a.xml", cvat_file('<box xtl="75" ytl="25" xbr="115" ybr="35" rotation="90"/>')
    )
    for location in (about_corner, about_middle):
        assert read_labels(location).points.tolist() == [
            [[99.5, 9.5], [99.5, 49.5], [89.5, 49.5], [89.5, 9.5]]
        ]


def test_several_kinds_are_listed_and_one_is_picked(tmp_path):
    document = coco_file(
        {"bbox": [1, 1, 5, 5]}, {"bbox": [7, 7, 5, 5], "category_id": 1}, categories=("plate", "car")
    )
    location = save(tmp_path / "a.json", document)
    with pytest.raises(UsageError, match=r"'plate' \(1\), 'car' \(1\). Pick one with --kind"):
        read_labels(location)
    with pytest.raises(UsageError, match=r"no object of kind 'bus'.*'plate'"):
        read_labels(location, kind="bus")
    assert read_labels(location, kind="car").points[:, 0].tolist() == [[6.5, 6.5]]


def test_an_image_whose_object_has_no_points_is_not_empty(tmp_path):
    document = coco_file(
        {"keypoints": [1, 2, 2, 3, 4, 1]}, {"keypoints": [0] * 6, "bbox": [1, 1, 5, 5], "image_id": 2}
    )
    document["images"] += [{"id": 2, "file_name": "crowd.jpg"}, {"id": 3, "file_name": "empty.jpg"}]
    labels = read_labels(save(tmp_path / "a.json", document))
    assert [(image.name, len(image.points)) for image in labels.images] == [
        ("a.jpg", 1),
        ("empty.jpg", 0),
    ]
    assert "crowd.jpg" in labels.notes[0]


def test_ungrouped_points_go_to_their_boxes_even_from_just_outside(tmp_path):
    points = [("eye", 11, 12), ("eye", 61, 12), ("nose", 31, 15), ("nose", 65, 15)]
    boxes = [("face", "rectangle", [[x, 10], [x + 20, 30]]) for x in (10, 60)]
    document = labelme_file(*boxes, *((name, "point", [[x, y]]) for name, x, y in points))
    assert read_labels(save(tmp_path / "a.json", document)).points[..., 0].tolist() == [
        [10.5, 30.5],
        [60.5, 64.5],
    ]


def test_a_forgotten_box_does_not_make_an_image_empty(tmp_path):
    points = [studio_point("eye", 12, 12), studio_point("nose", 14, 14)]
    tasks = [studio_task(studio_box(10, 10, 9, 9), *points), studio_task(*points, data={"image": "b.jpg"})]
    assert len(read_labels(save(tmp_path / "a.json", tasks), kind="face").points) == 2


def test_label_studio_relations_group_points(tmp_path):
    results = [studio_box(0, 0, 90, 90, id=box) for box in "AB"]
    for box, x in (("A", 10), ("B", 50)):
        for name in ("eye", "nose"):
            results.append(studio_point(name, x, len(name), id=box + name))
            results.append({"type": "relation", "from_id": box, "to_id": box + name})
    read = read_labels(save(tmp_path / "a.json", [studio_task(*results)]))
    assert read.points[..., 0].tolist() == [[19.5, 19.5], [99.5, 99.5]]


def test_label_studio_takes_the_last_word_on_each_finished_task(tmp_path):
    old, new = (studio_task(studio_box(x, 10, 9, 9))["annotations"][0] for x in (10, 20))
    tasks = [
        studio_task(annotations=[{**new, "updated_at": "2026-02"}, {**old, "updated_at": "2026-01"}]),
        studio_task(annotations=[{**old, "was_cancelled": True}], data={"image": "skipped.jpg"}),
        studio_task(annotations=[], predictions=[old], data={"image": "waiting.jpg"}),
    ]
    (image,) = read_labels(save(tmp_path / "a.json", tasks)).images
    assert (image.name, image.points[0, 0, 0]) == ("a.jpg", 39.5)


ENTITIES = '<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><annotations>&d;</annotations>'
TWO_NOSES = labelme_file(("nose", "point", [[1, 1]]), ("nose", "point", [[9, 9]]))
FIVE_AND_FOUR = labelme_file(("p", "polygon", QUAD), ("p", "polygon", [*QUAD, (5, 30)]))
REFUSED = [
    ("a.xml", ENTITIES, "declares XML entities"),
    ("a.xml", "<a>" * 100 + "</a>" * 100, "nested past the limit of 32"),
    ("a.xml", "<annotations><image>", "line 1"),
    ("a.xml", "<labels/>", "not CVAT's, VOC's or dlib's"),
    ("a.xml", "<annotations><meta><mode>annotation</mode></meta><track/></annotations>", "CVAT for images"),
    ("a.xml", voc_file(f"{VOC_BOX}<keypoints/>"), "the shape 'keypoints' cannot be used"),
    ("a.xml", voc_file("<bndbox><xmin>1</xmin></bndbox>"), "'ymin' is missing"),
    ("a.json", via_file({"name": "circle"}), "the shape 'circle' cannot be used"),
    ("a.json", coco_file({"bbox": [1, 1, 5, 5], "segmentation": {"counts": "x"}}), "'mask' cannot.*--boxes"),
    ("a.json", coco_file({"bbox": [1, 1, 5, 5], "segmentation": [FLAT, FLAT]}), "several polygons"),
    ("a.json", coco_file({"bbox": [1, 1, 5, 5], "segmentation": [[*FLAT, 9, 30]]}), "5 corners.*--boxes"),
    ("a.json", coco_file({"bbox": [1, 1, 5, 5], "keypoints": [0] * 6}), "no labelled points"),
    ("a.json", {"items": [], "categories": {}}, "Datumaro's JSON, which is not read. Export"),
    ("a.json", {"size": {}, "objects": []}, "Supervisely"),
    ("a.json", [{"image": "a.jpg", "annotations": []}], "Create ML"),
    ("a.json", [studio_task({"type": "videorectangle", "value": {}})], "video regions"),
    ("a.json", [studio_task(*(studio_box(1, 1, 9, 9, to_name=name) for name in "AB"))], "several images"),
    ("a.ndjson", "{}", "JSON lines"),
    ("a.csv", "image,annotator,annotation_id,label", "Label Studio's CSV"),
    ("a.txt", "0 .5 .5 .1 .1", "YOLO's file for one image"),
    ("a.tps", "LM=3\n1 2\nIMAGE=a.jpg", "specimen 1.*LM=3 is followed by 1 points"),
    ("a.tps", "LM3=1\n1 2 3\nIMAGE=a.jpg", "2D landmarks"),
    ("a.tps", "LM=1\n5 5\nIMAGE=a.jpg", "its labels need its size"),
    ("a.yaml", "Task: mice\nbodyparts: [nose]", "DeepLabCut project.*labeled-data"),
    (
        "a.xml",
        cvat_file('<points label="p" points="1,2;x,4"/>'),
        "image a.jpg: the coordinates cannot be read",
    ),
    ("a.xml", cvat_file('<box label="p" xtl="1"/>'), "'ytl' is missing"),
    ("a.xml", cvat_file('<points points="1,2;3,4"/><points points="1,2;3,4;5,6"/>'), "3 points in order"),
    ("a.json", "[" * 5000 + "]" * 5000, "recursion limit"),
    ("a.json", '{"images": [', "line 1"),
    ("a.json", '{"images": [{"id": 1}]}', "at images/0/file_name"),
    ("a.json", coco_file({"keypoints": [1, 2]}), "annotations/0.*triples"),
    ("a.json", coco_file({"image_id": 9}), "image_id or category_id"),
    ("a.json", coco_file(), "holds no labelled points"),
    ("a.json", [{"image": "a.jpg", "annotation_id": 1}], "JSON-MIN"),
    ("a.json", TWO_NOSES, "a.jpg: an object has two points named 'nose'"),
    ("a.json", FIVE_AND_FOUR, "a.jpg: a polygon has 5 corners"),
    ("a.pts", "version: 1\nn_points: 3\n{\n1 2\n}", "says that it has 3 points, but has 1"),
    ("a.yaml", "names: !!python/object/apply:os.getcwd []", "line 1"),
    ("a.zip", "PK", "Unzip it"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_bad_file_is_refused_with_its_name_and_the_cause(name, content, message, tmp_path):
    with pytest.raises(GabormarkError, match=message) as raised:
        read_labels(save(tmp_path / name, content))
    assert name in str(raised.value)


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    with pytest.raises(GabormarkError, match="past the limit of 300 MB"):
        read_labels(tmp_path / "a.json")


def test_a_folder_of_splits_is_not_merged(tmp_path):
    for name in ("train.json", "test.json"):
        save(tmp_path / name, BOXES["coco.json"])
    with pytest.raises(GabormarkError, match=r"several label files: test\.json, train\.json"):
        read_labels(tmp_path)


REAL = [
    ("coco/person17.json", None, (12, 17), "nose", (367, 81)),
    ("coco/fly.json", None, (2, 32), "head", (146, 95)),
    ("coco/datumaro.json", None, (1, 2), "p03", (4, 1)),
    ("cvat/estop.xml", None, (19, 5), "p05", (392.91, 348.91)),
    ("cvat/skeleton.xml", "skeleton", (2, 4), "1", (np.nan, np.nan)),
    ("labelme/primitives.json", "polygon", (1, 4), "top_right", (197.5, 320.5)),
    ("labelstudio/keypoints.json", "person", (1, 3), "nose", (138.7, 67.866)),
    ("dlib/faces68.xml", None, (18, 68), "00", (100, 208)),
    ("pts/tongue.pts", None, (1, 19), "p01", (323.77, 672.85)),
    ("deeplabcut/CollectedData_Mackenzie.csv", None, (55, 5), "Hand", (185.252, 610.362)),
    ("yolo_pose/xy/data.yaml", None, (1, 3), "p03", (99.5, 59.5)),
    ("yolo_pose/roboflow", None, (1, 16), "p01", (72.365, 24.637)),
]


@pytest.mark.parametrize(("name", "kind", "shape", "landmark", "first"), REAL, ids=[case[0] for case in REAL])
def test_real_exports(name, kind, shape, landmark, first, shared_data, tmp_path):
    for image in ("a.jpg", "1.jpg") if "yolo" in name else ():
        blank_image(tmp_path / image)
    read = read_labels(shared_data / "formats" / name, kind=kind, images=str(tmp_path))
    assert read.points.shape[:2] == shape
    np.testing.assert_allclose(read.points[0, read.landmarks.index(landmark)], first, atol=1e-3)


def test_a_real_triangle_is_refused(shared_data):
    location = shared_data / "formats/labelstudio/polygon_closed.json"
    with pytest.raises(GabormarkError, match="a polygon has 3 corners"):
        read_labels(location)
