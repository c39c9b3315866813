"""Tracks across spans, files and stills."""

from datetime import timedelta
from itertools import pairwise, permutations

import cv2
import pytest
from pydantic import ConfigDict, TypeAdapter

from gabormark.method.tracking.linking import Linker, State, link, order
from gabormark.method.tracking.records import Moment
from gabormark.method.tracking.tracker import Tracker
from tests.tracking.scenes import START, crossing, film, picture, reported, tracked

PARKED = 300 + 195j
CUTS = (0, 13, 15, 31, 58, 90)


@pytest.fixture(scope="module")
def traffic():
    """A parked car, and two that pass, the second close behind the first."""

    def cars_in(number):
        steps = {1: number - 11, 3: number - 41}
        return {2: PARKED} | {car: crossing(step) for car, step in steps.items() if 0 <= step < 40}

    return film(CUTS[-1], cars_in)


@pytest.fixture(scope="module")
def files(model, traffic):
    """The shots of each file, whose name gives its time only to the second."""
    return [
        tracked(model, traffic[first:stop], f"{number}.mp4", start=first // 25)[1]
        for number, (first, stop) in enumerate(pairwise(CUTS))
    ]


def summary(tracks, starts):
    return [
        (
            *(starts[end.moment.source] + end.moment.frame for end in (track.first, track.last)),
            track.frames,
            track.moving,
        )
        for track in tracks
    ]


def assert_like_the_whole(tracks, starts, model, traffic):
    whole = summary(reported(tracked(model, traffic)[1]), {"a.mp4": 0})
    assert [moving for *_, moving in whole] == [False, True, True]
    assert sorted(summary(tracks, starts)) == whole


def test_a_clip_cut_into_files_has_the_tracks_of_the_whole_in_any_order(model, traffic, files):
    outcomes = [link(shot for shots in arrival for shot in shots) for arrival in permutations(files)]
    tracks = [track for track in outcomes[0][0] if track.reported]

    assert all(outcome == outcomes[0] for outcome in outcomes)
    assert_like_the_whole(
        tracks, {f"{number}.mp4": first for number, first in enumerate(CUTS)}, model, traffic
    )


def test_spans_of_one_file_are_linked_without_times(model, traffic):
    shots = [
        shot
        for first, stop in pairwise(CUTS)
        for shot in tracked(model, traffic[first:stop], start=None, first=first)[1]
    ]
    assert_like_the_whole(reported(shots), {"a.mp4": 0}, model, traffic)


def test_files_without_times_are_linked_by_name_within_a_folder(model, traffic):
    def shots(*names):
        parts = zip(names, (traffic[:25], traffic[25:35]), strict=True)
        return [shot for name, frames in parts for shot in tracked(model, frames, name, start=None)[1]]

    assert len(reported(shots("a/part9.mp4", "a/part10.mp4"))) == 2
    assert len(reported(shots("a/part9.mp4", "b/part10.mp4"))) == 4


def test_two_copies_of_a_recording_stay_two(model, traffic):
    shots = [tracked(model, traffic[::3], name, rate=25 / 3)[1][0] for name in ("a.mp4", "copy.mp4")]
    assert [track.last.moment.source for track in reported(shots)] == ["a.mp4"] * 3 + ["copy.mp4"] * 3


def test_linking_goes_on_from_a_stored_state(files):
    stored = TypeAdapter(State, config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
    shots, state, tracks = [shot for shots in files for shot in shots], (), []
    for shot in sorted(shots, key=lambda shot: order(shot.first)):
        linker = Linker(stored.validate_json(stored.dump_json(state)))
        tracks += linker.add(shot)[1]
        state = linker.state
    assert tracks + Linker(state).open_tracks() == link(shots)[0]


def later(shot, seconds):
    """The same footage, in a file that starts so much later."""

    def moved(moment):
        return moment._replace(source=f"{seconds}.mp4", time=moment.time + timedelta(seconds=seconds))

    def ends(tracklet):
        return {
            name: (seen := getattr(tracklet, name))._replace(moment=moved(seen.moment))
            for name in ("first", "last", "best")
        }

    tracklets = tuple(tracklet._replace(**ends(tracklet)) for tracklet in shot.tracklets)
    return shot._replace(first=moved(shot.first), last=moved(shot.last), tracklets=tracklets)


def test_a_parked_car_is_one_track_for_ten_hours_and_the_state_stays_small(model, traffic):
    (shot,) = tracked(model, traffic)[1]
    linker, tracks, sizes = Linker(), [], []
    for minute in range(600):
        tracks += linker.add(later(shot, 60 * minute))[1]
        sizes.append(len(linker.open_tracks()))
    tracks = [track for track in tracks + linker.open_tracks() if track.reported]
    (parked,) = [track for track in tracks if not track.moving]

    assert (parked.frames, len(tracks)) == (600 * len(traffic), 1 + 2 * 600)
    assert max(sizes) == max(sizes[:20]) < 10


@pytest.mark.parametrize(("car", "seconds", "count"), [(2, 600, 1), (2, 3600, 2), (4, 600, 2)])
def test_a_parked_car_is_known_again_for_a_while_by_its_place_and_look(model, car, seconds, count):
    before = tracked(model, film(8, lambda _: {2: PARKED}))[1]
    after = tracked(model, film(8, lambda _: {car: PARKED}), "b.mp4", start=seconds)[1]
    assert [track.moving for track in reported(before + after)] == [False] * count


def test_a_parked_car_outlasts_a_lorry_that_fills_the_view(model):
    pictures = film(30, lambda _: {2: PARKED})
    pictures[10:20] = [picture(n, {}, camera=1) // 2 for n in range(10)]
    _, shots = tracked(model, pictures, rate=2)
    assert len(shots) == 3 and [track.frames for track in reported(shots)] == [20]


def still(model, name, seconds, pixels):
    tracker = Tracker(model)
    tracker.add(pixels, Moment(name, time=None if seconds is None else START + timedelta(seconds=seconds)))
    tracker.finish()
    return tracker.shots


@pytest.mark.parametrize("apart", [0, 0.4, 1])
def test_a_burst_of_stills_is_one_track(model, apart):
    shots = [
        shot
        for n in range(4)
        for shot in still(model, f"{n}.jpg", apart * n, picture(n, {1: crossing(12 * n)}))
    ]
    assert [(track.frames, track.moving) for track in reported(shots)] == [(4, True)]


@pytest.mark.parametrize("times", [(0, 30), (None, None)])
def test_an_object_in_a_lone_still_is_a_track_of_one_frame(model, times):
    shots = [
        shot
        for n, time in enumerate(times)
        for shot in still(model, f"{n}.jpg", time, picture(n, {1: crossing(9 * n)}))
    ]
    assert [(track.frames, track.moving) for track in reported(shots)] == [(1, None)] * 2


def test_an_empty_still_leaves_nothing_to_link(model):
    assert still(model, "0.jpg", 0, picture(0, {})) == []


@pytest.mark.parametrize(("apart", "count"), [(45j, 1), (130j, 2)])
def test_a_doubtful_thing_that_keeps_beside_a_likelier_one_is_no_track(model, apart, count):
    """Both stand still, which asks less of their probability."""
    pictures = film(10, lambda _: {1: 200 + 60j, 2: 200 + 60j + apart})
    for pixels in pictures:
        lower = pixels[40 + int(apart.imag) :]
        lower[:] = cv2.blur(lower, (5, 5)) // 2 + 40
    frames, shots = tracked(model, pictures)
    assert all(len(frame.tracklets) == 2 for frame in frames) and len(reported(shots)) == count
