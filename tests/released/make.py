"""Store a small example of everything that a release writes. Run it once, with that release installed:

    python tests/released/make.py /data/sample && cp -r /data/sample tests/released/VERSION

Then copy the code blocks of each page of its manual to VERSION/manual/, where tests/test_docs.py runs them.
This uses only what the manual shows, so it runs on any release. Results remember where they were made.
"""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import cv2

MODIFIED = 1_772_409_600  # what every source's time of change is set to, since git keeps none
SMALL = "folds: 2\nobjects: {stages: 4, points: 8, orientations: 4}\n"


def gabormark(line):
    subprocess.run(["gabormark", *line.split()], check="score" not in line and "cubes" not in line)


def write_two_handed_labels():
    """Every second image is mirrored, and its corners keep their names."""
    with Path("train.csv").open() as file:
        rows = list(csv.DictReader(file))
    for image in sorted({row["image"] for row in rows})[::2]:
        pixels = cv2.imread(image)
        cv2.imwrite(f"{image}.png", pixels[:, ::-1])
        for row in (row for row in rows if row["image"] == image and row["x"]):
            row["image"], row["x"] = f"{image}.png", pixels.shape[1] - 1 - float(row["x"])
    with Path("two_handed.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def add_a_video_and_a_damaged_still():
    with av.open("frames/north/2026-03-02/120000.mp4", "w") as video:
        stream = video.add_stream("libx264", rate=4, width=320, height=240)
        for image in sorted(Path("test").iterdir()):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.imread(str(image)), format="bgr24")))
        video.mux(stream.encode(None))
    Path("frames/south/2026-03-02/130000.jpg").write_bytes(b"not a picture")
    for source in Path("frames").rglob("*.*"):
        os.utime(source, (MODIFIED, MODIFIED))


def main(folder):
    gabormark(f"sample {folder} --frames 6 --train 30 --test 3 --size 320x240")
    os.chdir(folder)
    write_two_handed_labels()
    add_a_video_and_a_damaged_still()
    Path("small.yaml").write_text(SMALL)
    Path("coarse.yaml").write_text(
        "folds: 2\nbank: {frequencies: 2, orientations: 4, finest_wavelength: 0.5}\n"
    )
    gabormark("train @train --out @plates")
    gabormark("train two_handed.csv --out two_handed.model --settings small.yaml")
    gabormark("train @train --out paper.model --preset paper --settings coarse.yaml")
    gabormark("score @plates @traffic --out @sightings")
    gabormark("score two_handed.model @traffic --out two_handed_results")
    gabormark("score paper.model @traffic --out paper_results")
    gabormark("cubes paper.model @traffic --out @responses")
    for made_from in "train", "test":
        shutil.rmtree(made_from)
    for path in (*Path().glob("*.csv"), Path("small.yaml"), Path("coarse.yaml")):
        path.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
