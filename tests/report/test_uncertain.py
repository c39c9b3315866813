"""Which frames of a video `export` offers. The results are planted, and no picture is read."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from gabormark.data.labels.records import LabelledImage
from gabormark.data.results.results import open_results
from gabormark.data.results.rows import ScoredFrame
from gabormark.report.copies import LabelledFrames
from gabormark.report.found import FoundReader
from gabormark.report.uncertain import least_certain
from tests.report.planted import STARTED, findings, plant

QUAD = np.array([[0, 0], [60, 0], [60, 15], [0, 15]], float)
FPS = 10


def video(source, tracks=(), motion=(), *, frames=200, hour=0, tracked=True):
    """`tracks` are an id, a range of frames, a probability, and whether the object moves."""
    for frame in range(frames):
        here = [track for track in tracks if frame in track[1]]
        # What stands still wavers across the edge of a cell.
        places = [QUAD + ((2 * frame, 200) if moving else (9 + 2 * (frame % 2), 9)) for *_, moving in here]
        rows = [
            {"source": source, "frame": frame, "track": track, "probability": probability, "moving": moving}
            for track, span, probability, moving in here
            if frame == span[0] and tracked
        ]
        yield ScoredFrame(
            source,
            frame,
            frame / FPS,
            source.partition("/")[0],
            STARTED + timedelta(hours=hour, seconds=frame / FPS),
            640,
            360,
            findings(np.reshape(places, (-1, 4, 2)), [track[2] for track in here], score=5 if here else 1),
            changed=0.05 if frame in motion or any(track[3] for track in here) else 0.0001,
            track=[track[0] if tracked else None for track in here],
            tracks=rows,
        )


@pytest.fixture
def choose(ready_model, tmp_path):
    def chosen(*videos, count=30, without=()):
        if not (tmp_path / "results").exists():
            plant(tmp_path / "results", ready_model, "/archive", [frame for each in videos for frame in each])
        images = [LabelledImage("", location, np.empty(0), "") for location in without]
        reader = FoundReader(open_results(tmp_path / "results"))
        rows, _ = least_certain(reader, count, LabelledFrames(images, "/archive"))
        return list(
            zip(
                rows["source"].to_pylist(),
                rows["frame"].to_pylist(),
                rows["subject"].to_pylist(),
                strict=True,
            )
        )

    return chosen


@pytest.mark.parametrize("tracked", [True, False])
def test_a_burnt_in_number_is_offered_twice_at_most_across_files(choose, tracked):
    files = [video(f"a/{n}.mp4", [(n, range(200), 0.55, False)], hour=n, tracked=tracked) for n in range(3)]
    assert sum(subject.startswith("spot") for *_, subject in choose(*files)) == 2


def test_doubtful_tracks_and_empty_motion_come_before_sure_tracks_and_quiet(choose):
    tracks = [(1, range(10, 30), 0.99, True), (2, range(50, 70), 0.6, True), (3, range(200), 0.98, False)]
    chosen = choose(video("a/0.mp4", tracks, motion=range(120, 135)))

    assert sorted(frame // 20 for _, frame, _ in chosen[:2]) == [2, 6]
    assert max(Counter(subject for *_, subject in chosen).values()) == 2
    assert {"track 1", "track 2"} < {subject for *_, subject in chosen}
    assert np.diff(sorted(frame for _, frame, _ in chosen)).min() >= 4


def test_cameras_and_hours_take_turns(choose):
    def traffic(source, first, probability, hour):
        tracks = [(first + n, range(20 * n, 20 * n + 10), probability, True) for n in range(10)]
        return video(source, tracks, hour=hour)

    files = traffic("a/0.mp4", 0, 0.60, 0), traffic("a/1.mp4", 10, 0.63, 1), traffic("b/0.mp4", 20, 0.66, 1)
    assert {source for source, *_ in choose(*files, count=3)} == {"a/0.mp4", "a/1.mp4", "b/0.mp4"}


@pytest.mark.parametrize("spelling", ["/archive/{}#{}", "/next-images/{}_{}.png", "s3://moved/{}_{}.jpg"])
def test_labelled_frames_and_their_subjects_are_not_offered_again(choose, spelling):
    first = choose(video("a/0.mp4", [(1, range(50, 70), 0.6, True)]), count=2)
    assert [subject for *_, subject in first] == ["track 1"] * 2
    later = choose(without=[spelling.format(source, frame) for source, frame, _ in first])
    assert later and not [frame for _, frame, _ in later if frame in range(50, 70)]
