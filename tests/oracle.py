"""Algorithm 2 as printed: every pixel, library filters, double precision, one component at a time.

It takes a model's numbers, and none of the product's code for filtering, shifting, scoring or ranking.
"""

from functools import lru_cache
from math import ceil, sqrt

import numpy as np
from scipy import fft, linalg, ndimage, special
from skimage.filters import gabor_kernel

from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings

DEVIATIONS = 4  # how far a kernel reaches


def kernel(bank, frequency, degrees):
    sigma_x, sigma_y = (width / (frequency * sqrt(2)) for width in (bank.gamma, bank.eta))
    # scikit-image's angle runs clockwise on screen, and its window narrows on the diagonals.
    return gabor_kernel(frequency, -np.radians(degrees), sigma_x=sigma_x, sigma_y=sigma_y, n_stds=6)


def responses(grey, bank):
    """(y, x, frequency, orientation), with the frame's edge pixels repeated beyond it."""
    height, width = grey.shape
    result = np.empty((height, width, bank.frequency_count, bank.orientation_count), complex)
    for row, frequency in enumerate(bank.frequencies):
        reach, spectra = _kernel_spectra(bank, frequency, grey.shape)
        spectrum = fft.fft2(np.pad(grey.astype(float), reach, mode="edge"), spectra[0].shape)
        for column, gains in enumerate(spectra):
            result[..., row, column] = fft.ifft2(spectrum * gains)[2 * reach :, 2 * reach :][:height, :width]
    return result


@lru_cache(maxsize=6)
def _kernel_spectra(bank, frequency, shape):
    reach = ceil(DEVIATIONS * max(bank.gamma, bank.eta) / (frequency * sqrt(2)))
    size = [fft.next_fast_len(side + 2 * reach) for side in shape]
    spectra = []
    for degrees in bank.orientations:
        whole = np.pad(kernel(bank, frequency, degrees), reach)
        window = tuple(slice(side // 2 - reach, side // 2 + reach + 1) for side in whole.shape)
        spectra.append(fft.fft2(whole[window], size))
    return reach, spectra


def log_density(mixture, vectors):
    half = 1 if np.iscomplexobj(mixture.means) else 0.5
    components = []
    for weight, mean, covariance in zip(mixture.weights, mixture.means, mixture.covariances, strict=True):
        whitened = (vectors - mean) @ linalg.inv(linalg.cholesky(covariance, lower=True)).T
        log_volume = len(mean) * np.log(np.pi / half) + np.linalg.slogdet(covariance).logabsdet
        components.append(np.log(weight) - half * (np.vecdot(whitened, whitened).real + log_volume))
    return special.logsumexp(components, axis=0) if len(components) > 1 else components[0]


def likelihood_maps(model, grey):
    """Each class's best log-likelihood at every pixel, and the index of its shift: (classes, y, x) each."""
    matrices, bank = responses(grey, model.bank), model.standard_bank
    by_shift = []
    for scale, rotation in model.shifts.pairs:
        shifted = matrices[..., scale - min(model.shifts.scales) :, :][..., : bank.frequency_count, :]
        if rotation:
            circle = np.concatenate([shifted, shifted.conj()], axis=-1)
            shifted = np.roll(circle, -rotation, axis=-1)[..., : bank.orientation_count]
        vectors = shifted.reshape(grey.size, -1)
        vectors = abs(vectors) if model.settings.features == "magnitude" else vectors
        norms = np.linalg.norm(vectors, axis=1)
        vectors = vectors / np.maximum(norms, 1e-12)[:, None]
        scores = np.stack([log_density(mixture, vectors) for mixture in model.classifier.models])
        scores[:, norms / sqrt(vectors.shape[1]) < model.settings.contrast_floor] = -np.inf
        by_shift.append(scores.reshape(-1, *grey.shape))
    return np.max(by_shift, axis=0), np.argmax(by_shift, axis=0)


def find(model, grey, top_k=5):
    """For a model of mixtures that ranks by likelihood."""
    maps, shifts = likelihood_maps(model, grey)
    candidates = []
    for landmark, index in enumerate(model.classes):
        scores = maps[index]
        if model.settings.candidates == "peaks":
            scores = np.where(scores == ndimage.maximum_filter(scores, 3), scores, -np.inf)
        best = np.argpartition(-scores.ravel(), top_k)[:top_k]
        best = best[np.argsort(-scores.flat[best])]
        best = best[np.isfinite(scores.flat[best])]
        rows = np.zeros(len(best), CANDIDATE)
        rows["landmark"], rows["rank"], rows["score"] = landmark, np.arange(len(best)) + 1, scores.flat[best]
        rows["y"], rows["x"] = np.unravel_index(best, scores.shape)
        scale, rotation = np.array(model.shifts.pairs, float)[shifts[index].flat[best]].T
        rows["scale"], rows["rotation"] = (
            model.bank.spacing**scale,
            rotation * 180 / model.bank.orientation_count,
        )
        candidates.append(rows)
    return Findings(np.concatenate(candidates), np.empty(0, OBJECT))
