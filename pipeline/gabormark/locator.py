"""One image at a time, in this process: `load(model).locate(image)`."""

import os
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.stills import UnreadableSource, decode_still, exif_time, to_grey
from gabormark.data.catalog.catalog import Location, resolve
from gabormark.data.model_file.container import read_model
from gabormark.errors import UsageError
from gabormark.method.models.findings import Findings
from gabormark.method.models.model import Model

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TOP_K = 1000


def check_ranking(top_k: int, min_confidence: float) -> None:
    if not 1 <= top_k <= MAX_TOP_K:
        raise UsageError(f"--top-k must be from 1 to {MAX_TOP_K}, not {top_k}.")
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")


@dataclass
class Located:
    """The rows that `score` would write for one image, as Arrow tables that are built on first use.

    `findings` holds the same numbers as NumPy record arrays, and costs nothing.
    """

    findings: Findings
    width: int
    height: int
    source: str | None  # the file's name, if a path was given
    _model: Model = field(repr=False)
    _encoded: bytes | None = field(repr=False)

    @cached_property
    def frames(self) -> "pa.Table":
        return self._table("frames")

    @cached_property
    def candidates(self) -> "pa.Table":
        return self._table("candidates")

    @cached_property
    def objects(self) -> "pa.Table":
        return self._table("objects")

    def _table(self, dataset: str) -> "pa.Table":
        from gabormark.data.results.rows import DATASETS, ScoredFrame

        time = exif_time(self._encoded, UTC) if self._encoded else None
        frame = ScoredFrame(
            self.source, time=time, width=self.width, height=self.height, findings=self.findings
        )
        return DATASETS[dataset].table([frame], self._model)


@dataclass(frozen=True)
class Locator:
    """A loaded model. Use one in each thread."""

    model: Model

    @property
    def landmarks(self) -> tuple[str, ...]:
        return tuple(self.model.landmarks)

    def locate(
        self, image: Location | bytes | np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0
    ) -> Located:
        """Find the landmarks in a path or URL, an image file's bytes, or a grey, RGB or RGBA array.

        Raises `UnreadableSource` where `score` would write a failed row.
        """
        check_ranking(top_k, min_confidence)
        source = encoded = None
        if isinstance(image, str | os.PathLike):
            location = os.fspath(image)
            source, encoded = location.rpartition("/")[2], storage.read_bytes(location)
        elif isinstance(image, bytes | bytearray | memoryview):
            encoded = bytes(image)
        try:
            grey = to_grey(np.asarray(image)) if encoded is None else decode_still(encoded)
        except UnreadableSource as error:
            raise UnreadableSource(f"Cannot read {source or 'the image'}: {error}.") from None
        findings = self.model.find(grey, top_k=top_k, min_confidence=min_confidence)
        return Located(findings, grey.shape[1], grey.shape[0], source, self.model, encoded)


def load(model: Location) -> Locator:
    """Load a model from a path, a URL or an `@name`. Neither Dask nor Prefect is imported."""
    return Locator(read_model(resolve(model, "models")))
