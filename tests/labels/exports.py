"""The same labels as each tool would export them, listed in a shuffled order.

Each writer takes a folder that holds images/, and returns what a user would give as LABELS.
"""

import json
import random
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

WRITERS = {}
UNNAMED = {"yolo_unnamed", "pts"}


def writer(function):
    WRITERS[function.__name__] = function
    return function


def shuffled(items):
    items = list(items)
    random.Random(len(items)).shuffle(items)
    return items[::-1] if len(items) == 2 else items


def objects_of(labels, image):
    """Each object as {landmark: (x, y)}, without its hidden points."""
    return [
        dict(
            shuffled(
                (name, p.tolist()) for name, p in zip(labels.landmarks, points, strict=True) if p[0] == p[0]
            )
        )
        for points in shuffled(image.points)
    ]


def file_name(image):
    return Path(image.name).name


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Element):
        ElementTree(content).write(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def cells(points, names):
    return [str(value) for name in names for value in points.get(name, ("", ""))]


@writer
def long_csv(folder, labels, size):
    rows = [f"{image.name}" for image in labels.images if not len(image.points)]
    for image in labels.images:
        for number, points in enumerate(objects_of(labels, image)):
            rows += [f"{image.name},{name},{x},{y},{number}" for name, (x, y) in points.items()]
    return save(folder / "long.csv", "\n".join(["image,landmark,x,y,object", *shuffled(rows)]))


@writer
def wide_csv(folder, labels, size):
    names = shuffled(labels.landmarks)
    rows = [["image", *(f"{name}_{axis}" for name in names for axis in "xy")]]
    for image in shuffled(labels.images):
        rows += [[image.name, *cells(points, names)] for points in objects_of(labels, image) or [{}]]
    return save(folder / "wide.csv", "\n".join(map(",".join, rows)))


@writer
def coco(folder, labels, size):
    names, images = shuffled(labels.landmarks), shuffled(labels.images)
    annotations = [
        {
            "image_id": number,
            "category_id": 7,
            "bbox": [1, 1, 5, 5],
            "keypoints": [v for name in names for v in ([*points[name], 2] if name in points else [0, 0, 0])],
        }
        for number, image in enumerate(images)
        for points in objects_of(labels, image)
    ]
    document = {
        "images": [{"id": number, "file_name": file_name(image)} for number, image in enumerate(images)],
        "annotations": shuffled(annotations),
        "categories": [{"id": 7, "name": "plate", "keypoints": names}],
    }
    return save(folder / "annotations" / "person_keypoints_default.json", document)


@writer
def cvat(folder, labels, size):
    root = Element("annotations")
    for image in shuffled(labels.images):
        element = SubElement(root, "image", name=file_name(image))
        for points in objects_of(labels, image):
            skeleton = SubElement(element, "skeleton", label="plate")
            for name in shuffled(labels.landmarks):
                place = "{},{}".format(*np.add(points.get(name, (9, 9)), 0.5))
                SubElement(skeleton, "points", label=name, points=place, outside=str(int(name not in points)))
    return save(folder / "annotations.xml", root)


@writer
def label_studio(folder, labels, size):
    tasks = []
    for image in shuffled(labels.images):
        results = []
        for number, points in enumerate(objects_of(labels, image)):
            box = {"x": 1, "y": 1, "width": 9, "height": 9, "rectanglelabels": ["plate"]}
            results.append({"id": f"box{number}", "type": "rectanglelabels", "value": box})
            for name, place in points.items():
                x, y = (np.array(place) + 0.5) / size * 100
                value = {"x": x, "y": y, "keypointlabels": [name]}
                results.append({"type": "keypointlabels", "parentID": f"box{number}", "value": value})
        results = [{**result, "original_width": size[0], "original_height": size[1]} for result in results]
        address = f"/data/upload/3/0a1b2c3d-{file_name(image)}"
        tasks.append({"data": {"img": address}, "annotations": [{"result": shuffled(results)}]})
    return save(folder / "project-3.json", tasks)


@writer
def labelme(folder, labels, size):
    for image in labels.images:
        shapes = [
            {"label": name, "points": [[x + 0.5, y + 0.5]], "shape_type": "point", "group_id": number}
            for number, points in enumerate(objects_of(labels, image))
            for name, (x, y) in points.items()
        ]
        document = {"imagePath": f"..\\images\\{file_name(image)}", "shapes": shuffled(shapes)}
        save((folder / "labelme" / file_name(image)).with_suffix(".json"), document)
    return folder / "labelme"


@writer
def yolo_unnamed(folder, labels, size, names=None):
    for image in labels.images:
        lines = []
        for points in objects_of(labels, image):
            fractions = {name: (np.array(place) + 0.5) / size for name, place in points.items()}
            triples = [
                "{} {} 2".format(*fractions[n]) if n in points else "0 0 0" for n in names or labels.landmarks
            ]
            lines.append(f"0 0.5 0.5 0.2 0.2 {' '.join(triples)}\n")
        save((folder / "labels" / file_name(image)).with_suffix(".txt"), "".join(lines))
    settings = f"train: images\nkpt_shape: [{len(labels.landmarks)}, 3]\nnames:\n  0: plate\n"
    return save(folder / "data.yaml", settings + (f"kpt_names:\n  0: {names}\n" if names else ""))


@writer
def yolo(folder, labels, size):
    return yolo_unnamed(folder, labels, size, shuffled(labels.landmarks))


@writer
def dlib(folder, labels, size):
    root = Element("dataset")
    images = SubElement(root, "images")
    for image in shuffled(labels.images):
        element = SubElement(images, "image", file=image.name)
        for points in objects_of(labels, image):
            box = SubElement(element, "box", top="1", left="1", width="9", height="9")
            for name, (x, y) in points.items():
                SubElement(box, "part", name=name, x=str(x), y=str(y))
    return save(folder / "dlib.xml", root)


@writer
def pts(folder, labels, size):
    for image in labels.images:
        for number, points in enumerate(shuffled(image.points) or [np.empty((0, 2))]):
            lines = "".join(f"{x + 1} {y + 1}\n" for x, y in points)
            name = Path(image.name).stem + (f"_{number + 1}" if number else "")
            save(folder / "images" / f"{name}.pts", f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n")
    return folder / "images"


@writer
def deeplabcut(folder, labels, size):
    """It has no way to label an image as empty."""
    names = shuffled(labels.landmarks)
    columns = [(animal, name, axis) for animal in ("one", "two") for name in names for axis in "xy"]
    rows = [["scorer", "", *["me"] * len(columns)]]
    for at, title in enumerate(("individuals", "bodyparts", "coords")):
        rows.append([title, "", *(column[at] for column in columns)])
    for image in shuffled(labels.images):
        first, second, *_ = [*objects_of(labels, image), {}, {}]
        rows.append(["images", file_name(image), *cells(first, names), *cells(second, names)])
    return save(folder / "labeled-data" / "video" / "CollectedData_me.csv", "\n".join(map(",".join, rows)))
