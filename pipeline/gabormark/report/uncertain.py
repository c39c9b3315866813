"""Choosing the frames that a person's corrections would teach the model most about."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.report.found import BY_KEY, FoundReader, first_rows

_HAS_OBJECTS, _PAPER = pc.field("objects") > 0, pc.field("paper")
# Within each of these, the order by certainty is known before all the scores are.
_KINDS = (
    (_HAS_OBJECTS, ("lowest", "ascending")),
    (~_HAS_OBJECTS & ~_PAPER, ("score", "descending")),
    (_PAPER, ("score", "ascending")),
)


def least_certain(reader: FoundReader, count: int, without: Collection[str]) -> tuple[pa.Table | None, int]:
    """Rows of `FoundReader.frames` with a `certainty`, lowest first, and how many there were to choose from.

    With objects, the certainty is their lowest probability. With none, it is the share of frames with objects
    that score higher: a frame that looks like them may be a miss. Under the paper preset, it is the share
    of frames that score lower.
    """
    usable = (pc.field("status") == "ok") & ~pc.field("source").isin(pa.array(list(without), pa.string()))
    kept: list[pa.Table] = [None] * len(_KINDS)
    scores: list[list[np.ndarray]] = [[] for _ in _KINDS]
    for part in reader.results.parts:
        frames = reader.frames(part, with_scores=True).filter(usable)
        for at, (where, order) in enumerate(_KINDS):
            rows = frames.filter(where)
            kept[at] = first_rows(kept[at], rows, [order, *BY_KEY], count)
            scores[at].append(_scores(rows))
    if not reader.results.parts:
        return None, 0
    found, empty, ranked = kept
    of_found, _, of_ranked = (np.sort(np.concatenate(arrays)) for arrays in scores)
    certainties = (
        found["lowest"].to_numpy(),
        1 - _share_below(of_found, _scores(empty)),
        _share_below(of_ranked, _scores(ranked)),
    )
    tables = [
        rows.append_column("certainty", pa.array(values, pa.float64()))
        for rows, values in zip((found, empty, ranked), certainties, strict=True)
    ]
    total = sum(len(array) for arrays in scores for array in arrays)
    return first_rows(None, pa.concat_tables(tables), [("certainty", "ascending")], count), total


def _scores(frames: pa.Table) -> np.ndarray:
    return frames["score"].fill_null(-np.inf).to_numpy().astype(np.float32)


def _share_below(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, values) / max(len(ordered), 1)
