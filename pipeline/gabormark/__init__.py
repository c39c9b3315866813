"""Learn landmarks from a few labelled images, and find them in large image and video archives.

Each name is imported on first use, so that `load` brings in no Dask, and the command no NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gabormark.commands.evaluate import evaluate as evaluate
    from gabormark.commands.score import score as score
    from gabormark.commands.train import train as train
    from gabormark.commands.tune import tune as tune
    from gabormark.errors import GabormarkError as GabormarkError
    from gabormark.locator import load as load
    from gabormark.method.gabor.bank import Bank as Bank
    from gabormark.method.mixtures.estimator import ComplexGaussianMixture as ComplexGaussianMixture

_MODULES = {
    "Bank": "method.gabor.bank",
    "ComplexGaussianMixture": "method.mixtures.estimator",
    "GabormarkError": "errors",
    "evaluate": "commands.evaluate",
    "load": "locator",
    "score": "commands.score",
    "train": "commands.train",
    "tune": "commands.tune",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gabormark' has no attribute {name!r}")
    if name != "GabormarkError":
        import_module("gabormark.errors").check_system()
    return getattr(import_module(f"gabormark.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
