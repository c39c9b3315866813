"""The trials that `tune` has run, kept beside its model so that another run goes on from them."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from gabormark.data import storage
from gabormark.errors import GabormarkError
from gabormark.method.models.settings import Settings
from gabormark.method.tuning import Trial

FORMAT_VERSION = 1
_VERSION_KEY = "gabormark_trials_version"


@dataclass(frozen=True)
class _Document:
    __pydantic_config__ = {"ser_json_inf_nan": "constants"}  # noqa: RUF012

    gabormark_trials_version: int
    basis: str
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class TrialLog:
    """`basis` names the data and the code. Trials on another basis are forgotten."""

    location: str
    basis: str
    trials: dict[Settings, Trial] = field(default_factory=dict)

    @classmethod
    def open(cls, location: str, basis: str) -> TrialLog:
        try:
            document = from_json(storage.read_bytes(location))
            if (version := document[_VERSION_KEY]) != FORMAT_VERSION:
                raise GabormarkError(
                    f"{location} has format version {version}. Upgrade gabormark, or delete it."
                )
            trials = (
                TypeAdapter(_Document).validate_python(document).trials if document["basis"] == basis else ()
            )
        except storage.NotFound:
            trials = ()
        except ValidationError, ValueError, LookupError, TypeError:
            raise GabormarkError(
                f"{location} is not a record of `tune`, or is damaged. Move it away."
            ) from None
        return cls(location, basis, {trial.settings: trial for trial in trials})

    def add(self, trial: Trial) -> None:
        self.trials[trial.settings] = trial
        document = _Document(FORMAT_VERSION, self.basis, tuple(self.trials.values()))
        storage.write_bytes(self.location, TypeAdapter(_Document).dump_json(document))
