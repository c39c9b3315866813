"""What training can be told. A model keeps the settings that made it."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Literal

from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.cube import SAMPLES_PER_WAVELENGTH

Preset = Literal["auto", "paper"]


class Section:
    """A group of settings. `settings_file` checks the types, and each group its own ranges."""

    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012

    def require(self, name: str, least: float, most: float = inf) -> None:
        value = getattr(self, name)
        if value is not None and not least <= value <= most:
            span = f"at least {least:g}" if most == inf else f"from {least:g} to {most:g}"
            raise ValueError(f"{name} must be {span}, not {value:g}")


@dataclass(frozen=True)
class BankSettings(Section):
    """A bank in proportion to the object. The defaults are the papers' "tuned" bank."""

    frequencies: int = 4
    orientations: int = 6
    spacing: float = sqrt(3)
    finest_wavelength: float = 0.25  # of the object's size
    gamma: float = 1.0
    eta: float = 1.0
    overlap: float | None = None  # in place of gamma and eta
    samples_per_wavelength: float = SAMPLES_PER_WAVELENGTH  # the working size

    def __post_init__(self) -> None:
        self.require("frequencies", 1, 8)
        self.require("orientations", 1, 16)
        self.require("spacing", 1.1, 3)
        self.require("finest_wavelength", 0.01, 2)
        self.require("gamma", 0.4, 6)
        self.require("eta", 0.4, 6)
        self.require("overlap", 0.01, 0.9)
        self.require("samples_per_wavelength", 2, 12)
        if self.overlap and (self.gamma, self.eta) != (1, 1):
            raise ValueError("overlap sets gamma and eta, so give either it or them")

    def for_size(self, size: float) -> Bank:
        """The bank for an object this many pixels in size."""
        layout = 1 / (self.finest_wavelength * size), self.frequencies, self.orientations, self.spacing
        if self.overlap:
            return Bank.from_overlap(*layout, overlap=self.overlap)
        return Bank(*layout, self.gamma, self.eta)


@dataclass(frozen=True)
class JitterSettings(Section):
    """The standard deviations of the copies that training makes of each labelled object."""

    scale: float = 0.08
    rotation: float = 5.0  # degrees
    position: float = 0.02  # of the finest wavelength

    def __post_init__(self) -> None:
        self.require("scale", 0, 0.3)
        self.require("rotation", 0, 30)
        self.require("position", 0, 0.5)


@dataclass(frozen=True)
class DensitySettings(Section):
    """How a landmark's mixture is fitted."""

    fitter: Literal["figueiredo_jain", "em", "greedy_em"] = "figueiredo_jain"
    components: int | None = None  # exactly for em, at most for the others; None lets the data choose
    shrinkage: float = 0.15

    def __post_init__(self) -> None:
        self.require("components", 1, 32)
        self.require("shrinkage", 0, 1)


@dataclass(frozen=True)
class ClassifierSettings(Section):
    """What scores a jet."""

    kind: Literal["mixture", "subcluster", "nearest_neighbour", "svm"] = "mixture"
    merge: bool | tuple[tuple[str, ...], ...] = (
        False  # landmarks that share a class; True pairs left and right
    )
    clusters: int = 3  # subcluster: for each class
    purity: float = 0.6  # subcluster: the share of a cluster that one class must hold
    nu: float = 0.2  # svm: the share of the samples left outside
    kernel_width: float = 0.5  # svm: in mean squared distances of a class's samples from their mean

    def __post_init__(self) -> None:
        self.require("clusters", 1, 50)
        self.require("purity", 0, 1)
        self.require("nu", 0.001, 0.99)
        self.require("kernel_width", 0.01, 100)


@dataclass(frozen=True)
class ObjectSettings(Section):
    """The settings that only the `auto` preset has. Lengths are in the landmarks' root-mean-square radius."""

    orientations: int = 6
    bandwidth: float = 0.72  # gamma and eta
    finest_wavelength: float = 0.06
    stages: int = 7
    points: int = 24  # at which jets are taken: landmarks and support points together
    effort: float = 1.0  # scales the number of examples that training makes, and so its time

    def __post_init__(self) -> None:
        self.require("orientations", 2, 12)
        self.require("bandwidth", 0.5, 1.5)
        self.require("finest_wavelength", 0.02, 0.25)
        self.require("stages", 4, 12)
        self.require("points", 8, 48)
        self.require("effort", 0.05, 4)


@dataclass(frozen=True)
class PaperSettings(Section):
    """The settings that only the `paper` preset has."""

    bank: BankSettings = BankSettings()
    features: Literal["complex", "magnitude"] = "complex"
    contrast_floor: float = 0.5  # grey levels
    jitter: JitterSettings = JitterSettings()
    density: DensitySettings = DensitySettings()
    classifier: ClassifierSettings = ClassifierSettings()
    ranking: Literal["likelihood", "posterior", "ratio"] = "likelihood"
    candidates: Literal["peaks", "pixels"] = "peaks"

    def __post_init__(self) -> None:
        self.require("contrast_floor", 0, 50)
        if self.ranking != "likelihood" and self.classifier.kind != "mixture":
            raise ValueError(f"ranking by {self.ranking} needs densities: the classifier must be a mixture")


@dataclass(frozen=True)
class Settings(PaperSettings):
    """Where `rotation` or `scale` is None, the labels' own range is searched."""

    preset: Preset = "auto"
    objects: ObjectSettings = ObjectSettings()
    rotation: float | None = None  # degrees, either way
    scale: tuple[float, float] | None = None  # relative to the median labelled size
    object_size: float | None = None  # pixels; by default, between the two landmarks farthest apart
    folds: int = 5  # 0 skips cross-validation
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("rotation", 0, 180)
        self.require("object_size", 4)
        self.require("seed", 0, 2**31)
        if not (self.folds == 0 or 2 <= self.folds <= 20):
            raise ValueError(f"folds must be from 2 to 20, or 0 for no cross-validation, not {self.folds}")
        if self.scale and not 0.1 <= self.scale[0] <= self.scale[1] <= 10:
            raise ValueError("scale must be a least and then a greatest size, both from 0.1 to 10")
