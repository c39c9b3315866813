"""From labelled images to jets: each object's cube in the standard pose, and jittered copies of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import cv2
import numpy as np

from gabormark.method.gabor.cube import Cube, Sampling, compute_cube, respond, shrink
from gabormark.method.gabor.interpolation import Interpolator
from gabormark.method.gabor.jets import normalise
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import Labelled, ReadGrey, Shelf
from gabormark.method.shapes.alignment import as_complex, fit_poses

SHIFTS_A_COPY = 4  # a jet at another position is nearly free, and one in another pose costs a cube
_BORDER = 4  # places around the landmarks, which interpolation reaches
_BACKGROUND_JETS = 100  # of each image


@dataclass(frozen=True, eq=False)
class Plan:
    """`reach` is how far labelled points lie from the centre in the standard pose, along x and y."""

    shape: np.ndarray
    reach: np.ndarray
    sampling: Sampling
    copies: int
    settings: Settings

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """An object's cube's x and y, from its centre."""
        x, y = (ceil(reach / self.sampling.stride) + _BORDER for reach in self.reach)
        return np.arange(-x, x + 1) * self.sampling.stride, np.arange(-y, y + 1) * self.sampling.stride


def extract_samples(
    batch: Sequence[tuple[int, Labelled]], plan: Plan, shelf: Shelf, read_grey: ReadGrey
) -> None:
    """Shelve a batch of numbered images' arrays, named after its first number.

    cubes/N: (objects, frequency, orientation, y, x), in the standard pose.
    samples/N: (objects, samples, landmarks, D), NaN where hidden. An object's first sample is its label's.
    background/N: (images, samples, D), if the ranking needs them.
    """
    cubes, samples, background = [], [], []
    for number, image in batch:
        grey, random = read_grey(image.location), np.random.default_rng([plan.settings.seed, number])
        for points in image.points:
            response, jets = _copies(grey, points, plan, random)
            cubes.append(response)
            samples.append(jets)
        if plan.settings.ranking == "ratio":
            jets = compute_cube(grey, plan.sampling).response.reshape(*plan.sampling.bank.carriers.shape, -1)
            background.append(
                _features(random.choice(jets, _BACKGROUND_JETS, axis=2).transpose(2, 0, 1), plan)
            )
    for name, arrays in {"cubes": cubes, "samples": samples, "background": background}.items():
        if arrays:
            shelf.put(f"{name}/{batch[0][0]}", np.stack(arrays))


def _copies(
    grey: np.ndarray, points: np.ndarray, plan: Plan, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pose, jitter = fit_poses(points[None], plan.shape), plan.settings.jitter
    reduction = plan.sampling.shrink * pose.scale[0]
    reduction = reduction if reduction > 1.5 else 1.0
    working = shrink(grey, reduction)
    spreads = (
        jitter.scale,
        np.radians(jitter.rotation),
        jitter.position / plan.sampling.bank.highest_frequency,
    )
    turns = np.exp(as_complex(_noise(random, (plan.copies,)) * spreads[:2]))
    shifts = as_complex(_noise(random, (plan.copies, SHIFTS_A_COPY, len(points)))) * spreads[2]
    turns[0], shifts[0, 0] = 1, 0
    cubes, jets = [], []
    for factor, offsets in zip(pose.factor[0] * turns, shifts, strict=True):
        cubes.append(_aligned_cube(working, reduction, factor, pose.centre[0], plan))
        places = np.nan_to_num((as_complex(points) - pose.centre[0]) / factor + offsets).ravel()
        jets.append(Interpolator(cubes[-1], plan.sampling).at(places.real, places.imag))
    samples = _features(np.concatenate(jets), plan).reshape(plan.copies * SHIFTS_A_COPY, len(points), -1)
    samples[:, ~(abs(pose.standardise(points[None])[0]) <= plan.reach).all(axis=1)] = np.nan
    return cubes[0].response, samples


def _aligned_cube(
    working: np.ndarray, reduction: float, factor: complex, centre: complex, plan: Plan
) -> Cube:
    """The cube of an object in a frame that has been shrunk by `reduction`."""
    sampling, (x, y) = plan.sampling, plan.axes
    corner = complex(x[0], y[0]) - sampling.margin * sampling.stride * (1 + 1j)
    origin = (centre + factor * corner + (0.5 + 0.5j)) / reduction - (0.5 + 0.5j)
    step = factor * sampling.shrink / reduction
    to_frame = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    size, flags = (sampling.padded(len(x)), sampling.padded(len(y))), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(working, to_frame, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return Cube(respond(crop, sampling, len(y), len(x)), x, y, size)


def _features(jets: np.ndarray, plan: Plan) -> np.ndarray:
    magnitude = plan.settings.features == "magnitude"
    return normalise(jets, plan.settings.contrast_floor, magnitude=magnitude)[0]


def _noise(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.standard_normal((*shape, 2)).clip(-2.5, 2.5)
