"""Results whose rows are chosen by the caller, written through the store as `score` writes them."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, islice

import numpy as np

from gabormark.data import storage
from gabormark.data.model_file.container import read_model, write_model
from gabormark.data.results import content, ledger, rows
from gabormark.data.results.lease import hold_lease
from gabormark.data.results.manifest import UNDATED, ArchiveRecord, Lineage, Recipe, Run, model_location
from gabormark.data.results.parts import Piece, stage_piece
from gabormark.data.results.publisher import Publisher
from gabormark.data.results.tables import stage_empty_parts
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings

STARTED = datetime(2026, 3, 9, tzinfo=UTC)
MARKUP = "<img src=x onerror=alert(1)> & {{ 7*7 }} é"


def findings(points, probabilities=(), *, hidden=(), score=1.0, ranks=5):
    """Objects at `points`, (objects, landmarks, 2), and other candidates up to `ranks`."""
    candidates = [
        (landmark, rank, *place, score, 0.5, 1, 0, rank * is_object, (rank, landmark) not in hidden)
        for landmark in range(points.shape[1])
        for rank in range(1, ranks + 1)
        for is_object in [rank <= len(probabilities)]
        for place in [points[rank - 1, landmark] if rank <= len(points) else (3 * rank, 7 * landmark)]
    ]
    objects = [
        (number, probability, *own.min(axis=0), *own.max(axis=0), 1, 0)
        for number, (probability, own) in enumerate(zip(probabilities, points, strict=False), 1)
    ]
    return Findings(np.array(candidates, CANDIDATE), np.array(objects, OBJECT))


def _ledger_of(archive, sources):
    """It knows those of the files that exist, by their versions alone."""
    entries = []
    for source, key in zip(sources, ledger.keys_of(sources), strict=True):
        with suppress(storage.NotFound):
            version = content.version_digest(content._version_of(storage.join(archive, source)))
            entries.append(ledger.Entry(*key, version, 0, False, False, 0))
    return ledger.table_of(entries)


def plant(results, model, archive, frames):
    """`frames` are ScoredFrames. Those of one day should come together."""
    results, archive, model = str(results), str(archive), read_model(str(model))
    recipe = Recipe(model=model.identity, top_k=5, min_confidence=0, objects_only=False, every=1)
    unset = dict.fromkeys(("glob", "pattern", "since", "until"))
    with hold_lease(results) as lease:
        write_model(model, model_location(results, model.identity))
        lease.commit(
            location=results,
            archive=ArchiveRecord(location=archive, root=archive, zone="UTC", **unset),
            landmarks=model.landmarks,
            lineage=(Lineage(recipe=recipe, model_location="", since=STARTED, version="0"),),
            steps=(stage_empty_parts(results, lease.staging),),
        )
        publisher, count = Publisher(lease), 0
        for day, of_day in groupby(frames, lambda frame: str(frame.time.date()) if frame.time else UNDATED):
            while batch := list(islice(of_day, 5000)):
                tables = {name: dataset.table(batch, model) for name, dataset in rows.DATASETS.items()}
                tables["ledger"] = _ledger_of(archive, {frame.source for frame in batch})
                count += len(batch)
                staged = stage_piece(results, lease.staging, f"{count:09}", tables)
                publisher.add([Piece(staged, day, sum(map(len, tables.values())), None)])
            publisher.commit([build() for build in publisher.plan()])
        run = Run(started=STARTED, seconds=2, workers=1, sources=count, frames=count, failed=0)
        lease.commit(runs=(run,))
    return results
