"""Training by preset."""

from collections.abc import Sequence

from gabormark.learn.objects.fit import fit_objects
from gabormark.learn.paper.fit import fit_paper
from gabormark.learn.workspace import Labelled, Workspace
from gabormark.locate.model import Model
from gabormark.locate.settings import Settings


def fit_model(
    images: Sequence[Labelled], landmarks: Sequence[str], settings: Settings, workspace: Workspace
) -> tuple[Model, list[str]]:
    """The model with its cross-validated accuracy, and a line for each label that looks wrong."""
    fit = fit_paper if settings.preset == "paper" else fit_objects
    return fit(images, landmarks, settings, workspace)
