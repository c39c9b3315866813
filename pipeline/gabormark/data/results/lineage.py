"""Admitting a run to results: the same archive, the same landmarks, and a choice about any other recipe."""

from collections.abc import Sequence

from gabormark.data import storage
from gabormark.data.results.manifest import (
    EMPTY_PART,
    ArchiveRecord,
    Lineage,
    Manifest,
    OnChange,
    part_location,
)
from gabormark.data.results.results import Results
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import GabormarkError, UsageError


def admit(
    results: Results,
    archive: ArchiveRecord,
    landmarks: Sequence[str],
    use: Lineage,
    on_change: OnChange | None,
) -> Manifest:
    """The manifest as it is once this run has begun. Results with no rows yet accept any run."""
    manifest = results.manifest
    changes = {"location": results.location, "archive": archive, "landmarks": tuple(landmarks)}
    if not manifest.parts:
        return manifest.model_copy(update=changes | {"lineage": (use,), "current": 0, "on_change": "keep"})
    _refuse_others(results, archive, landmarks)
    _refuse_lost_datasets(results)
    recipes = [entry.recipe for entry in manifest.lineage]
    if on_change is None and use.recipe != recipes[manifest.current]:
        raise UsageError(
            f"{results.location} was scored by {recipes[manifest.current]}, and this run has {use.recipe}. "
            "Choose --on-change keep, to keep those rows and score only new sources, or --on-change rescore."
        )
    return manifest.model_copy(
        update=changes
        | {
            "lineage": manifest.lineage if use.recipe in recipes else (*manifest.lineage, use),
            "current": [*recipes, use.recipe].index(use.recipe),
            "on_change": on_change or manifest.on_change,
        }
    )


def _refuse_lost_datasets(results: Results) -> None:
    """The ledger would go on saying that everything is done."""
    for dataset in SCHEMAS:
        if not storage.exists(location := part_location(results.location, dataset, EMPTY_PART)):
            raise GabormarkError(
                f"{location} has been deleted, and perhaps rows with it. Restore {dataset}/, "
                f"or delete all of {results.location} to start again."
            )


def _refuse_others(results: Results, archive: ArchiveRecord, landmarks: Sequence[str]) -> None:
    known = results.manifest.archive
    assert known
    if archive.root not in (known.root, results.archive_root):
        raise GabormarkError(
            f"{results.location} holds the results of {known.root}, not of {archive.root}. "
            "Give each archive its own results."
        )
    if set(landmarks) != set(results.landmarks):
        raise GabormarkError(
            f"{results.location} holds the landmarks {', '.join(results.landmarks)}, but this model finds "
            f"{', '.join(landmarks)}. Give it its own results."
        )
