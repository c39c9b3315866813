"""The least that each tool would write about one image, a.jpg, of 200×100 pixels."""

import cv2
import numpy as np


def blank_image(path, width=200, height=100):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.zeros((height, width), np.uint8))


def studio_task(*results, **fields):
    sized = [{"original_width": 200, "original_height": 100, **result} for result in results]
    return {"data": {"image": "a.jpg"}, "annotations": [{"result": sized}], **fields}


def studio_point(name, x, y, **fields):
    return {"type": "keypointlabels", "value": {"x": x, "y": y, "keypointlabels": [name]}, **fields}


def studio_box(x, y, width, height, **fields):
    value = {"x": x, "y": y, "width": width, "height": height, "rectanglelabels": ["face"]}
    return {"type": "rectanglelabels", "value": {**value, "rotation": fields.pop("rotation", 0)}, **fields}


def coco_file(*annotations, categories=("plate",)):
    return {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(categories)],
        "annotations": [{"image_id": 1, "category_id": 0, **annotation} for annotation in annotations],
    }


def labelme_file(*shapes):
    shapes = [{"label": label, "shape_type": tool, "points": points} for label, tool, points in shapes]
    return {"imagePath": "a.jpg", "shapes": shapes}


def cvat_file(inside):
    return f'<annotations><image name="a.jpg">{inside}</image></annotations>'


def voc_file(inside, name="a.jpg"):
    size = "<size><width>200</width><height>100</height></size>"
    return (
        f"<annotation><filename>{name}</filename>{size}<object><name>p</name>{inside}</object></annotation>"
    )


def via_file(*shapes, **attributes):
    regions = [{"shape_attributes": shape, "region_attributes": attributes} for shape in shapes]
    return {"a.jpg1": {"filename": "a.jpg", "size": 1, "regions": regions}}
