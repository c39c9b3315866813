"""Labels → crops on the shelf → each look's parts → the network that they share → a cross-validated model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gabormark.errors import GabormarkError
from gabormark.method.auto.fit.augmentation import Objects, draw_seed
from gabormark.method.auto.fit.batches import make_batches
from gabormark.method.auto.fit.chirality import in_one_hand
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.fit.crops import Cropping, extract_crops
from gabormark.method.auto.fit.layout import candidate_places, choose_layout
from gabormark.method.auto.fit.look import fit_look
from gabormark.method.auto.fit.network import fit_networks, patch_around
from gabormark.method.auto.fit.screen import screen_window
from gabormark.method.auto.fit.suspects import suspect_labels
from gabormark.method.auto.fit.validation import calibrate, search_held_out
from gabormark.method.auto.model import AutoModel, Calibration, Look
from gabormark.method.auto.network import NetworkVerifier
from gabormark.method.auto.screen import DetectionWindow
from gabormark.method.auto.suppression import Rivalry
from gabormark.method.models.folds import accuracy_of, assign_folds, at_most
from gabormark.method.models.measure import farthest_pair, measure
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import Labelled, Workspace
from gabormark.method.shapes.alignment import as_points
from gabormark.method.shapes.geometry import (
    SMALLEST_RADIUS,
    Geometry,
    bending,
    labelled_range,
    searched_poses,
    survey,
)
from gabormark.method.shapes.symmetry import other_hand

FEWEST_OBJECTS = 5

_COPIES = {
    Kind.WARPED: 1200,
    Kind.TRANSPLANTED: 2400,
    Kind.OCCLUDED: 2000,
    Kind.DEGRADED: 3200,
    Kind.REVERSED: 1000,
    Kind.ERASED: 2200,
}
_CONTRAST_FLOOR = 0.12  # of the objects' median contrast
_LARGEST_GROUP = 2 / 3
_MOST_MEASURED = 2000  # images, which give a percentage to within a point
_WARP, _MOST_WARP = 1.5, 0.07  # copies bend this many times as much as the labels do, up to so many radii
_SMALL = 30.0  # pixels: objects down to this length can be found, whatever was labelled
_LARGER = 2.5  # and up to this many times the largest that is searched at first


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
    folds, random = _folds(images, geometry, settings), np.random.default_rng(settings.seed)
    # A look learns from fewer examples than a whole model would, but from more than its share.
    efforts = settings.objects.effort * np.sqrt(np.bincount(geometry.looks) / len(geometry.looks))
    objects = [
        _crop(images, geometry, folds, look, effort, settings, random, workspace)
        for look, effort in enumerate(efforts)
    ]
    rotation = (
        labelled_range(geometry.poses[geometry.usable])[0] if settings.rotation is None else settings.rotation
    )
    patch = patch_around(geometry.means.mean(axis=0))
    parts = [
        fit_look(own, window, rotation, patch, settings.objects, effort, workspace)
        for own, window, effort in zip(
            objects, _windows(geometry, objects, rotation, settings), efforts, strict=True
        )
    ]
    patches, effort = [own for _, shelved in parts for own in shelved], settings.objects.effort
    networks = fit_networks(patches, patch, int(folds.max()) + 1, effort, draw_seed(random), workspace)
    shape = as_points(geometry.mean * geometry.radius)
    *held_out, model = (
        AutoModel(
            landmarks=tuple(landmarks),
            shape=shape,
            settings=settings,
            radius=geometry.radius,
            looks=tuple(_with_network(looks[fold], NetworkVerifier(patch, network)) for looks, _ in parts),
            calibration=Calibration(),
        )
        for fold, network in enumerate(networks)
    )
    # The calibration must hold for a lookalike that stands alone, so none may hide beside its object.
    held_out = [replace(own, rivalry=Rivalry(shadow=0.0)) for own in held_out]
    validation = search_held_out(held_out, objects[0].batches, effort, draw_seed(random), workspace)
    model = replace(model, two_handed=two_handed, calibration=calibrate(validation))
    if settings.scale is None:
        model = replace(model, wider_sizes=(min(_SMALL, model.sizes[0]), _LARGER * model.sizes[1]))
    if len(landmarks) > 1:
        sample = at_most(_MOST_MEASURED, len(images), settings.seed)
        found = [validation.plain[index].findings(model.calibration) for index in sample]
        measures = measure(
            [images[index].points for index in sample], found, farthest_pair(shape), shape=shape, ranks=1
        )
        model = replace(model, accuracy=accuracy_of(measures, len(held_out), objects=True))
    return model, suspect_labels(images, validation.plain, model)


def _with_network(look: Look, network: NetworkVerifier) -> Look:
    return replace(look, detector=replace(look.detector, network=network))


def _windows(
    geometry: Geometry, objects: Sequence[Objects], rotation: float, settings: Settings
) -> list[DetectionWindow]:
    """Each look's sizes lie on the ladder of the first look's, so that all can share the screen's sheets."""
    contrasts = [contrast for own in objects for part in own.cropped.values() for contrast in part.contrasts]
    floor = max(_CONTRAST_FLOOR * float(np.median(contrasts)), 0.25)
    windows: list[DetectionWindow] = []
    for look, mean in enumerate(geometry.means):
        radii = labelled_range(geometry.poses[geometry.usable & (geometry.looks == look)])[1]
        least, greatest = np.multiply(settings.scale, geometry.radius).tolist() if settings.scale else radii
        radii = max(least, SMALLEST_RADIUS), max(greatest, SMALLEST_RADIUS)
        window = screen_window(candidate_places(mean), searched_poses(rotation, radii), floor)
        if windows:
            ladder = windows[0].poses * (window.radius / windows[0].radius)
            window = replace(window, poses=ladder).covering(*radii)
        windows.append(window)
    return windows


def _checked_geometry(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> Geometry:
    points = np.concatenate([image.points for image in images])
    holding = [image for image in images if len(image.points)]
    counts = (~np.isnan(points[..., 0])).sum(axis=0)
    if counts.min() < FEWEST_OBJECTS or len(holding) < 2:
        raise GabormarkError(
            f"Training needs at least {FEWEST_OBJECTS} labels of each landmark, in two images or more, and "
            f"does well from 20. {landmarks[int(counts.argmin())]} has {counts.min()}, and "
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
    """Training cannot do without them. Images stand in for groups where one group has most of the objects."""
    holding = np.unique(
        np.repeat(np.arange(len(images)), [len(image.points) for image in images])[geometry.usable]
    )
    groups = [image.group for image in images]
    if max(Counter(groups[index] for index in holding).values()) > _LARGEST_GROUP * len(holding):
        groups = [image.name for image in images]
    own = assign_folds([groups[index] for index in holding], settings.folds or Settings.folds, settings.seed)
    fold_of = {groups[index]: fold for index, fold in zip(holding, own, strict=True)}
    return np.array(
        [fold_of.setdefault(group, index % (own.max() + 1)) for index, group in enumerate(groups)]
    )


def _crop(
    images: Sequence[Labelled],
    geometry: Geometry,
    folds: np.ndarray,
    look: int,
    effort: float,
    settings: Settings,
    random: np.random.Generator,
    workspace: Workspace,
) -> Objects:
    """Shelve one look's crops, and learn its support points from them."""
    batches, mean = make_batches(images, geometry, folds, look), geometry.means[look]
    holding, places = [batch for batch in batches if batch.objects], candidate_places(mean)
    copies = {
        kind: effort * count / sum(batch.objects for batch in holding) for kind, count in _COPIES.items()
    }
    members = geometry.usable & (geometry.looks == look)
    warp = min(_WARP * bending(geometry.shapes[members], mean), _MOST_WARP)
    cropping = Cropping(mean, places, settings.objects.finest_wavelength, warp, copies, draw_seed(random))
    arguments = cropping, workspace.shelf, workspace.read_grey
    cropped = list(workspace.map(extract_crops, holding, *arguments, description="Cropping"))
    stability = np.linalg.norm(np.sum([part.jets for part in cropped], axis=0), axis=1)
    layout = choose_layout(mean, places, stability + 1e-6, settings.objects.points)
    by_number = {batch.number: part for batch, part in zip(holding, cropped, strict=True)}
    return Objects(batches, by_number, layout, random)
