"""What a model file holds, in the file's own words, so that the code's names are free to change.

A document is JSON: {"kind": ..., key: value, ...} is a record of one of the `KINDS`, and {"array": name}
is a NumPy array beside it. Every key must be there: none falls back on a default of the code's, which a
later release might change. Any change to this file is a new format version, with a migration.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gabormark.method.auto import appearance, cascade, detector, layout, network, screen, suppression
from gabormark.method.auto.model import AutoModel, Calibration, Look
from gabormark.method.gabor import bank, dense, jets, pyramid, sparse, view
from gabormark.method.mixtures import classifier, confidence, mixture, neighbours, subclusters, svm
from gabormark.method.models import settings
from gabormark.method.models.model import Accuracy
from gabormark.method.paper.model import PaperModel

FORMAT_VERSION = 2

# The engines are compiled around these, so a file made with other values is refused, and not misread.
ENGINE_CONSTANTS = {
    "cell": dense.CELL,
    "dense_frequency": dense.BANK.highest_frequency,
    "dense_bandwidth": round(dense.BANK.gamma, 6),
    "drawing_bias": pyramid.DRAWING_BIAS,
    "taps_a_wavelength": view.TAPS_A_WAVELENGTH,
    "level_bias": view.LEVEL_BIAS,
    "most_blur": view.MOST_BLUR,
}


class Described(NamedTuple):
    """`attributes` gives the attribute of `record` that each of the file's keys fills."""

    record: type
    attributes: dict[str, str]


def _kind(record: type, keys: str, **renamed: str) -> Described:
    return Described(record, {key: key for key in keys.split()} | renamed)


_MODEL = "landmarks shape settings two_handed accuracy fingerprint"
KINDS = {
    "auto_model": _kind(AutoModel, f"{_MODEL} radius looks calibration wider_sizes rivalry"),
    "paper_model": _kind(PaperModel, f"{_MODEL} shifts classifier classes", bank="standard_bank"),
    "accuracy": _kind(Accuracy, "folds images within_005 within_010 within_020 median_error objects_found"),
    # The settings that made it.
    "settings": _kind(
        settings.Settings,
        "preset rotation scale object_size folds seed objects "
        "bank features contrast_floor jitter density classifier ranking candidates",
    ),
    "object_settings": _kind(
        settings.ObjectSettings, "orientations bandwidth finest_wavelength stages points effort"
    ),
    "bank_settings": _kind(
        settings.BankSettings,
        "frequencies orientations spacing finest_wavelength gamma eta overlap samples_per_wavelength",
    ),
    "jitter_settings": _kind(settings.JitterSettings, "scale rotation position"),
    "density_settings": _kind(settings.DensitySettings, "fitter components shrinkage"),
    "classifier_settings": _kind(
        settings.ClassifierSettings, "merge clusters purity nu kernel_width", method="kind"
    ),
    # The parts of an `auto` model.
    "look": _kind(Look, "detector confidences visibility"),
    "detector": _kind(
        detector.Detector, "screen stages descriptor verifier network appearance scoring restarts suppression"
    ),
    "scoring": _kind(detector.ScoreTerms, "linear ratio most_gain most_places sure sure_odds ratio_limits"),
    "network_verifier": _kind(network.NetworkVerifier, "patch network"),
    "patch": _kind(network.Patch, "mean middle axis half columns rows contrast most_gain contrast_floor"),
    "network": _kind(network.Network, "layers biases"),
    "screen": _kind(screen.Screen, "window template threshold peak_count"),
    "window": _kind(screen.DetectionWindow, "radius cells insets poses all_round contrast_floor"),
    "peak_count": _kind(screen.PeakCount, "fewest places_a_peak peaks_a_root most_times"),
    "stage": _kind(cascade.Stage, "descriptor moves verifier threshold share floor"),
    "descriptor": _kind(cascade.Descriptor, "stencil layout shape_gain"),
    "stencil": _kind(
        sparse.Stencil,
        "wavelengths orientations bandwidth contrast_floor "
        "reach energy_mix magnitude_gain slope_gain slope_floor",
    ),
    "layout": _kind(layout.Layout, "mean carry probes"),
    "restarts": _kind(detector.Restarts, "doubtful promising confirmed most shifts sizes"),
    "suppression": _kind(suppression.Suppression, "most_voters temperature agreement runners_up_apart"),
    "rivalry": _kind(suppression.Rivalry, "twins_apart whole shadow beside"),
    "appearance": _kind(appearance.Appearance, "stencil mixtures background"),
    "visibility": _kind(
        appearance.Visibility, "stencil weights context context_weights energy_floor energy_gain"
    ),
    "calibration": _kind(Calibration, "slope intercept threshold"),
    # Banks and densities.
    "bank": _kind(bank.Bank, "highest_frequency frequency_count orientation_count spacing gamma eta"),
    "shifts": _kind(jets.Shifts, "scales rotations"),
    "classifier": _kind(classifier.Classifier, "models confidences rule"),
    "mixture": _kind(mixture.Mixture, "weights means covariances"),
    "confidence": _kind(confidence.Confidence, "quantiles"),
    "neighbours": _kind(neighbours.Neighbours, "examples"),
    "subclusters": _kind(subclusters.Subclusters, "clusters"),
    "support_vectors": _kind(svm.SupportVectors, "vectors log_weights gamma"),
}
_NAMES = {kind.record: name for name, kind in KINDS.items()}


def encode(value: Any, store_array: Callable[[np.ndarray], str]) -> Any:
    """A model, or any part of one, as JSON values. `store_array` keeps an array and gives its name."""
    if isinstance(value, np.ndarray):
        return {"array": store_array(value)}
    if name := _NAMES.get(type(value)):
        items = KINDS[name].attributes.items()
        return {"kind": name} | {
            key: encode(getattr(value, attribute), store_array) for key, attribute in items
        }
    if isinstance(value, tuple | list):
        return [encode(item, store_array) for item in value]
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, read_array: Callable[[str], np.ndarray]) -> Any:
    """The reverse of `encode`. It builds nothing but the `KINDS`, and so runs no code of the file's."""
    if isinstance(value, list):
        return tuple(decode(item, read_array) for item in value)
    if not isinstance(value, dict):
        return value
    if "complex" in value:
        return complex(*value["complex"])
    if "array" in value:
        return read_array(value["array"])
    record, attributes = KINDS[value["kind"]]
    return record(**{attribute: decode(value[key], read_array) for key, attribute in attributes.items()})
