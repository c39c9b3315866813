"""Training by preset."""

from collections.abc import Sequence

from gabormark.method.auto.fit.model import fit_auto
from gabormark.method.models.model import Model
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import Labelled, Workspace
from gabormark.method.paper.fit.model import fit_paper


def fit_model(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> tuple[Model, list[str]]:
    """The model with its cross-validated accuracy, and a line for each label that looks wrong."""
    fit = fit_paper if settings.preset == "paper" else fit_auto
    return fit(images, landmarks, settings, workspace)
