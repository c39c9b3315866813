"""Learn landmarks from a few labelled images, and find them in large image and video archives.

Each name is imported on first use, so that `load` brings in no Dask, and the command no NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gabormark.densities.estimator import ComplexGaussianMixture as ComplexGaussianMixture
    from gabormark.errors import GabormarkError as GabormarkError
    from gabormark.gabor.bank import Bank as Bank
    from gabormark.jobs.evaluate import evaluate as evaluate
    from gabormark.jobs.score import score as score
    from gabormark.jobs.train import train as train
    from gabormark.jobs.tune import tune as tune
    from gabormark.locator import load as load

_MODULES = {
    "Bank": "gabor.bank",
    "ComplexGaussianMixture": "densities.estimator",
    "GabormarkError": "errors",
    "evaluate": "jobs.evaluate",
    "load": "locator",
    "score": "jobs.score",
    "train": "jobs.train",
    "tune": "jobs.tune",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gabormark' has no attribute {name!r}")
    return getattr(import_module(f"gabormark.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
