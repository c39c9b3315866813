"""Labels against their images: stated sizes, turns, names, and frames of videos."""

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from gabormark.commands.check_labels import check_labels
from gabormark.commands.convert_labels import convert_labels
from gabormark.commands.evaluate import evaluate
from gabormark.commands.training import read_grey, with_stills
from gabormark.data.labels.read import read_labels
from gabormark.engine.cluster import open_cluster
from gabormark.errors import GabormarkError
from tests.labels.exports import save
from tests.labels.snippets import (
    blank_image,
    coco_file,
    labelme_file,
    studio_box,
    studio_task,
    voc_file,
)

BOX = "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>100</xmax><ymax>50</ymax></bndbox>"
SIZED = {"images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}]}
STATING_A_SIZE = {
    "coco.json": coco_file({"bbox": [20, 10, 80, 40]}) | SIZED,
    "a.json": labelme_file(("p", "rectangle", [[20, 10], [100, 50]]))
    | {"imageWidth": 200, "imageHeight": 100},
    "studio.json": [studio_task(studio_box(10, 10, 40, 40))],
    "cvat.xml": '<annotations><image name="a.jpg" width="200" height="100">'
    '<box label="p" xtl="20" ytl="10" xbr="100" ybr="50"/></image></annotations>',
    "a.xml": voc_file(BOX),
    "a.csv": "filename,width,height,xmin,ymin,xmax,ymax\na.jpg,200,100,20,10,100,50",
}


def turned_photo(path, orientation, size=(200, 100)):
    """It has one bright pixel, stored at 30,20. Returns where a viewer shows that."""
    image, exif = Image.new("L", size), Image.Exif()
    image.putpixel((30, 20), 255)
    exif[0x0112] = orientation
    image.save(path, exif=exif, quality=100)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    return list(np.unravel_index(shown.argmax(), shown.shape)[::-1])


def keypoints_file(*images):
    """From a name, a stated size and a point for each image."""
    document = coco_file(*({"image_id": at, "keypoints": [*image[2], 2]} for at, image in enumerate(images)))
    listed = [
        {"id": at, "file_name": name, "width": w, "height": h} for at, (name, (w, h), _) in enumerate(images)
    ]
    return document | {"images": listed}


@pytest.mark.parametrize("name", STATING_A_SIZE)
def test_a_stated_size_is_held_against_the_images_own(name, tmp_path, caplog):
    location = save(tmp_path / name, STATING_A_SIZE[name])
    blank_image(tmp_path / "a.jpg", 400, 200)
    assert read_labels(location).points[0, ::2].tolist() == [[39.5, 19.5], [199.5, 99.5]]
    assert "labelled at 200×100, but the image is 400×200, so the points are scaled" in caplog.text

    turned_photo(tmp_path / "a.jpg", 6)
    assert read_labels(location).points[0, ::2].tolist() == [[49.5, 19.5], [89.5, 99.5]]

    for size in ((100, 200), (200, 200)):
        blank_image(tmp_path / "a.jpg", *size)
        with pytest.raises(GabormarkError, match="may have been cropped, stretched or turned"):
            read_labels(location)


def test_labels_on_the_stored_frame_give_those_on_the_shown_one(tmp_path):
    shown = {f"{turn}.jpg": turned_photo(tmp_path / f"{turn}.jpg", turn) for turn in range(1, 9)}
    sizes = [(200, 100)] * 4 + [(100, 200)] * 4
    as_stored = keypoints_file(*((name, (200, 100), (30, 20)) for name in shown))
    as_shown = keypoints_file(*zip(shown, sizes, np.array([*shown.values()]).tolist(), strict=True))
    for document, notes in ((as_stored, 1), (as_shown, 0)):
        read = read_labels(save(tmp_path / "a.json", document))
        assert (read.points[:, 0].tolist(), len(read.notes)) == ([*shown.values()], notes)

    mixed = [
        ("6.jpg", (200, 100), (30, 20)),
        ("8.jpg", (100, 200), (20, 169)),
        ("3.jpg", (200, 100), (30, 20)),
    ]
    with pytest.raises(GabormarkError, match=r"3\.jpg: its EXIF turns it.*in doubt"):
        read_labels(save(tmp_path / "a.json", keypoints_file(*mixed)))


def test_points_outside_a_stated_size_show_that_it_is_wrong(tmp_path):
    blank_image(tmp_path / "a.jpg", 400, 200)
    with pytest.raises(GabormarkError, match="lie outside the first size"):
        read_labels(save(tmp_path / "a.json", keypoints_file(("a.jpg", (200, 100), (300, 20)))))


def test_fractions_are_of_the_image_as_it_is_decoded(tmp_path):
    save(tmp_path / "a.txt", "0 .5 .5 1 1")
    turned_photo(tmp_path / "a.jpg", 6)
    assert read_labels(tmp_path).points[0, 2].tolist() == [99.5, 199.5]

    Image.new("L", (200, 100)).save(tmp_path / "a.jpg", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    height, width = read_grey(str(tmp_path / "a.jpg")).shape
    assert read_labels(tmp_path).points[0, 2].tolist() == [width - 0.5, height - 0.5]


def test_tps_counts_upward_and_keeps_pixels(tmp_path):
    for name in ("a.png", "b.png"):
        blank_image(tmp_path / name)
    text = "LM=2\r\n50.0 70.0\r\n150,0 40,0\r\nIMAGE=C:\\wings\\a.png\r\nID=0\r\nSCALE=0.01\r\n"
    text += "lm=2\r\n-1 -1\r\n10 10\r\nCURVES=1\r\nPOINTS=1\r\n5 5\r\nID=b\r\nLM=0\r\nIMAGE=a.png\r\n"
    read = read_labels(save(tmp_path / "wings.TPS", text))
    np.testing.assert_array_equal(read.points, [[[49.5, 29.5], [149.5, 59.5]], [[np.nan] * 2, [9.5, 89.5]]])
    assert "curves" in read.notes[0]


@pytest.mark.parametrize("name", ["car.json", "Annotations/car.xml"])
def test_a_renamed_pair_is_read_with_a_note(name, tmp_path):
    folder = "JPEGImages/" if name.endswith(".xml") else ""
    for image in ("car.png", "a.jpg"):
        blank_image(tmp_path / folder / image)
    save(tmp_path / name, STATING_A_SIZE["a" + name[name.index(".") :]])
    for given in (tmp_path, tmp_path / name):
        read = read_labels(given)
        assert [image.location for image in read.images] == [str(tmp_path / folder / "car.png")]
        assert "names another image" in read.notes[0]


@pytest.mark.parametrize("name", ["a\rb.png", "a\\b.png", " a.png", "\ta.png", " b/a#1.png"])
def test_odd_names_pass_through_convert_unchanged(name, tmp_path):
    for image in (name, "a.png", "a/b.png"):
        blank_image(tmp_path / image)
    source = save(tmp_path / "a.json", keypoints_file((name, (200, 100), (5, 6)), ("a.png", (0, 0), (7, 8))))
    read = read_labels(convert_labels([source], tmp_path / "a.csv").location)
    assert {image.name: image.points[0, 0, 0] for image in read.images} == {name: 5, "a.png": 7}


@pytest.fixture
def clip(tmp_path):
    """Sixty frames of 64×32 pixels. Frame n is n times four grey levels bright."""
    with av.open(tmp_path / "gate.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=64, height=32, pix_fmt="gray")
        for number in range(60):
            frame = av.VideoFrame.from_ndarray(np.full((32, 64), 4 * number, np.uint8), "gray")
            frame.color_range = 2
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return tmp_path / "gate.mkv"


FRAMES_CSV = (
    "image,frame,landmark,x,y\ngate.mkv,3,eye,5,6\ngate.mkv,3,nose,9,6\ngate.mkv,7\ngate.mkv,55,eye,5,8\n"
)


def test_a_csv_names_frames_which_check_convert_and_training_read(clip, tmp_path, scheduler):
    checked = check_labels(save(tmp_path / "a.csv", FRAMES_CSV), sheet=tmp_path / "sheet.png")
    labels = read_labels(convert_labels([tmp_path / "a.csv"], tmp_path / "out/b.csv").location)

    assert (checked.faults, checked.doubts) == ((), ())
    assert [image.location for image in labels.images] == [f"{clip}#{frame}" for frame in (3, 7, 55)]
    assert labels.images[0].group == labels.images[1].group != labels.images[2].group
    with (
        open_cluster(None, scheduler) as cluster,
        with_stills(labels, cluster, beside=f"{tmp_path}/m") as stills,
    ):
        assert [round(read_grey(image.location).mean() / 4) for image in stills.images] == [3, 7, 55]
    assert not list(tmp_path.glob("m.*"))

    checked = check_labels(save(tmp_path / "a.csv", FRAMES_CSV + "gate.mkv,60"), sheet=tmp_path / "sheet.png")
    assert checked.faults == ("gate.mkv#60: the video has no such frame, or the frame is damaged",)


def test_convert_keeps_a_videos_first_frame_in_its_neighbours_group(clip, tmp_path):
    source = save(tmp_path / "a.csv", FRAMES_CSV + "gate.mkv,0\n")
    labels = read_labels(convert_labels([source], tmp_path / "out/b.csv").location)
    assert [image.group for image in labels.images] == ["../gate.mkv#0"] * 3 + ["../gate.mkv#50"]


def test_evaluate_reads_frames(clip, ready_model, tmp_path, scheduler):
    rows = [f"gate.mkv,{frame},{row}" for frame in (3, 99) for row in ("top_left,5,6", "bottom_right,40,20")]
    labels = save(tmp_path / "a.csv", "\n".join(["video,frame,landmark,x,y", *rows]))
    evaluation = evaluate(ready_model, labels, scheduler=scheduler)
    assert (len(evaluation.measures.found), list(evaluation.unreadable)) == (2, ["gate.mkv#99"])


def cvat_task(inside, source="<source>gate.mkv</source>"):
    size = "<original_size><width>64</width><height>32</height></original_size>"
    task = f"<task><mode>interpolation</mode>{size}{source}</task>"
    return f"<annotations><meta>{task}</meta>{inside}</annotations>"


def cvat_track(*shapes):
    """From the frame, the keyframe flag and the outside flag of each box. It moves a pixel a frame."""
    box = '<box frame="{0}" keyframe="{1}" outside="{2}" xtl="{0}" ytl="2" xbr="40" ybr="20"/>'
    return f'<track label="plate">{"".join(box.format(*shape) for shape in shapes)}</track>'


@pytest.mark.parametrize("source", ["<source>gate.mkv</source>", ""])
def test_cvats_tracks_give_their_keyframes(source, clip, tmp_path):
    tracks = cvat_track((2, 1, 0), (3, 0, 0), (4, 0, 0), (5, 1, 1)) + cvat_track((4, 1, 0))
    read = read_labels(save(tmp_path / "a.xml", cvat_task(tracks.replace('"40"', '"50"', 3), source)))
    assert [(image.location, image.points[:, 0, 0].tolist()) for image in read.images] == [
        (f"{clip}#2", [1.5]),
        (f"{clip}#4", [3.5, 3.5]),
    ]
    assert "1 interpolated frames are left out" in read.notes[-1]


def test_a_cvat_video_task_for_images_takes_its_stills_or_else_its_video(clip, tmp_path):
    image = '<image name="frame_000007"><box label="p" xtl="1" ytl="2" xbr="9" ybr="8"/></image>'
    location = save(tmp_path / "a.xml", cvat_task(image))
    assert read_labels(location).images[0].location == f"{clip}#7"
    blank_image(tmp_path / "images/frame_000007.PNG")
    assert read_labels(location).images[0].location == str(tmp_path / "images/frame_000007.PNG")


def test_sleap_gives_the_users_instances(clip, tmp_path):
    sio = pytest.importorskip("sleap_io")
    skeleton, points = sio.Skeleton(["nose", "tail"]), np.array([[5.5, 6], [np.nan, np.nan]])
    video = sio.Video("D:/mice/gate.mkv", backend_metadata={"shape": [60, 16, 32, 1]}, open_backend=False)
    frames = [
        sio.LabeledFrame(video, 3, [sio.Instance.from_numpy(points, skeleton)]),
        sio.LabeledFrame(video, 4, [sio.PredictedInstance.from_numpy(points, skeleton)]),
        sio.LabeledFrame(video, 5, is_negative=True),
    ]
    sio.save_slp(sio.Labels(frames), str(tmp_path / "a.slp"))
    read = read_labels(tmp_path / "a.slp")
    assert [(image.location, image.points.tolist()) for image in read.images] == [
        (f"{clip}#3", [[[11.5, 12.5]]]),
        (f"{clip}#5", []),
    ]
    with pytest.raises(GabormarkError, match="cannot be read as SLEAP's"):
        read_labels(save(tmp_path / "b.slp", "text"))
