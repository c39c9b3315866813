"""Labels → crops on the shelf → cascade, screen, verifiers and mixtures → a cross-validated model."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from gabormark.errors import GabormarkError
from gabormark.method.auto.cascade import LinearVerifier
from gabormark.method.auto.detector import Detector, ScoreWeights
from gabormark.method.auto.fit.appearance import fit_appearances
from gabormark.method.auto.fit.augmentation import Objects
from gabormark.method.auto.fit.batches import ImageBatch, make_batches
from gabormark.method.auto.fit.cascade import Regression, stage_descriptors
from gabormark.method.auto.fit.chirality import in_one_hand, other_hand
from gabormark.method.auto.fit.crops import Cropping, extract_crops
from gabormark.method.auto.fit.layout import candidate_places, choose_layout
from gabormark.method.auto.fit.mirror import helpful_mirror
from gabormark.method.auto.fit.scenes import scene_batches
from gabormark.method.auto.fit.screen import fit_screens, screen_window
from gabormark.method.auto.fit.suspects import suspect_labels
from gabormark.method.auto.fit.validation import calibrate, search_held_out
from gabormark.method.auto.fit.verifier import fit_verifiers, whole_descriptor
from gabormark.method.auto.fit.visibility import fit_visibility
from gabormark.method.auto.model import AutoModel, Look
from gabormark.method.models.folds import accuracy_of, assign_folds
from gabormark.method.models.measure import farthest_pair, measure
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import Labelled, Workspace
from gabormark.method.shapes.alignment import as_points
from gabormark.method.shapes.geometry import SMALLEST_RADIUS, Geometry, labelled_range, searched_poses, survey

FEWEST_OBJECTS = 5

_VIEWS = 12_000  # for the regressions, unless that is under 2 or over 120 of each object
_SAMPLED = 2400  # views for each classifier and mixture
_OCCLUDED_CROPS = 800
_CONTRAST_FLOOR = 0.12  # of the objects' median contrast
_RATIO_WEIGHT = 0.05  # of each landmark's log-likelihood ratio in the score,
_MOST_RATIO_WEIGHT = 0.5  # until together they weigh this
_MIRRORS_UP_TO = 50.0  # degrees of rotation, past which a mirror image might pass for the object turned


def fit_auto(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> tuple[AutoModel, list[str]]:
    """The model, and a line for each label that looks wrong."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)

    with threadpool_limits(1):  # the sums, and so the model, must not depend on the number of cores
        return _fit(images, landmarks, settings, workspace)


def _fit(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> tuple[AutoModel, list[str]]:
    other = other_hand(np.concatenate([image.points for image in images]))
    if two_handed := bool(other.any()):
        images, workspace = in_one_hand(images, other, workspace)
    geometry = _checked_geometry(images, landmarks, settings, workspace)
    folds = _folds(images, geometry, settings)
    batches, places = make_batches(images, geometry, folds), candidate_places(geometry.mean)
    objects, contrast_floor = _crop(batches, geometry, places, settings, workspace)
    layout, random, effort = objects.layout, objects.random, settings.objects.effort
    samples = int(effort * _SAMPLED)
    regression = Regression(layout, int(folds.max()) + 1, objects.count, workspace)
    descriptors = stage_descriptors(layout, settings.objects, contrast_floor)
    mirror = helpful_mirror(objects, regression, descriptors[len(descriptors) // 2])
    views = objects.views(int(np.clip(effort * _VIEWS, 2 * objects.count, 120 * objects.count)), mirror)
    stages = regression.cascade(descriptors, views, random)

    rotation, scale = labelled_range(geometry)
    rotation, scale = rotation if settings.rotation is None else settings.rotation, settings.scale or scale
    least = SMALLEST_RADIUS / geometry.radius
    poses = searched_poses(geometry.radius, rotation, (max(scale[0], least), max(scale[1], least)))
    scenes, twin = scene_batches(batches, effort, random), mirror if rotation <= _MIRRORS_UP_TO else None
    window = screen_window(places, poses, contrast_floor)
    screens = fit_screens(window, twin, batches, scenes, effort, _seed(random), workspace)
    sampled = objects.views(samples, twin, occluded_share=0)
    appearances, confidences = fit_appearances(
        descriptors[-1].stencil, objects, sampled, _seed(random), workspace
    )
    ratio_weight = min(_RATIO_WEIGHT * layout.landmarks, _MOST_RATIO_WEIGHT)
    detectors = [
        Detector(
            screen,
            own,
            LinearVerifier(whole_descriptor(descriptors[-1]), np.empty(0)),
            appearance,
            ScoreWeights(1.0, 1.0, ratio_weight),
        )
        for screen, own, appearance in zip(screens, zip(*stages, strict=True), appearances, strict=True)
    ]
    detectors = fit_verifiers(
        detectors, objects.views(samples, twin), scenes, effort, _seed(random), workspace
    )
    visibility = fit_visibility(detectors, objects.views(samples, mirror, 0.5), _seed(random), workspace)

    trials, in_clutter = search_held_out(detectors, batches, _seed(random), workspace)
    calibration, shape = calibrate(trials, in_clutter), as_points(geometry.mean * geometry.radius)
    accuracy = None
    if len(landmarks) > 1:
        found = [trial.findings(calibration) for trial in trials]
        measures = measure(
            [image.points for image in images], found, farthest_pair(shape), shape=shape, ranks=1
        )
        accuracy = accuracy_of(measures, regression.folds, objects=True)
    model = AutoModel(
        landmarks=tuple(landmarks),
        shape=shape,
        settings=settings,
        two_handed=two_handed,
        accuracy=accuracy,
        radius=geometry.radius,
        looks=(Look(detectors[-1], confidences, visibility),),
        calibration=calibration,
    )
    return model, suspect_labels(images, trials, model)


def _checked_geometry(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> Geometry:
    points = np.concatenate([image.points for image in images])
    holding = [image for image in images if len(image.points)]
    counts = (~np.isnan(points[..., 0])).sum(axis=0)
    if counts.min() < FEWEST_OBJECTS or len(holding) < 2:
        raise GabormarkError(
            f"Training needs at least {FEWEST_OBJECTS} labels of each landmark, in two images or more, and "
            f"does well from 20. {landmarks[counts.argmin()]} has {counts.min()}, and "
            f"{len(holding)} of the images hold an object."
        )
    size = settings.object_size or (
        min(workspace.read_grey(holding[0].location).shape) / 6 if len(landmarks) == 1 else 0
    )
    geometry = survey(points, size / 2)
    if geometry.radius < SMALLEST_RADIUS:
        raise GabormarkError(
            f"The landmarks lie {geometry.radius:.1f} px from their centre, and must lie "
            f"{SMALLEST_RADIUS:.0f} px or more. Are the labels in pixels? If they are, enlarge the images."
        )
    if geometry.usable.sum() < FEWEST_OBJECTS:
        raise GabormarkError(
            f"Training needs at least {FEWEST_OBJECTS} objects that show two landmarks and agree in shape, "
            f"but {geometry.usable.sum()} do. `gabormark labels check` draws them."
        )
    return geometry


def _folds(images: Sequence[Labelled], geometry: Geometry, settings: Settings) -> np.ndarray:
    """Training cannot do without them. Images stand in for groups where the objects are all of one group."""
    holding = np.unique(
        np.repeat(np.arange(len(images)), [len(image.points) for image in images])[geometry.usable]
    )
    groups = [image.group for image in images]
    if len({groups[index] for index in holding}) < 2:
        groups = [image.name for image in images]
    own = assign_folds([groups[index] for index in holding], settings.folds or Settings.folds, settings.seed)
    fold_of = {groups[index]: fold for index, fold in zip(holding, own, strict=True)}
    return np.array(
        [fold_of.setdefault(group, index % (own.max() + 1)) for index, group in enumerate(groups)]
    )


def _crop(
    batches: list[ImageBatch],
    geometry: Geometry,
    places: np.ndarray,
    settings: Settings,
    workspace: Workspace,
) -> tuple[Objects, float]:
    """Shelve the crops, and learn the support points and the contrast floor from them."""
    random, occluded = (
        np.random.default_rng(settings.seed),
        settings.objects.effort * _OCCLUDED_CROPS / geometry.usable.sum(),
    )
    copies = min(ceil(occluded), 30)
    finest = settings.objects.finest_wavelength
    cropping = Cropping(geometry.mean, places, finest, max(occluded / copies, 0.2), copies, _seed(random))
    holding = [batch for batch in batches if batch.objects]
    arguments = cropping, workspace.shelf, workspace.read_grey
    cropped = list(workspace.map(extract_crops, holding, *arguments, description="Cropping"))
    stability = np.linalg.norm(np.sum([part.jets for part in cropped], axis=0), axis=1)
    layout = choose_layout(geometry.mean, places, stability + 1e-6, settings.objects.points)
    contrast = np.median([contrast for part in cropped for contrast in part.contrasts])
    by_number = {batch.number: part for batch, part in zip(holding, cropped, strict=True)}
    return Objects(batches, by_number, layout, random), max(_CONTRAST_FLOOR * float(contrast), 0.25)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))
