"""Image files in memory."""

import io

from PIL import Image

_FAITHFUL = {"JPEG": {"quality": 98}, "WEBP": {"lossless": True}}


def saved(image, kind, **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, kind, **_FAITHFUL.get(kind, {}) | options)
    return file.getvalue()
