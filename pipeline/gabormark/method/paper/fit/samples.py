"""From labelled images to jets: each object's cube in the standard pose, and jittered copies of it."""

from collections import defaultdict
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
_LEAST_REDUCTION = 1.5  # shrinking by less blurs unevenly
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


def write_cubes(batch: Sequence[tuple[int, Labelled]], plan: Plan, shelf: Shelf, read_grey: ReadGrey) -> None:
    """Shelve a batch of numbered images' arrays, named after its first number.

    cubes/N: (objects, frequency, orientation, y, x), in the standard pose.
    jittered_cubes/N: (objects, copies − 1, frequency, orientation, y, x).
    places/N: (objects, copies, shifts, landmarks) complex, where to sample each cube; NaN where hidden.
    background/N: (images, samples, D), if the ranking needs them.
    """
    arrays: dict[str, list[np.ndarray]] = defaultdict(list)
    for number, image in batch:
        grey, random = read_grey(image.location), np.random.default_rng([plan.settings.seed, number])
        for points in image.points:
            cubes, places = _copies(grey, points, plan, random)
            for name, array in {"cubes": cubes[0], "jittered_cubes": cubes[1:], "places": places}.items():
                arrays[name].append(array)
        if plan.settings.ranking == "ratio":
            jets = compute_cube(grey, plan.sampling).response.reshape(*plan.sampling.bank.carriers.shape, -1)
            chosen = random.choice(jets, _BACKGROUND_JETS, axis=2).transpose(2, 0, 1)
            arrays["background"].append(_features(chosen, plan))
    for name, parts in arrays.items():
        shelf.put(f"{name}/{batch[0][0]}", np.stack(parts))


def sample_cubes(first: int, plan: Plan, shelf: Shelf) -> None:
    """Shelve the jets of a batch's stored cubes, so that no landmark's fit need read all the cubes.

    samples/N: (objects, samples, landmarks, D), NaN where hidden. An object's first sample is its label's.
    """
    cubes, jittered, places = (shelf.get(f"{name}/{first}") for name in ("cubes", "jittered_cubes", "places"))
    responses = np.concatenate([cubes[:, None], jittered], axis=1).reshape(-1, *cubes.shape[1:])
    jets = [
        Interpolator(Cube(response, *plan.axes, (0, 0)), plan.sampling).at(points.real, points.imag)
        for response, points in zip(responses, np.nan_to_num(places).reshape(len(responses), -1), strict=True)
    ]
    samples = _features(np.concatenate(jets), plan).reshape(*places.shape, -1)
    samples[np.isnan(places)] = np.nan
    shelf.put(f"samples/{first}", samples.reshape(len(cubes), -1, *samples.shape[3:]))


def _copies(
    grey: np.ndarray, points: np.ndarray, plan: Plan, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One object's cubes, (copies, frequency, orientation, y, x), and the places to sample in them."""
    pose, jitter = fit_poses(points[None], plan.shape), plan.settings.jitter
    reduction = plan.sampling.shrink * pose.scale[0]
    reduction = reduction if reduction > _LEAST_REDUCTION else 1.0
    working = shrink(grey, reduction)
    turns = np.exp(as_complex(_noise(random, (plan.copies,)) * (jitter.scale, np.radians(jitter.rotation))))
    shifts = as_complex(_noise(random, (plan.copies, SHIFTS_A_COPY, len(points))))
    shifts *= jitter.position / plan.sampling.bank.highest_frequency
    turns[0], shifts[0, 0] = 1, 0
    factors = pose.factor[0] * turns
    places = (as_complex(points) - pose.centre[0]) / factors[:, None, None] + shifts
    places[..., ~(abs(pose.standardise(points[None])[0]) <= plan.reach).all(axis=1)] = np.nan
    return np.stack(
        [_aligned_cube(working, reduction, factor, pose.centre[0], plan) for factor in factors]
    ), places


def _aligned_cube(
    working: np.ndarray, reduction: float, factor: complex, centre: complex, plan: Plan
) -> np.ndarray:
    """The responses around an object in a frame that has been shrunk by `reduction`."""
    sampling, (x, y) = plan.sampling, plan.axes
    corner = complex(x[0], y[0]) - sampling.margin * sampling.stride * (1 + 1j)
    origin = (centre + factor * corner + (0.5 + 0.5j)) / reduction - (0.5 + 0.5j)
    step = factor * sampling.shrink / reduction
    to_frame = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    size, flags = (sampling.padded(len(x)), sampling.padded(len(y))), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(working, to_frame, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return respond(crop, sampling, len(y), len(x))


def _features(jets: np.ndarray, plan: Plan) -> np.ndarray:
    magnitude = plan.settings.features == "magnitude"
    return normalise(jets, plan.settings.contrast_floor, magnitude=magnitude)[0]


def _noise(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.standard_normal((*shape, 2)).clip(-2.5, 2.5)
