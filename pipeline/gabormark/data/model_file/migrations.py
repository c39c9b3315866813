"""Earlier model documents, rewritten as the next version's.

The numbers here are those that an earlier release had in its code. They must never follow today's code.
"""

from collections.abc import Callable
from typing import Any

type Document = dict[str, Any]

_ENGINE_1 = {
    "cell": 4,
    "dense_frequency": 0.25,
    "dense_bandwidth": 0.53033,
    "drawing_bias": 0.4,
    "taps_a_wavelength": 3,
    "level_bias": 0.15,
    "most_blur": 0.7,
}
# For each class that version 1 named: its kind, if that is not the name in lower case, and its constants.
_ADDED_TO_1: dict[str, Document] = {
    "ObjectModel": {"kind": "auto_model", "wider_sizes": None}
    | {"rivalry": {"kind": "rivalry", "twins_apart": 0.6, "whole": 0.0, "shadow": 0.0, "beside": 0.0}},
    "PaperModel": {"kind": "paper_model"},
    "ObjectSettings": {"kind": "object_settings", "effort": 1.0},
    "BankSettings": {"kind": "bank_settings"},
    "JitterSettings": {"kind": "jitter_settings"},
    "DensitySettings": {"kind": "density_settings"},
    "ClassifierSettings": {"kind": "classifier_settings"},
    "SupportVectors": {"kind": "support_vectors"},
    "Chain": {
        "kind": "detector",
        "network": None,
        "restarts": {"kind": "restarts", "doubtful": [-5.0, 15.0], "promising": -1e9, "most": 3}
        | {"confirmed": 0.0, "shifts": [0.0, 0.0, 0.0, 0.2, -0.2], "sizes": [1.0, 1.15, 0.87, 1.0, 1.0]},
        "suppression": {"kind": "suppression", "most_voters": 16, "temperature": 2.5}
        | {"agreement": 0.15, "runners_up_apart": 0.2},
    },
    "Screen": {
        "peak_count": {"kind": "peak_count", "fewest": 16, "places_a_peak": 170}
        | {"peaks_a_root": 0.6, "most_times": 8}
    },
    "Stage": {"floor": -1e9},
    "Look": {"kind": "descriptor", "shape_gain": 50.0},
    "Stencil": {"reach": 2.3, "energy_mix": [0.8, 0.2, 0.3]}
    | {"magnitude_gain": 1.5, "slope_gain": 2.25, "slope_floor": 0.45},
    "Visibility": {"context": None, "context_weights": None, "energy_floor": 0.02, "energy_gain": 0.7},
}
_RENAMED_FROM_1 = {"chain": "detector", "look": "descriptor", "standard_bank": "bank", "kind": "method"}


def _from_1(document: Document) -> Document:
    model = _record_from_1(document["model"])
    if detector := model.get("detector"):
        parts = {key: model.pop(key) for key in ("detector", "confidences", "visibility")}
        model["looks"] = [{"kind": "look"} | parts]
        ratio = min(0.05 * len(model["landmarks"]), 0.5)
        detector["scoring"] = {"kind": "scoring", "linear": 1.0, "ratio": ratio, "most_gain": 16 * ratio}
        detector["scoring"] |= {
            "most_places": 32_767,
            "sure": 0.0,
            "sure_odds": 0.0,
            "ratio_limits": [-4.0, 16.0],
        }
        detector["appearance"]["stencil"]["contrast_floor"] = 0.25
    return {"version": 2, "engine": _ENGINE_1, "model": model}


def _record_from_1(value: Any) -> Any:
    if isinstance(value, list):
        return [_record_from_1(item) for item in value]
    if not isinstance(value, dict) or "array" in value:
        return value
    name, fields = str(value["record"]), dict(value["fields"])
    keys = {_RENAMED_FROM_1.get(key, key): _record_from_1(item) for key, item in fields.items()}
    return {"kind": name.lower()} | keys | _ADDED_TO_1.get(name, {})


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_1}
