"""One span of video, from its frames to its tracks."""

import gc
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

from gabormark.data.model_file.container import read_model
from gabormark.method.auto.model import AutoModel
from gabormark.method.tracking.change import boxes_around, cell_means, changed_cells
from gabormark.method.tracking.records import Moment
from gabormark.method.tracking.tracker import Tracker
from tests.tracking.scenes import HEIGHT, WIDTH, crossing, film, outcome, picture, tracked

PARKED = 300 + 195j
both_ways = pytest.mark.parametrize("each_frame", [False, True], ids=["followed", "each frame"])


def one_car(number):
    return {1: crossing(number)}


def assert_follows(path, place_in, frames):
    assert sorted(path) == list(frames)
    assert max(abs(centre - place_in(frame)) for frame, centre in path.items()) < 4


@pytest.fixture
def searched(monkeypatch):
    """The share of the frame that each search covered."""
    shares, search = [], AutoModel.search

    def counted(self, frame, boxes=None, **options):
        areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in boxes or [(0, 0, WIDTH, HEIGHT)]]
        shares.append(sum(areas) / (WIDTH * HEIGHT))
        return search(self, frame, boxes, **options)

    monkeypatch.setattr(AutoModel, "search", counted)
    return shares


@both_ways
def test_a_passing_car_is_one_moving_track_and_a_parked_one_is_still(model, each_frame):
    frames, tracks, paths = outcome(
        model, film(40, lambda n: {**one_car(n), 2: PARKED}), each_frame=each_frame
    )
    (still, _), (moving, path) = sorted(zip(tracks, paths, strict=True), key=lambda pair: pair[0].moving)

    assert [frame.moment.frame for frame in frames] == list(range(40))
    assert (still.moving, still.frames, still.direction) == (False, 40, None)
    assert (moving.moving, moving.frames) == (True, 40) and moving.probability > 0.9
    assert moving.distance == pytest.approx(abs(crossing(39) - crossing(0)), abs=4)
    assert moving.direction == pytest.approx(360 - np.degrees(np.arctan2(1, 6.5)), abs=1)
    assert_follows(path, crossing, range(40))


def test_followed_rows_have_the_form_and_the_landmarks_of_searched_ones(model):
    pictures = film(12, lambda n: {**one_car(n), 2: PARKED})
    for pixels, frame in zip(pictures, tracked(model, pictures, top_k=3)[0], strict=True):
        rows, objects = frame.findings.candidates, frame.findings.objects
        own, expected = rows[rows["object"] > 0], model.find(pixels, top_k=2).candidates
        misses = abs((own["x"] + 1j * own["y"])[:, None] - (expected["x"] + 1j * expected["y"]))

        assert objects["object"].tolist() == [1, 2] and objects["probability"][0] >= objects["probability"][1]
        assert (own["rank"] == own["object"]).all() and misses.min(axis=1).max() < 3
        assert own["x"][own["object"] == 1].min() == objects["x_min"][0]
        for landmark in range(4):
            assert rows["rank"][rows["landmark"] == landmark].tolist() in ([1, 2], [1, 2, 3])


def test_each_frame_gives_the_rows_of_a_whole_search(model):
    pictures = film(3, one_car)
    for pixels, frame in zip(pictures, tracked(model, pictures, each_frame=True)[0], strict=True):
        expected = model.find(pixels)
        assert np.array_equal(frame.findings.candidates, expected.candidates)
        assert np.array_equal(frame.findings.objects, expected.objects)


@pytest.mark.parametrize("first", [1, 6, 11])
def test_a_car_is_followed_back_to_its_first_frame(model, first):
    (path,) = outcome(model, film(24, lambda n: one_car(n) if n >= first else {})).paths
    assert_follows(path, crossing, range(first, 24))


def test_a_car_that_comes_in_the_last_frames_is_found(model):
    frames, _ = tracked(model, film(20, lambda n: one_car(n) if n >= 18 else {}))
    assert [len(frame.tracklets) for frame in frames[-3:]] == [0, 1, 1]


def test_weak_frames_between_sure_ones_are_filled_in(model):
    pictures = film(36, one_car)
    pictures[12:24] = [cv2.blur(pixels, (7, 7)) // 4 + 60 for pixels in pictures[12:24]]
    assert not any(len(model.find(pixels).objects) for pixels in pictures[12:24:3])

    (path,) = outcome(model, pictures).paths
    assert_follows(path, crossing, range(36))


@both_ways
@pytest.mark.parametrize(("rate", "shown"), [(25, [8]), (25, [8, 9]), (4, [8])])
def test_a_flicker_is_an_object_but_no_track(model, each_frame, rate, shown):
    frames, tracks, _ = outcome(
        model, film(14, lambda n: one_car(n) if n in shown else {}), rate=rate, each_frame=each_frame
    )
    assert [frame.moment.frame for frame in frames if len(frame.tracklets)] == shown
    assert not tracks


@both_ways
def test_a_track_survives_an_occlusion(model, each_frame):
    pictures = film(40, one_car)
    for pixels in pictures:
        pixels[:, 170:225] = 70
    _, (track,), (path,) = outcome(model, pictures, each_frame=each_frame)
    assert (track.first.moment.frame, track.last.moment.frame) == (0, 39) and len(path) < 36


@both_ways
def test_repeated_frames_make_a_car_jump_but_keep_its_track(model, each_frame):
    pictures = [picture(n - n % 6, one_car(3 * (n - n % 6))) for n in range(18)]
    frames, _, (path,) = outcome(model, pictures, each_frame=each_frame)

    assert_follows(path, lambda n: crossing(3 * (n - n % 6)), range(18))
    assert [frame.changed == 0 for frame in frames] == [n % 6 > 0 for n in range(18)]


@both_ways
@pytest.mark.parametrize(("rate", "step"), [(4, 8), (1, 13)])
def test_few_frames_a_second_are_enough(model, each_frame, rate, step):
    pictures = film(39 // step + 1, lambda n: {1: crossing(step * n), 2: crossing(39 - step * n) + 75j})
    paths = outcome(model, pictures, rate=rate, each_frame=each_frame).paths
    one, other = sorted(paths, key=lambda path: path[0].real)

    assert_follows(one, lambda n: crossing(step * n), range(len(pictures)))
    assert_follows(other, lambda n: crossing(39 - step * n) + 75j, range(len(pictures)))


@both_ways
def test_a_track_ends_at_a_cut(model, each_frame):
    pictures = film(20, one_car)
    pictures[10:] = [picture(n, one_car(n), camera=1) // 2 for n in range(10, 20)]
    tracks = outcome(model, pictures, each_frame=each_frame).tracks
    assert [(track.first.moment.frame, track.last.moment.frame) for track in tracks] == [(0, 9), (10, 19)]


@both_ways
def test_a_skip_in_the_recording_ends_the_tracks_that_it_replaces(model, each_frame):
    pictures = film(20, lambda n: {1 if n < 10 else 4: 100 + 90j + n / 2, 2: PARKED})
    tracks = outcome(model, pictures, each_frame=each_frame).tracks
    spans = sorted((track.first.moment.frame, track.last.moment.frame) for track in tracks)
    assert spans == [(0, 9), (0, 19), (10, 19)]


def test_a_car_that_waits_and_drives_on_is_one_moving_track(model):
    def place(number):
        return crossing(min(number, 15) + max(number - 140, 0))

    _, (track,), (path,) = outcome(model, film(160, lambda n: {1: place(n)}))
    assert track.moving
    assert_follows(path, place, range(160))


def test_a_car_that_creeps_into_view_is_not_lost(model):
    def place(number):
        return WIDTH - 30 - number / 8 + 120j

    pictures = film(300, lambda n: {1: place(n)})
    (path,) = outcome(model, pictures).paths
    sure = {n for n in range(0, 300, 10) if len(model.find(pictures[n]).objects)}

    assert len(sure) > 15 and sure <= set(path)
    assert abs(path[299] - place(299)) < 3


def shaken(pixels, number):
    x, y = np.random.default_rng(number).uniform(-5, 5, 2)
    return cv2.warpAffine(
        pixels, np.array([[1, 0, x], [0, 1, y]]), (WIDTH, HEIGHT), None, 1, cv2.BORDER_REFLECT
    )


def in_rain(pixels, number):
    for x, y in np.random.default_rng(number).integers(0, (WIDTH, HEIGHT), (25, 2)).tolist():
        cv2.line(pixels, (x, y), (x + 2, y + 14), 170)
    return pixels


def noisy(pixels, number):
    return (pixels + np.random.default_rng(number).normal(0, 12, pixels.shape)).clip(0, 255).astype(np.uint8)


def in_changing_light(pixels, number):
    return cv2.convertScaleAbs(pixels, alpha=(1, 0.5, 1.2)[number // 7 % 3])


def compressed(pixels, _):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize("spoil", [shaken, in_rain, noisy, in_changing_light, compressed])
def test_a_bad_picture_loses_no_object_and_moves_no_parked_one(model, spoil):
    pictures = film(40, lambda n: {2: PARKED} | (one_car(n) if n >= 5 else {}))
    tracks = outcome(model, [spoil(pixels, n) for n, pixels in enumerate(pictures)]).tracks
    assert [(track.moving, track.frames) for track in tracks] == [(False, 40), (True, 35)]


def test_a_panning_camera_loses_no_object(model):
    view = np.hstack([picture(0, {}), picture(1, {1: 100 + 120j})])
    (path,) = outcome(model, [view[:, 9 * n : 9 * n + WIDTH] for n in range(40)]).paths
    assert set(range(17, 40)) <= set(path)


@pytest.mark.parametrize("cars", [{}, {2: PARKED}])
def test_noise_alone_is_not_searched(model, searched, cars):
    frames, _ = tracked(model, film(100, lambda _: cars, noise=4.0))
    assert searched == [1.0]
    assert all(len(frame.tracklets) == len(cars) for frame in frames)
    assert frames[0].changed is None and all(0 < frame.changed < 0.01 for frame in frames[1:])


def test_a_passing_car_costs_a_few_searches_of_its_own_part(model, searched):
    tracked(model, film(40, one_car))
    assert len(searched) <= 11 and np.mean(searched) < 0.8


@pytest.mark.parametrize("seed", range(20))
def test_the_boxes_hold_every_change(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(8, 1500, 2).tolist()
    mask = np.zeros((height // 8, width // 8), np.uint8)
    rows, columns = random.integers(0, mask.shape, (random.integers(1, 12), 2)).T
    mask[rows, columns] = 1
    boxes = np.array(boxes_around(mask, height, width))
    places = np.column_stack([(columns + 0.5) * width / mask.shape[1], (rows + 0.5) * height / mask.shape[0]])

    assert (boxes >= 0).all() and (boxes[:, 2:] <= (width, height)).all()
    assert (
        ((boxes[:, :2] <= places[:, None]) & (places[:, None] < boxes[:, 2:])).all(axis=2).any(axis=1).all()
    )


@both_ways
def test_nothing_is_reported_in_an_ignored_place(model, each_frame):
    corner = [(230, 160), (WIDTH, 160), (WIDTH, HEIGHT), (230, HEIGHT)]
    pictures = film(12, lambda n: {**one_car(n), 2: PARKED})
    frames, _, (path,) = outcome(model, pictures, ignore=[corner], each_frame=each_frame)
    rows = np.concatenate([frame.findings.candidates for frame in frames])

    assert_follows(path, crossing, range(12))
    assert not ((rows["x"] > 230) & (rows["y"] > 160)).any() and set(rows["object"]) == {0, 1}


@both_ways
def test_the_best_view_is_sharp_and_whole(model, each_frame):
    pictures = film(48, lambda n: one_car(n + 1))
    for number in [*range(12), *range(24, 40)]:
        pictures[number] = cv2.blur(pictures[number], (4, 1))
    for pixels in pictures[40:]:
        pixels[:] = np.roll(pixels, 22, axis=1)
    frames, (track,), _ = outcome(model, pictures, each_frame=each_frame)

    assert 12 <= track.best.moment.frame < 24
    assert track.best.quality == pytest.approx(max(frame.quality.max(initial=0) for frame in frames))


def test_a_change_of_size_is_a_cut(model):
    pictures = film(16, lambda _: {1: 100 + 90j})
    pictures[8:] = [pixels[:200, :300] for pixels in pictures[8:]]
    assert [track.frames for track in outcome(model, pictures).tracks] == [8, 8]


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (9, 7)])
def test_tiny_frames_have_no_objects(model, shape):
    frames, shots = tracked(model, np.random.default_rng(0).integers(0, 256, (10, *shape), np.uint8))
    assert len(frames) == 10 and not any(shot.tracklets for shot in shots)


def test_a_deep_frame_is_tracked(model):
    (track,) = outcome(model, [pixels / np.float32(16) for pixels in film(8, one_car)]).tracks
    assert track.frames == 8


def test_a_model_of_both_hands_is_tracked(model):
    (path,) = outcome(replace(model, two_handed=True), film(12, one_car)).paths
    assert sorted(path) == list(range(12))


def test_a_paper_model_searches_each_frame_and_has_no_tracks(ready_paper_model):
    model, pictures = read_model(str(ready_paper_model)), film(2, one_car)
    frames, shots = tracked(model, pictures)
    assert np.array_equal(frames[1].findings.candidates, model.find(pictures[1]).candidates) and not shots


def test_only_the_latest_frames_are_held(model):
    tracker, held = Tracker(model), []
    for number in range(200):
        pixels = picture(number, {**one_car(number % 40), 2: PARKED})
        held.append(weakref.ref(pixels))
        tracker.add(pixels, Moment("a.mp4", number, number / 25))
    gc.collect()
    assert sum(pixels() is not None for pixels in held) < 48 + 5  # and those of the objects' patches


def test_frames_far_apart_keep_a_parked_car_but_not_the_next_car_at_a_barrier(model):
    pictures = [picture(n, {car: 100 + 90j, 2: PARKED}) for n, car in enumerate((1, 3, 4))]
    tracks = outcome(model, pictures, rate=1 / 20).tracks
    assert sorted((track.frames, track.moving) for track in tracks) == [(1, None)] * 3 + [(3, False)]


def test_a_car_at_an_eighth_of_the_light_is_noticed():
    pictures = [pixels // 8 for pixels in film(30, lambda n: one_car(n) if n >= 8 else {}, noise=6.0)]
    cells = [cell_means(pixels, 8) for pixels in pictures]
    ((left, top, right, bottom),) = boxes_around(changed_cells(cells[0], cells[20]), HEIGHT, WIDTH)
    assert left < crossing(20).real - 40 < right - 80 and top < crossing(20).imag - 12 < bottom - 24
    assert not changed_cells(cells[0], cells[7]).any()


def test_a_car_that_jumps_out_of_reach_is_searched_for_at_once(model):
    places = [60 + 60j] * 8 + [330 + 180j] * 2 + [60 + 180j] * 8
    frames, _ = tracked(model, [picture(n, {1: place}) for n, place in enumerate(places)], rate=100)
    assert [len(frame.tracklets) for frame in frames] == [1] * len(places)
