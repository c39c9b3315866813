"""One look's parts, for each fold and for all the data: cascade, screen, pruning, mixtures and visibility."""

import numpy as np

from gabormark.method.auto.detector import Detector
from gabormark.method.auto.fit.appearance import fit_appearances
from gabormark.method.auto.fit.augmentation import Objects, draw_seed
from gabormark.method.auto.fit.cascade import Regression, stage_descriptors
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.fit.mirror import helpful_mirrors
from gabormark.method.auto.fit.patches import ShelvedPatches, patches_of_views
from gabormark.method.auto.fit.scenes import scene_batches
from gabormark.method.auto.fit.screen import fit_screens
from gabormark.method.auto.fit.verifiers import fit_verifiers, whole_descriptor
from gabormark.method.auto.fit.visibility import fit_visibility
from gabormark.method.auto.model import Look
from gabormark.method.auto.network import Patch
from gabormark.method.auto.screen import DetectionWindow
from gabormark.method.models.settings import ObjectSettings
from gabormark.method.models.workspace import Workspace

# How many views each part learns from, and the share of each kind of copy among them.
_REGRESSION_VIEWS = 12_000  # unless that is under 2 or over 600 of each object
_REGRESSION = {Kind.OCCLUDED: 0.1, Kind.DEGRADED: 0.13, Kind.REVERSED: 0.04}
# The rest are sharp. Among them, these copies count as so many more objects, and matter if labels are few.
_AS_OBJECTS = {Kind.WARPED: 70, Kind.TRANSPLANTED: 50}
_CLASSIFIER_VIEWS = 2400
_CLASSIFIER = {
    Kind.PLAIN: 0.32,
    Kind.WARPED: 0.1,
    Kind.TRANSPLANTED: 0.15,
    Kind.OCCLUDED: 0.08,
    Kind.DEGRADED: 0.27,
    Kind.REVERSED: 0.08,
}
_APPEARANCE = {Kind.PLAIN: 0.85, Kind.DEGRADED: 0.15}
_VISIBILITY = {Kind.PLAIN: 0.1, Kind.WARPED: 0.1, Kind.DEGRADED: 0.15, Kind.OCCLUDED: 0.65}
_NETWORK_VIEWS = 18_000
_NETWORK = {
    Kind.PLAIN: 0.09,
    Kind.WARPED: 0.06,
    Kind.TRANSPLANTED: 0.07,
    Kind.OCCLUDED: 0.05,
    Kind.DEGRADED: 0.33,
    Kind.REVERSED: 0.1,
    Kind.ERASED: 0.32,
}
_MIRRORS_UP_TO = 50.0  # degrees of rotation, past which a mirror image might pass for the object turned


def fit_look(
    objects: Objects,
    window: DetectionWindow,
    rotation: float,
    patch: Patch,
    settings: ObjectSettings,
    effort: float,
    workspace: Workspace,
) -> tuple[list[Look], list[ShelvedPatches]]:
    """One without each fold, and last, one of all the data. Also the examples for their network."""
    layout, random, samples = objects.layout, objects.random, int(effort * _CLASSIFIER_VIEWS)
    regression = Regression(layout, objects.batches[-1].fold + 1, objects.count, workspace)
    descriptors = stage_descriptors(layout, settings, window.contrast_floor)
    mirror, twin = helpful_mirrors(objects, regression, descriptors[len(descriptors) // 2], effort)
    twin = twin if rotation <= _MIRRORS_UP_TO else None
    count = int(np.clip(effort * _REGRESSION_VIEWS, 2 * objects.count, 600 * objects.count))
    sharp = {Kind.PLAIN: objects.count} | _AS_OBJECTS
    each = (1 - sum(_REGRESSION.values())) / sum(sharp.values())
    shares = {kind: each * own for kind, own in sharp.items()} | _REGRESSION
    stages = regression.cascade(descriptors, objects.views(count, mirror, shares), random)
    scenes = scene_batches(objects.batches, effort, _CLASSIFIER[Kind.REVERSED], random)
    views = objects.views(samples, twin, _CLASSIFIER)
    screens = fit_screens(window, layout, views, scenes, effort, draw_seed(random), workspace)
    views, finest = objects.views(_CLASSIFIER_VIEWS, twin, _APPEARANCE), descriptors[-1]
    appearances, confidences = fit_appearances(finest.stencil, objects, views, draw_seed(random), workspace)
    detectors = [
        Detector(screen, own, whole_descriptor(finest), np.empty(0), None, appearance)
        for screen, own, appearance in zip(screens, zip(*stages, strict=True), appearances, strict=True)
    ]
    views = objects.views(samples, twin, _CLASSIFIER)
    detectors, patches = fit_verifiers(detectors, views, scenes, patch, effort, draw_seed(random), workspace)
    jobs = [
        (part, detectors[part.fold]) for part in objects.views(int(effort * _NETWORK_VIEWS), twin, _NETWORK)
    ]
    patches += workspace.map(
        patches_of_views, jobs, patch, draw_seed(random), workspace.shelf, description="Drawing patches"
    )
    views = objects.views(2 * _CLASSIFIER_VIEWS, mirror, _VISIBILITY)
    visibility = fit_visibility(detectors, views, draw_seed(random), workspace)
    return [Look(detector, confidences, visibility) for detector in detectors], patches
