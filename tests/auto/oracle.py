"""What each compiled loop of the `auto` preset computes, in plain NumPy and double precision."""

import cv2
import numpy as np
from scipy import ndimage

from gabormark.method.gabor import dense, view


def correlation(source, offsets, weights, length):
    places = np.arange(length)[:, None] + offsets
    inside = ((places >= 0) & (places < len(source))).all(axis=1)
    return source.take(places, mode="clip") @ weights * inside


def dense_responses(image):
    """(orientation, y, x) at every second pixel: the bank's finest kernels, made blind to brightness."""
    responses = []
    for kernel in dense.BANK.kernels(2)[0]:
        middle = len(kernel) // 2
        down, across = (line[middle - 3 : middle + 4] for line in (kernel[:, middle], kernel[middle]))
        response = image.astype(complex)
        for axis, wave in enumerate((down / abs(down).sum(), across / abs(across).sum())):
            if abs(wave.imag).max() > 1e-9:
                wave = wave - wave.sum() * abs(wave)
            response = ndimage.correlate1d(response, wave.conj(), axis, mode="nearest")
        responses.append(response[::2, ::2])
    return np.array(responses)


def dense_channels(image, contrast_floor):
    fine = np.array([cv2.pyrDown(magnitudes) for magnitudes in abs(dense_responses(image))])
    coarse = dense_responses(cv2.pyrDown(image))
    channels = []
    for octave in fine, np.concatenate([abs(coarse), coarse.real, coarse.imag]):
        energy = (octave[:4] ** 2).mean(axis=0)
        channels.append(
            octave / np.sqrt((energy + ndimage.uniform_filter(energy, 3)) / 2 + contrast_floor**2)
        )
    return np.concatenate(channels)


def taps(pyramid, affine, points, pose, spacing, grid):
    """(grid, points): one shape's grey levels, less 128, at one spacing."""
    origin, straight, mirrored = affine
    places = points + pose * spacing * grid[:, None]
    places = origin + straight * places + mirrored * places.conj()
    step = abs(pose) * spacing * abs(abs(straight) ** 2 - abs(mirrored) ** 2) ** 0.5
    level = int(np.clip(np.log2(step) + view.LEVEL_BIAS, 0, len(pyramid.levels) - 1))
    places, image = places / 2**level, pyramid.levels[level].astype(float)
    greys = ndimage.map_coordinates(image, [places.imag, places.real], order=1, mode="nearest")
    blur = min((4**level / 2 - 1 / 3) / step**2, view.MOST_BLUR)
    return (greys - 128) * np.exp(2 * blur * (np.pi / view.TAPS_A_WAVELENGTH) ** 2)


def stencil_features(stencil, responses):
    response, *moments = responses[::2] + 1j * responses[1::2]  # each (orientation, N, wavelength, P)
    octave = (abs(response) ** 2).mean(axis=0)
    energies = octave, octave.mean(axis=1, keepdims=True), octave.mean(axis=(1, 2), keepdims=True)
    energy = sum(share * energy for share, energy in zip(stencil.energy_mix, energies, strict=True))
    norm = np.sqrt(energy + stencil.contrast_floor**2)
    unit = response / norm
    magnitude = stencil.magnitude_gain * abs(unit)
    slopes = [
        stencil.slope_gain * (moment / norm * unit.conj()).real / (magnitude + stencil.slope_floor)
        for moment in moments
    ]
    features = np.array([unit.real, unit.imag, magnitude, *slopes])
    return features.transpose(2, 1, 0, 3, 4).reshape(responses.shape[2], -1)


def poses(layout, shapes):
    """The centres, and the poses."""
    return np.linalg.lstsq(np.column_stack([np.ones_like(layout.mean), layout.mean]), shapes.T)[0]


def deviations(descriptor, shapes):
    centre, pose = poses(descriptor.layout, shapes)[..., None]
    standard = ((shapes - centre) / pose - descriptor.layout.mean)[:, descriptor.layout.probes]
    return descriptor.shape_gain * np.stack([standard.real, standard.imag], axis=2).reshape(len(shapes), -1)


def moved(stage, shapes, features):
    layout, moves = stage.descriptor.layout, features.astype(float) @ stage.moves.T
    return shapes + (moves.view(complex) * poses(layout, shapes)[1][:, None]) @ layout.carry


def peaks(scores, searched):
    """The flat indices of the local maxima of scores, (turns, y, x)."""
    scores = np.where(searched, scores, -np.inf)
    return np.flatnonzero(searched & (scores == ndimage.maximum_filter(scores, (1, 3, 3))))


def suppressed(suppression, layout, shapes, scores):
    """The shapes kept, and each one's leader."""
    (centres, pose), box = poses(layout, shapes), layout.box
    offsets = ((centres - centres[:, None]) / pose[:, None] - box.middle) * box.levelling
    contains = (abs(offsets.real) < box.half.real) & (abs(offsets.imag) < box.half.imag)
    kept, leaders, left = [], [], np.ones(len(shapes), bool)
    while left.any():
        leaders.append(left.argmax())
        place = left & (contains | contains.T)[leaders[-1]]
        left &= ~place
        voters = np.flatnonzero(place)[: suppression.most_voters]
        gaps = abs(shapes[voters, None] - shapes[voters]).max(axis=2) / abs(pose[leaders[-1]])
        votes = (gaps <= suppression.agreement) * np.exp(scores[voters] / suppression.temperature)
        kept.append(np.average(shapes[voters], axis=0, weights=votes[votes.sum(axis=1).argmax()]))
    return np.array(kept), leaders


def with_runners_up(suppression, layout, shapes, others, count):
    joined = np.concatenate([shapes, others[: 4 * count]])
    centres, pose = poses(layout, joined)
    near = np.tril(abs(centres[:, None] - centres) <= suppression.runners_up_apart * abs(pose), -1)
    return joined[~near.any(axis=1) | (np.arange(len(joined)) < len(shapes))][: max(count, len(shapes))]


def ranking(scores, offered, objects, top_k):
    """The constellations that give one landmark its candidates, in order."""
    leading = [n for n in range(max(objects, 1)) if n < objects or offered[n]]
    others = [n for n in np.argsort(-scores) if n >= max(objects, 1) and offered[n]]
    return (leading + others)[: max(top_k, objects)]
