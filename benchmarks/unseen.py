"""The default model on cameras, light and sizes that its labels did not show, beside the first release's."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow.parquet as pq

import gabormark
from benchmarks.against_dlib import in_turns
from benchmarks.common import Row, data_folder, finish, print_table, use_one_core
from benchmarks.pipeline import measure, released
from benchmarks.real_sets import DIAGONAL, EYES, HOLD_OUT_HELP, MODELS, RealSet
from gabormark.commands.training import read_grey
from gabormark.data.model_file.container import read_model, write_model
from gabormark.locator import Locator
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.measure import MATCH_TOLERANCE, Measures
from gabormark.method.shapes.alignment import as_complex

Degrade = Callable[[np.ndarray], np.ndarray]
CONDITIONS: dict[str, tuple[Degrade, float]] = {
    "at 12% of the brightness": (lambda grey: np.rint(0.12 * grey).astype(np.uint8), 95),
    "inverted": (np.invert, 90),
    "smeared over 25 px": (lambda grey: cv2.blur(grey, (25, 1)), 85),
}
SHRINK = 0.275
COVER = 0.14  # the radius of the disc over a corner, in diagonals


def release_model(data: RealSet, release: Path, folder: Path) -> AutoModel:
    """The release only trains: this one reads its models, and gives the same rows with them."""
    out = folder / f"release {data} {data.hold_out}.model"
    if not out.exists():
        rows = [
            f"{image.location},{name},{x},{y},{image.group}"
            for image in data.train
            for name, (x, y) in zip(data.labels.landmarks, image.points[0], strict=True)
        ]
        (folder / "labels.csv").write_text("\n".join(["image,landmark,x,y,group", *rows]))
        measure(released(release), "train", folder / "labels.csv", "--out", out, "--workers", 1)
    return read_model(str(out))


def measured(data: RealSet, model: AutoModel, degrade: Degrade = np.asarray) -> Measures:
    return data.measure(model.find(degrade(read_grey(image.location))) for image in data.test)


def shrunk_found(data: RealSet, model: AutoModel) -> float:
    """The percent that `score` finds, with no options, where each photo is a small part of a car park."""
    scene = next(av.open(str(data_folder("video") / "carpark.mp4")).decode(video=0)).to_ndarray(format="gray")
    random, boxes = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        (frames := Path(folder, "frames")).mkdir()
        for number, image in enumerate(data.test):
            small = cv2.resize(
                read_grey(image.location), None, fx=SHRINK, fy=SHRINK, interpolation=cv2.INTER_AREA
            )
            frame = cv2.resize(scene, (1280, 720))
            top, left = random.integers(np.subtract(frame.shape, small.shape))
            frame[top : top + len(small), left : left + small.shape[1]] = small
            cv2.imwrite(str(frames / f"{number}.jpg"), frame)
            points = image.points[0] * SHRINK + (left, top)
            boxes[f"{number}.jpg"] = np.array([points.min(axis=0), points.max(axis=0)])
        write_model(model, f"{folder}/model")
        gabormark.score(f"{folder}/model", frames, f"{folder}/results", workers=1)
        rows = pq.read_table(f"{folder}/results/objects").to_pylist()

    def is_right(row: dict) -> bool:
        box, reported = boxes[row["source"]], [[row["x_min"], row["y_min"]], [row["x_max"], row["y_max"]]]
        return np.linalg.norm(box - reported, axis=1).max() < MATCH_TOLERANCE * np.linalg.norm(
            box[1] - box[0]
        )

    return 100 * len({row["source"] for row in rows if is_right(row)}) / len(boxes)


def still_visible(data: RealSet, model: AutoModel) -> float:
    """The percent of first landmarks that pass for visible under a disc cut from elsewhere in the photo."""
    visible = []
    for image in data.test:
        grey, (first, _, opposite, _) = read_grey(image.location), image.points[0]
        radius = int(COVER * np.linalg.norm(opposite - first))
        disc = cv2.circle(np.zeros_like(grey), first.astype(int).tolist(), radius, 1, cv2.FILLED)
        findings = model.find(np.where(disc, np.roll(grey, 330, axis=0), grey), top_k=1)
        visible += findings.candidates["visible"][:1].tolist() if len(findings.objects) else []
    return 100 * np.mean(visible)


def miscalibration(data: RealSet, model: AutoModel) -> float:
    """Over all `CONDITIONS`, the mean gap between probability and the share that is right, in five bins."""
    probabilities, right = [], []
    for degrade, _ in CONDITIONS.values():
        for image in data.test:
            found = model.search(model.prepare(degrade(read_grey(image.location))), least_probability=0.1)
            found, truth = found[found.probabilities >= 0.1], as_complex(image.points[0])
            probabilities += found.probabilities.tolist()
            right += (
                np.median(abs(found.points - truth), axis=1) < MATCH_TOLERANCE * abs(truth[2] - truth[0])
            ).tolist()
    gaps = np.histogram(probabilities, 5, (0, 1), weights=np.subtract(probabilities, right))[0]
    return 100 * abs(gaps).sum() / len(right)


def figures(
    trained: Callable[[RealSet], AutoModel], hold_out: bool
) -> Iterator[tuple[str, float, float | None]]:
    """What was measured, its value, and its target: a least value or, if negative, a greatest one."""
    mixed = RealSet("plates_mixed", DIAGONAL, None, hold_out)
    plates = RealSet("plates", DIAGONAL, None, hold_out)
    measures = measured(mixed, trained(mixed))
    yield "plates_mixed: percent found", 100 * measures.objects_found, 98
    yield "plates_mixed: false objects in 100 images", 100 * measures.false_alarms_per_frame, -2
    model = trained(plates)
    for condition, (degrade, target) in CONDITIONS.items():
        yield (
            f"plates {condition}: percent reported",
            100 * measured(plates, model, degrade).objects_found,
            target,
        )
    yield (
        "plates in those conditions: points between probability and truth",
        miscalibration(plates, model),
        -5,
    )
    yield f"plates at {SHRINK} of their size, in 720p: percent reported", shrunk_found(plates, model), 90
    yield (
        "plates: percent of corners under a textured cover that are visible",
        still_visible(plates, model),
        -10.5,
    )
    few = RealSet("plates", DIAGONAL, 20, hold_out)
    measures = measured(few, trained(few))
    for tolerance, target in (0.05, 97.2), (0.1, 99.5):
        yield f"{few}: percent within {tolerance:.2f}", 100 * measures.within(tolerance), target
    for folder in "faces_studio", "faces_office":
        few = RealSet(folder, EYES, 20, hold_out, spread=True)
        yield f"{few}: percent not within 0.05", 100 - 100 * measured(few, trained(few)).within(0.05), None
    office = RealSet("faces_office", EYES, None, hold_out)
    yield "faces_office: percent reported", 100 * measured(office, trained(office)).objects_found, 99


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a checkout of 9bf1f0a")
    parser.add_argument("--hold-out", action="store_true", help=HOLD_OUT_HELP)
    options = parser.parse_args()
    use_one_core()
    with tempfile.TemporaryDirectory() as temporary:
        folder, table, rows = Path(MODELS or temporary), [], []

        def theirs(data: RealSet) -> AutoModel:
            return release_model(data, options.release.absolute(), folder)

        both = figures(theirs, options.hold_out), figures(RealSet.model, options.hold_out)
        for (what, before, _), (_, now, target) in zip(*both, strict=True):
            target = -0.6 * before if target is None else target
            table.append([what, f"{before:.1f}", f"{now:.1f}"])
            wanted = f"at least {target:.1f}" if target > 0 else f"at most {-target:.1f}"
            rows.append(Row(what, f"{now:.1f}", wanted, bool(np.sign(target) * round(now, 1) >= target)))
        for name, unit in ("plates", DIAGONAL), ("plates_mixed", DIAGONAL), ("faces_office", EYES):
            data = RealSet(name, unit, None, options.hold_out)
            files = [Path(image.location).read_bytes() for image in data.test]
            before, now = in_turns([Locator(theirs(data)).locate, Locator(data.model()).locate], files, 3)
            table.append([f"{name}: ms a still", f"{before:.2f}", f"{now:.2f}"])
            rows.append(
                Row(
                    f"{name}: a still's cost, in the release's model's",
                    f"{now / before:.2f}",
                    "at most 1.00",
                    bool(now <= before),
                )
            )
    print_table(["what", "9bf1f0a", "now"], table)
    finish(rows)


if __name__ == "__main__":
    main()
