import pytest

from gabormark.data.labels.read import read_labels
from gabormark.errors import GabormarkError
from tests.labels.exports import save
from tests.labels.snippets import blank_image

NAMES = "names: [plate]\n"
TRAIN, VAL = "0 0.5 0.5 0.5 0.2\n", "0 0.5 0.5 0.2 0.2\n"
# What the user gives, the folders of the images and of the labels with {} for the split, and other files.
LAYOUTS = {
    "images by split": (
        "data.yaml",
        "images/{}",
        "labels/{}",
        {"data.yaml": "train: images/train\nval: images/val\nnc: 1"},
    ),
    "a path": (
        "data.yaml",
        "data/{}/images",
        "data/{}/labels",
        {"data.yaml": NAMES + "path: data\ntrain: train/images\nval: val/images"},
    ),
    "a path of another machine": (
        "data.yaml",
        "{}/images",
        "{}/labels",
        {"data.yaml": NAMES + "path: C:\\sets\\plates\ntrain: train\nval: val"},
    ),
    "the folder of data sets": (
        "code/plates.yaml",
        "datasets/p/images/{}",
        "datasets/p/labels/{}",
        {"code/plates.yaml": NAMES + "path: p\ntrain: [images/train]\nvalidation: images/val"},
    ),
    "paths that leave the folder": (
        "code/a.yml",
        "images/{}/day",
        "labels/{}/day",
        {"code/a.yml": NAMES + "train: ../images/train\nval: ../images/val"},
    ),
    "a YAML file of any name": (
        ".",
        "images/{}",
        "labels/{}",
        {"plates.yaml": NAMES + "train: images/train\nval: images/val", "other.yaml": "lr: 1"},
    ),
    "labels beside images": ("data.yaml", "{}", "{}", {"data.yaml": NAMES + "train: train\nval: val"}),
    "lists of images": (
        ".",
        "images/{}",
        "labels/{}",
        {
            "data.yaml": NAMES + "path: .\ntrain: train.txt\nval: val.txt",
            "train.txt": "data/images/train/a.png\n",
            "val.txt": "./images/val/a.png",
        },
    ),
    "Darknet": (
        "obj.data",
        "obj_{}_data",
        "obj_{}_data",
        {"obj.names": "plate\n", "obj.data": "classes = 1", "train.txt": "data/obj_train_data/a.png"},
    ),
    "classes.txt and notes.json": (
        ".",
        "images/{}",
        "labels/{}",
        {"classes.txt": "plate\n", "notes.json": "{}"},
    ),
    "labelImg": (".", "{}", "{}", {"train/classes.txt": "plate\n", "val/classes.txt": "plate\n"}),
    "no names": (".", "{}/images", "{}/labels", {"README.roboflow.txt": "Plates"}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_each_split_its_own_object(name, tmp_path):
    given, images, labels, others = LAYOUTS[name]
    for split, row in (("train", TRAIN), ("val", VAL)):
        blank_image(tmp_path / images.format(split) / "a.png")
        save(tmp_path / labels.format(split) / "a.txt", row)
    for file, text in others.items():
        save(tmp_path / file, text)
    kind = "class_0" if name in ("images by split", "no names") else "plate"

    for split, top_left in (("train", [49.5, 39.5]), ("val", [79.5, 39.5])):
        read = read_labels(tmp_path / given, kind=kind, held_out=split == "val")
        assert [image.location for image in read.images] == [str(tmp_path / images.format(split) / "a.png")]
        assert (read.points[:, 0].tolist(), read.notes) == ([top_left], ())


def test_yolo_keeps_its_splits_apart(tmp_path):
    for split in ("train", "valid"):
        blank_image(tmp_path / split / "images/a.png")
        save(tmp_path / split / "labels/a.txt", "0 .5 .5 .1 .1 .1 .2 0 0 .3 .4")
    settings = "train: ../train/images\nval: ../valid/images\nkpt_shape: [3, 2]\nnames: [a]"
    location = save(tmp_path / "data.yaml", settings)

    def names(*arguments, **options):
        return [image.name for image in read_labels(*arguments, **options).images]

    assert names(location) == names(tmp_path) == ["train/images/a.png"]
    assert names(location, held_out=True) == names(tmp_path / "valid/labels") == ["valid/images/a.png"]
    assert read_labels(location).landmarks == ("p01", "p03")


def test_images_with_no_label_file_are_counted_and_named(tmp_path):
    for name in "abcd":
        blank_image(tmp_path / f"images/{name}.png")
    save(tmp_path / "labels/a.txt", TRAIN)
    save(tmp_path / "labels/b.txt", "")
    read = read_labels(tmp_path)
    assert [(image.name, len(image.points)) for image in read.images] == [
        ("images/a.png", 1),
        ("images/b.png", 0),
    ]
    assert read.notes[0].endswith("give it an empty one (2 images: images/c.png, images/d.png)")


def test_classes_with_no_labels_are_refused(tmp_path):
    save(tmp_path / "notes.json", "{}")
    with pytest.raises(GabormarkError, match="No labels were found"):
        read_labels(save(tmp_path / "classes.txt", "plate"))


def test_an_oriented_box_takes_its_top_from_the_images_proportions(tmp_path):
    blank_image(tmp_path / "a.png", width=1000, height=100)
    corners = [(500, 20), (580, 40), (575, 60), (495, 40)]
    save(tmp_path / "a.txt", "0 " + " ".join(f"{x / 1000} {y / 100}" for x, y in corners))
    assert list(map(tuple, read_labels(tmp_path).points[0] + 0.5)) == corners


def test_keypoints_with_no_kpt_shape_are_never_a_polygon(tmp_path):
    blank_image(tmp_path / "a.png")
    save(tmp_path / "a.txt", "0 .5 .5 .5 .5 .25 .5 2 .75 .5 2")
    assert read_labels(tmp_path).points.tolist() == [[[49.5, 49.5], [149.5, 49.5]]]
    save(tmp_path / "a.txt", "0 .5 .5 .5 .5 .93")
    with pytest.raises(GabormarkError, match=r"line 1.*no box and no polygon"):
        read_labels(tmp_path)
