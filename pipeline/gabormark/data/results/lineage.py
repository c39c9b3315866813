"""Admitting a run to results: the same archive, the same landmarks, and a choice about any other recipe."""

from collections.abc import Sequence

from gabormark.data.archive.pattern import Window
from gabormark.data.results.manifest import ArchiveRecord, Lineage, Manifest, OnChange, Rescore, Sweep
from gabormark.data.results.results import Results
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
    changes: dict[str, object] = {
        "location": results.location,
        "archive": archive,
        "landmarks": tuple(landmarks),
    }
    sweep = manifest.sweep if manifest.parts or archive.has_lookback else None
    if sweep is None and archive.until is None:
        sweep = Sweep(first_run=use.since, first_since=archive.since)
    elif sweep and on_change == "rescore":  # so that a job with a lookback finishes it
        sweep = sweep.model_copy(update={"last": None})
    changes["sweep"] = sweep
    if not manifest.parts:
        fresh = {"lineage": (use,), "current": 0, "rescore": Rescore(), "surveyed": {}}
        return manifest.model_copy(update=changes | fresh)
    _refuse_others(results, archive, landmarks)
    recipes = [entry.recipe for entry in manifest.lineage]
    differences = recipes[manifest.current].differences(use.recipe)
    if differences and on_change is None:
        before = recipes[manifest.current]
        now = "" if str(use.recipe) == str(before) else f", with {use.recipe},"
        raise UsageError(
            f"{results.location} was scored by {before}. This run{now} differs in {', '.join(differences)}. "
            "Choose --on-change keep, to keep those rows and score only new sources, or --on-change rescore."
        )
    lineage = manifest.lineage if use.recipe in recipes else (*manifest.lineage, use)
    current = [*recipes, use.recipe].index(use.recipe)
    outdated, window = set(manifest.rescore.recipes), manifest.rescore.window
    if on_change == "rescore":
        asked = Window(archive.since, archive.until)
        window = _covering(window, asked) if outdated and current == manifest.current else asked
        outdated = set(range(len(lineage)))
    return manifest.model_copy(
        update=changes
        | {
            "lineage": lineage,
            "current": current,
            # `keep` leaves a rescore that has begun as it is, so that a scheduled job finishes it.
            "rescore": Rescore(recipes=tuple(sorted(outdated - {current})), window=window),
            "surveyed": {} if "model" in differences else manifest.surveyed,
        }
    )


def _covering(one: Window, other: Window) -> Window:
    return Window(
        one.since and other.since and min(one.since, other.since),
        one.until and other.until and max(one.until, other.until),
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
