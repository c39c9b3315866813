"""Labels → cubes and samples on the shelf → one fit a class → a cross-validated model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.errors import GabormarkError
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.cube import Sampling
from gabormark.method.gabor.jets import Shifts
from gabormark.method.mixtures.classifier import Classifier
from gabormark.method.mixtures.mixture import Mixture
from gabormark.method.models.findings import Findings
from gabormark.method.models.folds import accuracy_of, assign_folds, at_most
from gabormark.method.models.measure import candidates_needed, farthest_pair, measure
from gabormark.method.models.model import Accuracy
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import Labelled, ReadGrey, Shelf, Workspace
from gabormark.method.paper.fit.classes import Fitted, Samples, assign_classes, fit_background, fit_classes
from gabormark.method.paper.fit.samples import SHIFTS_A_COPY, Plan, sample_cubes, write_cubes
from gabormark.method.paper.model import PaperModel
from gabormark.method.shapes.alignment import Poses, fit_poses, mean_shape, shape_size

FEWEST_POINTS = 3  # of each landmark
MOST_IMAGES = 3000  # a seeded sample of a larger set
MOST_HELD_OUT = 500

_SAMPLES = 2000  # wanted of each landmark, with its copies
_MOST_COPIES = 24
_BATCH = 16
_LONGEST_WAVELENGTH = 40  # times the finest, past which the padding dwarfs the frame


@dataclass(frozen=True, eq=False)
class _Shelved:
    """Where the samples are, and each image's object count, group and fold."""

    shelf: Shelf
    objects: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    fold_count: int

    def read(self, landmarks: np.ndarray) -> Samples:
        starts = [start for start in self._starts if self.objects[start : start + _BATCH].any()]
        jets = np.concatenate([self.shelf.get(f"samples/{start}")[:, :, landmarks] for start in starts])
        groups = np.tile(np.repeat(self.groups, self.objects), len(landmarks))
        samples = Samples(np.concatenate(np.moveaxis(jets, 2, 0)), groups)
        return samples[~np.isnan(samples.jets[:, 0, 0])]

    def read_background(self) -> Samples:
        jets = np.concatenate([self.shelf.get(f"background/{start}") for start in self._starts])
        return Samples(jets, self.groups)[at_most(200, len(jets))]

    def for_each_model(self, samples: Samples) -> list[Samples]:
        """All the samples, and then those outside each fold."""
        fold_of = np.zeros(self.groups.max() + 1, int)
        fold_of[self.groups] = self.folds
        parts = [samples[fold_of[samples.groups] != fold] for fold in range(self.fold_count)]
        return [samples, *(part if len(part.groups) else samples for part in parts)]

    @property
    def _starts(self) -> range:
        return range(0, len(self.objects), _BATCH)


def fit_paper(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> tuple[PaperModel, list[str]]:
    """The model, and no suspect labels: with no shape, this preset cannot tell them."""
    useful = [image for image in images if len(image.points) or settings.ranking == "ratio"]
    images = [useful[index] for index in at_most(MOST_IMAGES, len(useful), settings.seed)]
    points = np.concatenate([np.empty((0, len(landmarks), 2)), *(image.points for image in images)])
    _check_counts(points, landmarks)
    classes = assign_classes(landmarks, settings.classifier.merge)
    shape = mean_shape(points)
    poses = fit_poses(points, shape)
    bank, shifts = _bank_and_shifts(shape, poses, settings)
    reach = np.minimum(np.nanmax(abs(poses.standardise(points)), axis=(0, 1)), 2 * shape_size(shape)) + 1
    copies = min(_MOST_COPIES, ceil(_SAMPLES / SHIFTS_A_COPY / len(points)))
    copies = copies if settings.jitter.scale or settings.jitter.rotation else 1
    plan = Plan(shape, reach, Sampling.of(bank, settings.bank.samples_per_wavelength), copies, settings)
    shelved = _shelve(images, plan, workspace)
    model, *of_folds = (
        PaperModel(
            landmarks=tuple(landmarks),
            shape=shape,
            settings=settings,
            standard_bank=bank,
            shifts=shifts,
            classifier=classifier,
            classes=classes,
        )
        for classifier in _fit_classifiers(shelved, np.array(classes), settings, workspace)
    )
    accuracy = _cross_validate(of_folds, images, shelved.folds, workspace) if of_folds else None
    return replace(model, accuracy=accuracy), []


def _check_counts(points: np.ndarray, landmarks: Sequence[str]) -> None:
    shown = ~np.isnan(points[..., 0])
    in_company = shown[shown.sum(axis=1) >= min(2, len(landmarks))].any(axis=0)
    for name, count, placed in zip(landmarks, shown.sum(axis=0), in_company, strict=True):
        if count < FEWEST_POINTS:
            raise GabormarkError(
                f"Training needs at least {FEWEST_POINTS} labels of each landmark, and is stable from 10, "
                f"but {name} has {count}. Label more images."
            )
        if not placed:
            raise GabormarkError(
                f"No object shows {name} together with another landmark, so its size and angle are unknown. "
                "Check that one object's rows have the same image and `object`."
            )


def _bank_and_shifts(shape: np.ndarray, poses: Poses, settings: Settings) -> tuple[Bank, Shifts]:
    size = settings.object_size or shape_size(shape)
    if size < 1:
        raise GabormarkError(
            "A single landmark does not tell the object's size. Give `object_size`, in pixels, in --settings."
        )
    smallest, largest = np.quantile(poses.scale, (0.05, 0.95))
    rotation = np.quantile(abs(poses.rotation), 0.95) if settings.rotation is None else settings.rotation
    try:
        bank = settings.bank.for_size(size)
        shifts = Shifts.covering(bank, settings.scale or (smallest, largest), float(rotation))
        frequencies = shifts.bank_for(bank).frequencies
    except ValueError:
        raise GabormarkError(
            f"The objects, {size:.0f} px in size, are too small for this bank at the least scale searched: "
            "a wavelength would be under 2 px. Raise bank.finest_wavelength, or the least of --scale."
        ) from None
    if frequencies[0] > _LONGEST_WAVELENGTH * frequencies[-1]:
        raise GabormarkError(
            f"With its scale shifts, the bank's wavelengths would span over {_LONGEST_WAVELENGTH} times. "
            "Lower bank.frequencies or bank.spacing, or narrow --scale."
        )
    return bank, shifts


def _shelve(images: Sequence[Labelled], plan: Plan, workspace: Workspace) -> _Shelved:
    numbered = list(enumerate(images))
    batches = [numbered[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
    arguments = plan, workspace.shelf, workspace.read_grey
    list(workspace.map(write_cubes, batches, *arguments, description="Writing cubes"))
    holding = [batch[0][0] for batch in batches if any(len(image.points) for _, image in batch)]
    list(workspace.map(sample_cubes, holding, plan, workspace.shelf, description="Sampling cubes"))
    names = [image.group for image in images]
    folds = assign_folds(names, plan.settings.folds, plan.settings.seed)
    measurable = folds.max() > 0 and shape_size(plan.shape) > 0
    objects = np.array([len(image.points) for image in images])
    groups = np.unique(names, return_inverse=True)[1]
    return _Shelved(workspace.shelf, objects, groups, folds, int(folds.max()) + 1 if measurable else 0)


def _fit_classifiers(
    shelved: _Shelved, classes: np.ndarray, settings: Settings, workspace: Workspace
) -> list[Classifier]:
    """The classifier of all the samples, and then each fold's."""
    members = [np.flatnonzero(classes == index) for index in range(classes.max() + 1)]
    tasks = [members] if settings.classifier.kind == "subcluster" else [[one] for one in members]
    fits = list(workspace.map(_fit_task, tasks, shelved, settings, description="Fitting"))
    backgrounds: list[tuple[Mixture, ...]] = [()] * (shelved.fold_count + 1)
    if settings.ranking == "ratio":
        numbers = range(len(backgrounds))
        backgrounds = list(
            workspace.map(_background_task, numbers, shelved, settings, description="Background")
        )
    classifiers = []
    for number, background in enumerate(backgrounds):
        models, confidences = zip(*(fitted for task in fits for fitted in task[number]), strict=True)
        classifier = Classifier(models + background, confidences)
        if settings.ranking != "likelihood":
            classifier = replace(classifier, rule=settings.ranking)
        elif settings.classifier.kind in ("subcluster", "nearest_neighbour"):
            classifier = replace(classifier, rule="winner")
        classifiers.append(classifier)
    return classifiers


def _fit_task(classes: list[np.ndarray], shelved: _Shelved, settings: Settings) -> list[list[Fitted]]:
    parts = [shelved.for_each_model(shelved.read(landmarks)) for landmarks in classes]
    return [fit_classes(samples, settings) for samples in zip(*parts, strict=True)]


def _background_task(number: int, shelved: _Shelved, settings: Settings) -> tuple[Mixture, ...]:
    return (fit_background(shelved.for_each_model(shelved.read_background())[number], settings),)


def _cross_validate(
    models: list[PaperModel], images: Sequence[Labelled], folds: np.ndarray, workspace: Workspace
) -> Accuracy:
    held_out = [(folds[index], images[index]) for index in at_most(MOST_HELD_OUT, len(images))]
    batches = [held_out[start : start + _BATCH] for start in range(0, len(held_out), _BATCH)]
    arguments = workspace.share(models), workspace.read_grey
    results = workspace.map(_find_task, batches, *arguments, description="Cross-validating")
    found, shape = [findings for batch in results for findings in batch], models[0].shape
    measures = measure(
        [image.points for _, image in held_out], found, farthest_pair(shape), shape=shape, ranks=1
    )
    return accuracy_of(measures, len(models))


def _find_task(batch: list[tuple[int, Labelled]], models: list[PaperModel], read: ReadGrey) -> list[Findings]:
    return [
        models[fold].find(read(image.location), top_k=candidates_needed(image.points, 1))
        for fold, image in batch
    ]
