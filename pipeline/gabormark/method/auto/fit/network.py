"""The verifier's network, by stochastic gradient descent on patches of objects and of hard negatives."""

from collections.abc import Sequence
from itertools import count, zip_longest
from math import sqrt

import numpy as np

from gabormark.method.auto.fit.layout import candidate_places
from gabormark.method.auto.fit.patches import QUANTUM, ShelvedPatches
from gabormark.method.auto.layout import box_around
from gabormark.method.auto.network import KERNEL, Activations, Network, Patch
from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.dense import CHANNELS
from gabormark.method.models.workspace import Shelf, Workspace

_MEMBERS = 4  # which two workers, or four, share evenly
_LEAST_SHARE = 0.5
_STEPS, _FEWEST_STEPS = 1500, 75
_MARGIN = 0.2  # radii of surroundings
_CELLS = 150
_WIDTHS = 24, 32, 32  # of the layers
_BATCH = 64
_RATE, _DECAY = 0.004, 1.0  # AdamW's
_WARMING = 0.1  # of the steps
_HARD_REPEATS = 16
_SPOILED = (4, 10), (0.0, 0.5)  # for so many landmarks, this share of the patches has a part replaced
_SPOILED_SIDES = 0.2, 0.5  # of a patch's


def patch_around(mean: np.ndarray) -> Patch:
    """A long object gets more cells along it than across, but less than in proportion."""
    box = box_around(candidate_places(mean))
    half = box.half + _MARGIN * (1 + 1j)
    aspect = (half.real / half.imag) ** 0.6
    # The first cell is dropped, a convolution takes two more, and the rest are halved.
    columns, rows = (max(9, 2 * round((sqrt(_CELLS * share) - 1) / 2) + 1) for share in (aspect, 1 / aspect))
    return Patch(mean, box.middle, 1 / box.levelling, half, columns, rows)


def fit_networks(
    shelved: Sequence[ShelvedPatches],
    patch: Patch,
    folds: int,
    effort: float,
    seed: int,
    workspace: Workspace,
) -> list[Network]:
    """A network that never saw each fold, and last, the ensemble of them all.

    One network's false alarms depend much on its random start, and the ensemble's do not.
    """
    held_out = min(folds, _MEMBERS)
    examples = [[own for own in shelved if own.fold % held_out != member] for member in range(held_out)]
    # A member that lacks many of the objects only serves its fold, and one that has them all takes its place.
    weak = [_objects(own) < _LEAST_SHARE * _objects(shelved) for own in examples]
    examples += [list(shelved)] * (_MEMBERS - weak.count(False))
    jobs, steps = list(zip(examples, count(seed))), max(_FEWEST_STEPS, int(effort * _STEPS))
    fitted = list(
        workspace.map(_fit_member, jobs, patch, steps, workspace.shelf, description="Training networks")
    )
    members = [member for member, is_weak in zip_longest(fitted, weak) if not is_weak]
    return [*(fitted[fold % held_out] for fold in range(folds)), Network.joined(members)]


def _objects(shelved: Sequence[ShelvedPatches]) -> int:
    return sum(int(own.positive.sum()) for own in shelved)


def _fit_member(job: tuple[list[ShelvedPatches], int], patch: Patch, steps: int, shelf: Shelf) -> Network:
    """Each step takes as many objects as negatives. Later steps take more of the mined ones that fool it."""
    shelved, random = job[0], np.random.default_rng(job[1])
    channels = np.concatenate([shelf.get(own.name) for own in shelved])
    positive = np.concatenate([own.positive for own in shelved])
    mined = np.flatnonzero(np.concatenate([np.full(len(own.positive), own.mined) for own in shelved]))
    network, repeats = _untrained(patch, random), np.ones(len(channels), int)
    optimiser, spoiled = _AdamW(network, steps), round(_BATCH * np.interp(len(patch.mean), *_SPOILED))
    for phase, phase_steps in enumerate((steps // 3, steps - steps // 3)):
        for start in range(0, len(mined) if phase else 0, _BATCH):
            rows = mined[start : start + _BATCH]
            repeats[rows] += (
                _HARD_REPEATS * _probabilities(network(channels[rows] * np.float32(QUANTUM)))
            ).astype(int)
        classes = [
            np.repeat(np.arange(len(channels)), repeats * (positive == wanted)) for wanted in (True, False)
        ]
        drawn = [np.resize(random.permutation(rows), (phase_steps, _BATCH // 2)) for rows in classes]
        for rows in np.concatenate(drawn, axis=1):
            batch = channels[rows] * np.float32(QUANTUM)
            if spoiled:
                _spoil(batch, spoiled, random)
            seen = network.activations(batch)
            optimiser.step(
                gradients(network, seen, (_probabilities(seen.logits[0]) - positive[rows]) / _BATCH)
            )
    return network


def _spoil(batch: np.ndarray, count: int, random: np.random.Generator) -> None:
    """Replace a box of some patches' cells from one of the negatives, which are the batch's second half.

    An object of many parts may have one that no label showed, such as a moustache.
    """
    whole = np.array(batch.shape[1:3])
    sizes = np.maximum(whole * random.uniform(*_SPOILED_SIDES, (count, 2)), 2).astype(int)
    starts = random.integers(whole - sizes + 1)
    pairs = random.permutation(len(batch))[:count], random.integers(len(batch) // 2, len(batch), count)
    for own, other, top, left, bottom, right in np.column_stack([*pairs, starts, starts + sizes]).tolist():
        batch[own, top:bottom, left:right] = batch[other, top:bottom, left:right]


def _untrained(patch: Patch, random: np.random.Generator) -> Network:
    first, second, hidden = _WIDTHS
    rows, columns = ((side - KERNEL) // 2 - KERNEL + 1 for side in (patch.rows, patch.columns))
    sizes = (
        (KERNEL**2 * CHANNELS, first),
        (KERNEL**2 * first, second),
        (rows * columns * second, hidden),
        (hidden, 1),
    )
    layers = tuple(random.normal(0, sqrt(0.5 / size[0]), (1, *size)).astype(np.float32) for size in sizes)
    return Network(layers, tuple(np.zeros((1, 1, size[1]), np.float32) for size in sizes))


def _probabilities(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def gradients(network: Network, seen: Activations, errors: np.ndarray) -> list[np.ndarray]:
    """Back-propagation: the slopes of one member's Σ errors · logits in its layers, and then its biases."""
    last = errors[:, None]
    hidden = (last @ network.layers[3][0].T) * (seen.hidden > 0)
    second = (hidden @ network.layers[2][0].T).reshape(seen.second.shape) * (seen.second > 0)
    examples, rows, columns, _ = second.shape
    second = second.reshape(examples * rows * columns, -1)
    by_window = (second @ network.layers[1][0].T).reshape(examples, rows, columns, KERNEL, KERNEL, -1)
    pooled = np.zeros_like(seen.pooled)
    for y, x in np.ndindex(KERNEL, KERNEL):
        pooled[:, y : y + rows, x : x + columns] += by_window[:, :, :, y, x]
    pooled *= seen.pooled > 0
    first = np.zeros(network.layers[0][0].T.shape, np.float32)
    _add_winning_windows(seen.first_windows, seen.first, pooled, first)
    inputs, slopes = (seen.second_windows, seen.second, seen.hidden), (second, hidden, last)
    layers = [own.reshape(len(slope), -1).T @ slope for own, slope in zip(inputs, slopes, strict=True)]
    slopes_of_biases = pooled.reshape(-1, len(first)), *slopes
    return [first.T, *layers, *(np.ones(len(slope), np.float32) @ slope for slope in slopes_of_biases)]


@compiled
def _add_winning_windows(windows: np.ndarray, first: np.ndarray, pooled: np.ndarray, out: np.ndarray) -> None:
    """Of four pooled outputs only the greatest has a slope, so a product would multiply mostly zeros."""
    for n, y, x in np.ndindex(pooled.shape[:3]):
        for unit in range(len(out)):
            slope, best, winner = pooled[n, y, x, unit], np.float32(0), 0
            if slope == 0:
                continue
            for corner in range(4):
                value = first[n, 2 * y + corner // 2, 2 * x + corner % 2, unit]
                winner, best = corner if value > best else winner, max(value, best)
            for i in range(out.shape[1]):
                out[unit, i] += slope * windows[n, 2 * y + winner // 2, 2 * x + winner % 2, i]


class _AdamW:
    """Adam with decoupled weight decay, at a rate that rises and then falls to zero. It works in place."""

    def __init__(self, network: Network, steps: int) -> None:
        self._values, self._steps, self._taken = [*network.layers, *network.biases], steps, 0
        self._moments = [np.zeros((2, *values.shape), np.float32) for values in self._values]

    def step(self, slopes: list[np.ndarray]) -> None:
        self._taken += 1
        done = self._taken / self._steps
        rate = _RATE * min(done / _WARMING, (1 - done) / (1 - _WARMING))
        unbiased = rate * sqrt(1 - 0.99**self._taken) / (1 - 0.9**self._taken)
        for values, slope, (mean, square) in zip(self._values, slopes, self._moments, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope + 1e-16 - square)
            values *= 1 - rate * _DECAY
            values -= unbiased * mean / np.sqrt(square)
