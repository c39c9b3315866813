"""Jets, the feature matrices of single places: their shifts and their normalisation."""

from dataclasses import dataclass
from math import ceil, floor, log

import numpy as np

from gabormark.method.gabor.bank import Bank


@dataclass(frozen=True)
class Shifts:
    """The poses searched: in steps of the bank's spacing, and of its angle between orientations."""

    scales: tuple[int, ...] = (0,)
    rotations: tuple[int, ...] = (0,)

    @classmethod
    def covering(cls, bank: Bank, scale: tuple[float, float], rotation: float) -> Shifts:
        """The fewest that leave every scale in a range, and rotation up to ± this, within half a step."""
        smallest, largest = (log(end, bank.spacing) for end in scale)
        first, count = floor(smallest + 0.5), bank.orientation_count
        turns = ceil(rotation * count / 180 - 0.5)
        return cls(
            tuple(range(first, max(first, ceil(largest - 0.5)) + 1)),
            tuple(range(max(-turns, 1 - count), turns + 1)),
        )

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(scale, rotation) for scale in self.scales for rotation in self.rotations]

    def bank_for(self, bank: Bank) -> Bank:
        """The bank whose jets hold every row that these shifts take."""
        return bank.extended(-self.scales[0], self.scales[-1])

    def apply(self, jets: np.ndarray, scale: int, rotation: int) -> np.ndarray:
        """From jets of `bank_for(bank)`, those that `bank` gives once the image is back in standard pose."""
        first = scale - self.scales[0]
        rows = jets.shape[-2] - len(self.scales) + 1
        return unturn(jets[..., first : first + rows, :], rotation)


def unturn(jets: np.ndarray, steps: int) -> np.ndarray:
    """Undo an anticlockwise rotation of the image on jets, (..., frequency, orientation).

    A filter turned by half a circle is its own conjugate, so columns that wrap are conjugated.
    """
    half_turns, steps = divmod(steps, jets.shape[-1])
    if half_turns % 2:
        jets = jets.conj()
    return np.concatenate([jets[..., steps:], jets[..., :steps].conj()], axis=-1) if steps else jets


def normalise(
    jets: np.ndarray, contrast_floor: float, *, magnitude: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Flatten jets, (N, frequency, orientation), to unit energy, (N, D), and say which have contrast.

    Contrast is the root mean square response in grey levels. Below the floor, there is only noise
    to normalise. `magnitude` drops the phases.
    """
    flat = jets.reshape(len(jets), jets.shape[1] * jets.shape[2])
    flat = np.abs(flat) if magnitude else flat
    norms = np.sqrt(np.vecdot(flat, flat).real)
    least = max(contrast_floor * flat.shape[1] ** 0.5, 1e-12)
    return flat * (1 / np.maximum(norms, least))[:, None], norms >= least
