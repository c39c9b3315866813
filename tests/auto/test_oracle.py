"""Every compiled loop of the `auto` preset, held to its plain version."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.detections import Detections
from gabormark.method.auto.fit.layout import candidate_places, choose_layout
from gabormark.method.auto.ranking import ranked
from gabormark.method.auto.sheets import Coverage, plan_sheets
from gabormark.method.auto.suppression import Suppression
from gabormark.method.gabor import dense
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.gabor.taps import Taps
from gabormark.method.gabor.view import View
from tests.auto import oracle


def for_any_seed(test):
    generators = st.integers(0, 2**31).map(np.random.default_rng)
    return settings(max_examples=20, deadline=None, derandomize=True)(given(random=generators)(test))


def points(random, *shape):
    return random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def image(random, multiple=1):
    return random.integers(0, 256, multiple * random.integers(40 // multiple, 200 // multiple, 2), np.uint8)


def layout_and_shapes(random, count, spread):
    mean = points(random, random.integers(2, 9)).astype(complex)
    mean = (mean - mean.mean()) / mean.std()
    places = candidate_places(mean)
    layout = choose_layout(mean, places, np.ones(len(places)), 12)
    shapes = layout.placed(60 + 60j + spread * points(random, count), 20 + 2 * points(random, count))
    return layout, shapes + 0.3 * points(random, *shapes.shape)


def any_stencil(random):
    mix, gains = tuple(random.uniform(0.1, 1, 3)), random.uniform(0.3, 3, 3)
    return Stencil((0.2, 0.5), int(random.integers(2, 8)), 0.72, random.uniform(0.1, 2), 2.3, mix, *gains)


@for_any_seed
def test_taps_are_a_correlation(random):
    count, length = random.integers(1, (30, 1500))
    source = random.standard_normal(length + 40, np.float32)
    offsets, weights = random.integers(-20, 60, count), random.standard_normal(count)
    expected = oracle.correlation(source, offsets, weights, length)
    assert_allclose(Taps.of([(offsets, weights)])(source, length)[0], expected, atol=1e-4)


@for_any_seed
def test_dense_channels_are_the_banks_responses(random):
    """Rows run on into each other, so the outermost cells are left out."""
    grey, floor, inner = image(random, dense.CELL), random.uniform(0.5, 9), np.s_[:, 3:-3, 3:-3]
    assert_allclose(dense.channels(grey, floor)[inner], oracle.dense_channels(grey, floor)[inner], atol=1e-3)


@for_any_seed
def test_a_view_reads_the_pyramid_bilinearly(random):
    pyramids, grid = [Pyramid.of(image(random)) for _ in range(2)], 2 * points(random, 9)
    places, poses, spacings = (
        50 + 50j + 40 * points(random, 7, 20),
        30 * points(random, 7),
        np.array([0.02, 0.3]),
    )
    pictures, maps = random.integers(0, 2, 7), points(random, 7, 3)
    taps = View(Pyramid.joined(pyramids), pictures, maps).read(places, poses, spacings, grid)
    expected = [
        oracle.taps(pyramids[pictures[n]], maps[n], places[n], poses[n], spacing, grid)
        for n in range(7)
        for spacing in spacings
    ]
    assert_allclose(taps, np.hstack(expected), atol=0.3)


@for_any_seed
def test_a_stencils_features_follow_their_formula(random):
    stencil = any_stencil(random)
    responses = random.standard_normal((6, stencil.orientations, 3, 2, random.integers(1, 30)), np.float32)
    assert_allclose(stencil.features(responses), oracle.stencil_features(stencil, responses), atol=1e-4)


@for_any_seed
def test_a_stage_is_a_linear_regression_in_the_shapes_own_pose(random):
    layout, shapes = layout_and_shapes(random, 5, 20)
    assert_allclose(layout.fit(shapes), oracle.poses(layout, shapes), atol=1e-3)
    descriptor = Descriptor(any_stencil(random), layout, random.uniform(10, 90))
    stage = Stage(
        descriptor, 0.01 * random.standard_normal((2 * layout.landmarks, descriptor.size), np.float32)
    )
    moved, features = stage(View(Pyramid.of(image(random))), shapes)
    deviations = features[:, -1 - 2 * len(layout.probes) : -1]
    assert_allclose(deviations, oracle.deviations(descriptor, shapes), atol=2e-3)
    assert (features[:, -1] == 1).all()
    assert_allclose(moved, oracle.moved(stage, shapes, features), atol=1e-2)


@for_any_seed
def test_peaks_are_the_local_maxima_of_the_searched_cells(random):
    steps = tuple((np.array([1.0, 1.7]) * np.exp(1j * random.uniform(-3, 3))).tolist())
    (sheet,) = plan_sheets(Coverage(steps, (0, 0, 0, 0), (2, 1, 2, 1)), *image(random).shape)
    scores = random.standard_normal((4, *sheet.tile_of.shape), np.float32)
    found = sheet.peaks(scores.reshape(4, -1).copy())
    assert_array_equal(found.cells, oracle.peaks(scores, sheet.tile_of >= 0))
    turns, rows, columns = np.unravel_index(found.cells, scores.shape)
    tiles = sheet.tile_of[rows, columns]
    assert_array_equal(found.scores, scores.take(found.cells))
    assert_allclose(found.steps, sheet.steps[tiles] * 1j**turns)
    assert_allclose(
        found.centres, sheet.origins[tiles] + sheet.steps[tiles] * dense.CELL * (columns + 1j * rows)
    )


@for_any_seed
def test_suppression_keeps_each_places_consensus(random):
    layout, shapes = layout_and_shapes(random, 40, random.choice([2, 30]))
    scores = np.sort(3 * random.standard_normal(40, np.float32))[::-1].copy()
    suppression = Suppression(int(random.integers(2, 20)), *random.uniform((1, 0.1, 0.1), (4, 0.5, 0.5)))
    expected, leaders = oracle.suppressed(suppression, layout, shapes, scores)
    count = max(2, np.count_nonzero(scores[leaders] >= 0))
    kept, best = suppression(layout, shapes, scores, 0, 2)
    assert best.tolist() == leaders[:count]
    assert_allclose(kept, expected[:count], atol=1e-2)
    assert_array_equal(
        suppression.with_runners_up(layout, kept, shapes, 7),
        oracle.with_runners_up(suppression, layout, kept, shapes, 7),
    )


@for_any_seed
def test_ranking_puts_objects_first_and_then_what_is_offered(random):
    objects, top_k = random.integers((0, 1), (5, 9)).tolist()
    places, poses, (ratio, confidence) = (
        points(random, 8, 3),
        points(random, 8),
        random.random((2, 8, 3), np.float32),
    )
    (visible, offered), probabilities = random.random((2, 8, 3)) < 0.7, random.random(8, np.float32)
    found = Detections(places, poses, probabilities, probabilities, np.zeros(8, int), np.zeros(8, bool))
    rows = ranked(
        found,
        objects,
        ratio=ratio,
        confidence=confidence,
        visible=visible,
        offered=offered,
        radius=2,
        top_k=top_k,
    )
    for landmark in range(3):
        own = rows.candidates[rows.candidates["landmark"] == landmark]
        order = np.array(oracle.ranking(ratio[:, landmark], offered[:, landmark], objects, top_k), int)
        assert_array_equal(own["x"] + 1j * own["y"], places[order, landmark])
        assert_array_equal(own["rank"], np.arange(len(order)) + 1)
        assert_array_equal(own["object"], np.where(order < objects, order + 1, 0))
        for column, values in {"score": ratio, "confidence": confidence, "visible": visible}.items():
            assert_array_equal(own[column], values[order, landmark])
        assert_allclose(2 * own["scale"] * np.exp(-1j * np.radians(own["rotation"])), poses[order], atol=1e-5)
    assert_array_equal(rows.objects["probability"], probabilities[:objects])
    assert_array_equal(rows.objects["x_min"], places[:objects].real.min(axis=1))
    assert_array_equal(rows.objects["y_max"], places[:objects].imag.max(axis=1))
