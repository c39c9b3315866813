"""The verifier: a small convolutional network on the Gabor channels of a shape's rectified patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gabormark.method.auto.layout import Layout
from gabormark.method.gabor import dense
from gabormark.method.gabor.dense import CELL
from gabormark.method.gabor.pyramid import halved
from gabormark.method.gabor.view import View

KERNEL = 3  # cells along a convolution's side
_PRIOR = 0.01  # the weight of the pose, which decides where the landmarks alone are too few


@dataclass(frozen=True, eq=False)
class Patch:
    """The object's surroundings, `columns` by `rows` cells, redrawn so that every object fills them alike.

    `mean` holds the landmarks of all looks together, and `half` the patch's half width + j · half height in
    their radius, along `axis`. Its greys are stretched to a deviation of `contrast`, by `most_gain` at most.
    """

    mean: np.ndarray
    middle: complex
    axis: complex
    half: complex
    columns: int
    rows: int
    contrast: float = 45.0
    most_gain: float = 25.0
    contrast_floor: float = 12.0

    @property
    def size(self) -> tuple[int, int]:
        return self.rows * CELL, self.columns * CELL

    def draw(self, view: View, layout: Layout, shapes: np.ndarray) -> np.ndarray:
        """(N, height, width) grey levels, around shapes, (N, points), of this layout."""
        known = np.column_stack([shapes[:, : layout.landmarks], layout.fit(shapes)[1]])
        # Drawn twice as large and then averaged, they keep the detail that the pyramid's blur would lose.
        large = np.empty((len(shapes), 2 * self.size[0], 2 * self.size[1]), np.uint8)
        view.draw(known @ self._rectifier, large)
        return halved(large) if len(shapes) else large[:, ::2, ::2]

    def channels(self, patches: np.ndarray) -> np.ndarray:
        """(N, rows, columns, channels)."""
        greys = patches.reshape(len(patches), -1).astype(np.float32)
        greys -= greys.mean(axis=1, keepdims=True)
        deviations = np.sqrt(np.vecdot(greys, greys) / greys.shape[1])
        greys *= (self.contrast / (deviations + self.contrast / self.most_gain))[:, None]
        greys += 128.5
        stack = greys.clip(0, 255).astype(np.uint8).reshape(-1, patches.shape[2])
        channels = dense.channels(stack, self.contrast_floor)
        # The outer cells are dropped, since their filters reach into the next patch.
        return channels.reshape(-1, len(patches), self.rows, self.columns)[..., 1:, 1:].transpose(1, 2, 3, 0)

    @cached_property
    def _rectifier(self) -> np.ndarray:
        """From landmarks and pose to the patch's corner and its steps across and down: (landmarks + 1, 3).

        The affine map z = t + a · m + c · conj(m) is fitted in least squares, with a drawn to the pose and c
        to zero.
        """
        prior = np.sqrt(_PRIOR * len(self.mean))
        design = np.column_stack([np.ones(len(self.mean)), self.mean, self.mean.conj()])
        solution = np.linalg.pinv(np.vstack([design, [0, prior, 0], [0, 0, prior]]))[:, :-1]
        solution[:, -1] *= prior
        corner = self.middle - self.axis * self.half
        across = 2 * self.axis * self.half.real / (2 * self.size[1])
        down = 2j * self.axis * self.half.imag / (2 * self.size[0])
        places = np.array([corner, across, down])
        return solution.T @ np.array([[1, 0, 0], places, places.conj()])


class Activations(NamedTuple):
    """What each layer read, which training needs again. The members' examples follow one another."""

    first_windows: np.ndarray
    first: np.ndarray
    pooled: np.ndarray
    second_windows: np.ndarray
    second: np.ndarray
    hidden: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True, eq=False)
class Network:
    """An ensemble. Each member is a convolution, a 2×2 maximum, a convolution and two dense layers, with
    rectified linear units between.

    The four `layers` are (members, inputs, outputs), and their `biases` (members, 1, outputs).
    """

    layers: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    @classmethod
    def joined(cls, members: Sequence[Network]) -> Network:
        layers, biases = zip(*((member.layers, member.biases) for member in members), strict=True)
        return cls(*(tuple(map(np.concatenate, zip(*own, strict=True))) for own in (layers, biases)))

    def __call__(self, channels: np.ndarray) -> np.ndarray:
        """The members' mean log odds, (N,), from channels, (N, rows, columns, channels)."""
        return self.activations(channels).logits.mean(axis=0)

    def activations(self, channels: np.ndarray) -> Activations:
        members, first_windows = len(self.layers[0]), windows(channels)
        first = self._layer(0, first_windows, 1)
        rows = np.maximum(first[:, 0::2], first[:, 1::2])
        pooled = np.maximum(rows[:, :, 0::2], rows[:, :, 1::2])
        second_windows = windows(pooled)
        second = self._layer(1, second_windows, members)
        hidden = self._layer(2, second.reshape(len(second), -1), members)
        logits = hidden.reshape(members, len(channels), -1) @ self.layers[3] + self.biases[3]
        return Activations(first_windows, first, pooled, second_windows, second, hidden, logits[..., 0])

    def _layer(self, index: int, inputs: np.ndarray, members: int) -> np.ndarray:
        outputs = inputs.reshape(members, -1, inputs.shape[-1]) @ self.layers[index]
        outputs += self.biases[index]
        return np.maximum(outputs, 0, out=outputs).reshape(-1, *inputs.shape[1:-1], outputs.shape[-1])


def windows(cells: np.ndarray) -> np.ndarray:
    """Each place's KERNEL × KERNEL neighbours: (N, rows − 2, columns − 2, KERNEL² · channels)."""
    cells = np.ascontiguousarray(cells)
    count, rows, columns, channels = cells.shape
    places = count, rows - KERNEL + 1, columns - KERNEL + 1
    strides = *cells.strides[:3], cells.strides[1], cells.strides[3]
    return as_strided(cells, (*places, KERNEL, KERNEL * channels), strides).reshape(*places, -1)


@dataclass(frozen=True, eq=False)
class NetworkVerifier:
    """All looks share the `patch` and the `network`."""

    patch: Patch
    network: Network

    def __call__(self, view: View, layout: Layout, shapes: np.ndarray) -> np.ndarray:
        return self.network(self.patch.channels(self.patch.draw(view, layout, shapes)))
