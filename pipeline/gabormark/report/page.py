"""HTML pages that stand alone: pictures are embedded, there is no script, and all text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import numpy as np

from gabormark.report.pictures import encode, landmark_colours
from gabormark.report.text import duration, percent, rate, unit_sentence, units


@dataclass(frozen=True)
class GalleryItem:
    """A picture in a gallery. Where it could not be made, `pixels` is None and `detail` says why."""

    title: str
    detail: str
    pixels: np.ndarray | None


def render_page(template: str, landmarks: Sequence[str], **values: object) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "jpeg": lambda pixels: _data_address(encode(pixels), "image/jpeg"),
        "svg": lambda chart: _data_address(chart, "image/svg+xml"),
        "count": "{:,.0f}".format,
        "duration": duration,
        "rate": rate,
        "percent": percent,
        "unit_sentence": unit_sentence,
        "units": units,
    }
    colours = (f"#{bytes(rgb).hex()}" for rgb in landmark_colours(len(landmarks)))
    key = list(zip(landmarks, colours, strict=True))
    return environment.get_template(template).render(key=key, **values).encode(errors="replace")


def _data_address(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
