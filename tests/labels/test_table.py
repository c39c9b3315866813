import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import LabelledImage, LabelSet
from gabormark.data.labels.write import labels_csv
from gabormark.errors import GabormarkError

CLEAN = """image,landmark,x,y,group
shots/é 1.jpg,eye,1201.5,20.25,ann
shots/é 1.jpg,nose,30,40.125,ann
shots/2.jpg,eye,,,bo
shots/2.jpg,nose,7,8,bo
shots/3.jpg,,,,
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25").replace(".125", ",125")
SAVED = {
    "semicolons and decimal commas": EUROPEAN,
    "thousands separators": EUROPEAN.replace("1201", "1.201"),
    "spaces between thousands": EUROPEAN.replace("1201", "1\u00a0201"),
    "quoted thousands": CLEAN.replace("1201.5", '"1,201.5"'),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "header case and spaces": CLEAN.replace("image,landmark,x", " Image , LANDMARK, X "),
    "title and blank rows": "Labels; March, 2026\n,,,,\n\n" + CLEAN.replace("bo\n", "bo\n,,,,\n\n"),
    "separator line": "sep=;\n" + EUROPEAN,
    "Windows paths": CLEAN.replace("shots/", ".\\shots\\"),
    "paths of another machine": CLEAN.replace("shots/", "C:\\Users\\Ann\\shots\\"),
    "a pandas index and NaN": "".join(
        f"{n or ''},{row}\n" for n, row in enumerate(CLEAN.split("\n")[:-1])
    ).replace("eye,,", "eye,NaN,NA"),
    "-1 for a hidden point": CLEAN.replace("eye,,", "eye,-1,-1"),
    "COCO's zeros for a hidden point": "image,eye_x,eye_y,eye_v,nose_x,nose_y,nose_v,group\n"
    "shots/é 1.jpg,1201.5,20.25,2,30,40.125,1,ann\nshots/2.jpg,0,0,0,7,8,2,bo\nshots/3.jpg\n",
    "a column of visibility": CLEAN.replace("group", "group,Visible").replace("eye,,,bo", "eye,0,0,bo,FALSE"),
    "short and missing rows": CLEAN.replace(",,,,", "").replace("shots/2.jpg,eye,,,bo\n", ""),
    "joined files": CLEAN + CLEAN,
    "accents as macOS stores them": CLEAN.replace("é", "e\u0301"),
    "a landmark with a full stop": CLEAN.replace("eye,,", "eye.,,").replace("nose,7", "\uff4eose,7"),
    "a landmark in another case": CLEAN.replace("nose,7", "Nose,7"),
    "wide, with names for show": "image,Eye X,Eye Y,Nose X,Nose Y,group\n"
    "shots/é 1.jpg,1201.5,20.25,30,40.125,ann\nshots/2.jpg,,,7,8,bo\nshots/3.jpg\n",
    "other names for the columns": CLEAN.replace("image,landmark", "File Name,bodypart"),
    "wide, with the axis first": "id,filename,x_eye,y_eye,x_nose,y_nose,group\n"
    "1,shots/é 1.jpg,1201.5,20.25,30,40.125,ann\n2,shots/2.jpg,,,7,8,bo\n3,shots/3.jpg\n",
    "wide": "Image,Nose Y,EYE_X,eye_y,Nose X,group\n"
    "shots/é 1.jpg,40.125,1201.5,20.25,30,ann\nshots/2.jpg,8,,,7,bo\nshots/3.jpg\n",
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "shots").mkdir()
    (tmp_path / "shots/2.jpg").touch()
    (tmp_path / "shots/é 1.jpg").touch()

    def read_text(content, **options):
        (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labels(tmp_path / "labels.csv", **options)

    return read_text


def test_the_clean_file(read, tmp_path):
    labels = read(CLEAN)
    assert labels.landmarks == ("eye", "nose")
    assert [(image.name, image.group, len(image.points)) for image in labels.images] == [
        ("shots/2.jpg", "bo", 1),
        ("shots/3.jpg", "shots/3.jpg", 0),
        ("shots/é 1.jpg", "ann", 1),
    ]
    assert labels.images[0].location == str(tmp_path / "shots/2.jpg")
    np.testing.assert_array_equal(labels.points, [[[np.nan] * 2, [7, 8]], [[1201.5, 20.25], [30, 40.125]]])


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_clean_result(name, read):
    assert labels_csv(read(SAVED[name])) == labels_csv(read(CLEAN))


def test_images_may_be_in_another_folder(read, tmp_path):
    assert (
        read(CLEAN, images=str(tmp_path / "elsewhere")).images[0].location.endswith("elsewhere/shots/2.jpg")
    )
    assert read(CLEAN, images=str(tmp_path / "shots")).images[0].location == str(tmp_path / "shots/2.jpg")


def test_a_missing_image_is_never_replaced_by_its_namesake(read, tmp_path):
    (tmp_path / "2.jpg").touch()
    assert read(CLEAN.replace("shots", "gone")).images[0].location == str(tmp_path / "gone/2.jpg")


HEADER = "image,landmark,x,y\n"
REFUSED = [
    ("image;landmark;x;y\na.jpg;eye;1.234;5\n", r"line 2: '1.234' may have a decimal mark or a thousands"),
    (HEADER + 'a.jpg,eye,"1,234",5\n', "may have a decimal mark"),
    (HEADER + "a.jpg,eye,10,5,20,5\n", "line 2: 6 cells under a header of 4.*decimal commas"),
    (HEADER + "a.jpg,eye,1,2\na.jpg,eye,3,4\n", "line 3: a.jpg already has 'eye'.*'object' column"),
    (HEADER + "a.jpg,eye,1,\n", "line 2: 'eye' has only one of x and y"),
    (HEADER + "a.jpg,eye,12%,2\n", "line 2: '12%' is not a number"),
    (HEADER + "a.jpg,eye,inf,2\n", "'inf' is not a number"),
    (HEADER + "a.jpg,eye,12.03.2026,2\n", "is not a number"),
    (HEADER + "a.jpg,,1,2\n", "no landmark"),
    (HEADER + "a.jpg,eye,1,2\n,nose,3,4\n", "line 3: the row names no image"),
    (HEADER + "a.jpg,eye,1,2\nExported on Monday\n", "line 3: .* not an image's file name"),
    (HEADER + 'a.jpg,eye,1,2\n"b.jpg,eye,1,2\nc.jpg,eye,1,2\n', "line 3: .*quotation marks"),
    (HEADER + 'a.jpg,eye,1,2,\nb.jpg,eye,1,2,"\nc.jpg,eye,1,2\n', "line 3"),
    (CLEAN.replace("8,bo", '8,"bo'), "line 5: .*quotation marks"),
    (CLEAN.replace("8,bo", "8,cy"), "in the groups 'bo' and 'cy'"),
    (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
    ("image,eye_x,eye_y\na.jpg,1,2\nTotal,1,2\n", "line 3: 'Total' is not an image's file name"),
    ("image,landmark,x\n", "the header has no 'y'"),
    ("image,eye_x,nose_x,nose_y\n", "'eye' needs both"),
    ("image,landmark,x,y,X\n", "two columns are named 'x'"),
    ("image,label,x,y,width,height\n", "a box's corner, its middle or a point"),
    ("image,x_center,y_center,w,h\n", "its middle or a point"),
    ("image,xmin,ymin,xmax,ymax\na.jpg,1,2,30,\nb.jpg,1,2,30,40\n", "line 2: the box lacks a side"),
    (HEADER + "a.jpg,eye,0.25,0.5\n", "may be fractions"),
    (HEADER + "a.mp4,eye,1,2\n", "line 2: a.mp4 is a video.*'frame' column"),
    ("a.jpg,eye,1,2\n", "no header row"),
    (HEADER, "holds no labelled points"),
    ("", "no header row"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_a_doubtful_file_is_refused_with_the_cause(content, message, read):
    with pytest.raises(GabormarkError, match=rf"labels\.csv.*{message}"):
        read(content)


def test_a_point_at_the_origin_is_kept_with_a_note(read):
    labels = read(HEADER + "a.jpg,eye,0,0\na.jpg,nose,5,5\n")
    assert labels.points.tolist() == [[[0, 0], [5, 5]]]
    assert labels.notes == ("0,0 is read as a position. If the point is hidden, leave x and y empty (a.jpg)",)


def test_reading_leniently_collects_every_fault(read):
    reading = read(HEADER + "a.jpg,eye,1,2\na.jpg,eye,1,2\na.jpg,eye,5,5\nb.jpg,eye,?,1\n", strict=False)
    assert [line[:6] for line in (*reading.notes, *reading.faults)] == ["line 3", "line 4", "line 5"]


NAMES = st.text("ab=+@-'\",;<é ", min_size=1, max_size=5).filter(lambda name: name == name.strip())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(image=NAMES, landmark=NAMES, group=NAMES, x=st.integers(-9999, 9_999_999))
def test_written_labels_read_back_and_hold_no_formula(tmp_path_factory, image, landmark, group, x):
    location = tmp_path_factory.getbasetemp() / "written.csv"
    points = np.array([[[x / 1000, 1.234]]])
    location.write_bytes(
        labels_csv(LabelSet((landmark,), (LabelledImage(f"{image}.jpg", "", points, group),)))
    )

    read = read_labels(location)

    assert (read.landmarks, read.images[0].name, read.images[0].group) == ((landmark,), f"{image}.jpg", group)
    assert read.points.tolist() == points.tolist()
    assert not any(
        cell[0] in "=+@-" for row in csv.reader(location.read_text().splitlines()) for cell in row[:2]
    )
