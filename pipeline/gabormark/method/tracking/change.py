"""What differs between two frames, judged on the mean grey levels of small cells."""

from functools import lru_cache
from math import ceil, prod

import cv2
import numpy as np

from gabormark.method.auto.screen import Box
from gabormark.method.tracking.records import Snapshot

# A cell has changed if it differs by so many times the median cell, which stands for the noise. The limits
# are in grey levels. The upper one keeps a change of the whole picture from passing for noise.
_NOISE_TIMES, _LEAST_CHANGE, _MOST_CHANGE = 5, 4, 12
_CONTRAST_SHARE, _FEWEST_CELLS = 0.12, 3
_NEIGHBOURS, _SURROUNDINGS = np.ones((3, 3), np.uint8), (5, 5)
_LARGE_CELLS, _FAST_SHARE = 8, 0.7  # along the frame's shorter side; and of the contrast around one

_BLOCK = 4  # cells along the side of a block, the unit of boxes
_SIDES = (*range(128, 512, 64), *range(512, 4096, 128))  # few, since a search is planned for each size
_MARGIN_SHARE, _MOST_MARGIN = 0.15, 32  # around a change: of its longer side, and in pixels
_MOST_BOXES, _MOST_SHARE = 4, 0.85

_SNAPSHOT = (24, 16)
_CUT_SHARE, _CUT_UNLIKENESS = 0.7, 0.55
_MOST_SHIFT = 6  # of a snapshot's pixels
_FULL_SLOPE, _LEAST_TEXTURE = 64, 0.08  # as Sobel gives it, and as a share of that


def cell_means(grey: np.ndarray, cell: int) -> np.ndarray:
    """Each is the mean of 16 pixels, spread over a cell of about `cell` pixels a side."""
    rows, columns = (max(side // cell, 1) for side in grey.shape)
    halves = cv2.resize(grey, (2 * columns, 2 * rows), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(halves, (columns, rows), interpolation=cv2.INTER_AREA)


def changed_cells(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A mask, as bytes, of the cells where an object may have come or moved.

    The change of the surroundings is taken off, so that light and shadow do not count. What is left must pass
    the noise and a share of the contrast there, which compression disturbs. Flat cells can hold no object,
    and neither can specks.
    """
    steps = cv2.subtract(after, before, dtype=cv2.CV_16S)
    steps = cv2.convertScaleAbs(steps - cv2.blur(steps, _SURROUNDINGS))
    contrast, limit = cv2.morphologyEx(after, cv2.MORPH_GRADIENT, _NEIGHBOURS), _limit(steps)
    changed = (steps > cv2.convertScaleAbs(contrast, alpha=_CONTRAST_SHARE, beta=limit)) & (contrast > limit)
    counts = cv2.boxFilter(
        changed.view(np.uint8), -1, _SURROUNDINGS, normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    return (changed & (counts >= _FEWEST_CELLS)).view(np.uint8)


def _limit(steps: np.ndarray) -> int:
    """The median is needed only between the limits, where a count or two finds it."""
    limit, noise = _LEAST_CHANGE, 0
    while limit < _MOST_CHANGE and 2 * np.count_nonzero(steps > noise) > steps.size:
        noise += 1
        limit = min(_NOISE_TIMES * noise, _MOST_CHANGE)
    return limit


def moved_fast(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether something went about a tenth of the frame: a large cell then takes its neighbour's grey."""
    rows, columns = after.shape
    size = tuple(round(_LARGE_CELLS * side / min(rows, columns)) for side in (columns, rows))
    first, second = (cv2.resize(cells, size, interpolation=cv2.INTER_AREA) for cells in (before, after))
    contrast = np.maximum(
        *(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _NEIGHBOURS) for image in (first, second))
    )
    return bool((cv2.absdiff(first, second) > _FAST_SHARE * contrast + _LEAST_CHANGE / 2).any())


def changed_share(before: np.ndarray, after: np.ndarray) -> float:
    """Exactly 0 only for a picture that is repeated: noise alone counts as one cell."""
    steps = cv2.absdiff(before, after)
    return (int(np.count_nonzero(steps > _limit(steps))) or int(steps.any())) / steps.size


def boxes_around(mask: np.ndarray, height: int, width: int) -> list[Box]:
    """A few boxes of the frame that hold every marked cell, and the rest of any object that it is part of."""
    if not mask.any():
        return []
    rows, columns = mask.shape
    blocks = cv2.dilate(mask, np.ones((_BLOCK, _BLOCK), np.uint8), anchor=(0, 0))[::_BLOCK, ::_BLOCK]
    scale = _BLOCK * np.array([width / columns, height / rows] * 2)
    regions = cv2.connectedComponentsWithStats(np.ascontiguousarray(blocks))[2][1:, :4] * scale
    wanted: list[Box] = []
    for region in sorted(regions.tolist(), key=lambda region: -region[2] * region[3]):
        _include(wanted, _widened(region, height, width), height, width)
    boxes = [on_ladder(box, height, width) for box in wanted]
    return boxes if sum(map(_area, boxes)) < _MOST_SHARE * height * width else [(0, 0, width, height)]


def _widened(region: list[float], height: int, width: int) -> Box:
    """From a left, top, width and height."""
    x, y, across, down = region
    margin = min(_MARGIN_SHARE * max(across, down), _MOST_MARGIN)
    right, bottom = min(ceil(x + across + margin), width), min(ceil(y + down + margin), height)
    return max(int(x - margin), 0), max(int(y - margin), 0), right, bottom


def _include(boxes: list[Box], box: Box, height: int, width: int) -> None:
    """Grow the box that it costs least to grow, or add this one if that costs less."""
    hulls = [_hull(other, box) for other in boxes]
    costs = [
        _cost(hull, height, width) - _cost(other, height, width)
        for hull, other in zip(hulls, boxes, strict=True)
    ]
    if boxes and (min(costs) <= _cost(box, height, width) + _SIDES[0] ** 2 or len(boxes) == _MOST_BOXES):
        cheapest = costs.index(min(costs))
        boxes[cheapest] = hulls[cheapest]
    else:
        boxes.append(box)


def _hull(one: Box, other: Box) -> Box:
    return min(one[0], other[0]), min(one[1], other[1]), max(one[2], other[2]), max(one[3], other[3])


def _cost(box: Box, height: int, width: int) -> int:
    return _side(box[2] - box[0], width) * _side(box[3] - box[1], height)


def _area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def on_ladder(box: Box, height: int, width: int) -> Box:
    (left, right), (top, bottom) = _stretched(*box[::2], width), _stretched(*box[1::2], height)
    return left, top, right, bottom


@lru_cache(maxsize=4096)
def _side(least: int, limit: int) -> int:
    return next((side for side in _SIDES if least <= side < _MOST_SHARE * limit), limit)


def _stretched(low: int, high: int, limit: int) -> tuple[int, int]:
    side = _side(high - low, limit)
    low = min(max((low + high - side) // 2, 0), limit - side)
    return low, low + side


def snapshot_of(cells: np.ndarray, height: int, width: int) -> Snapshot:
    return Snapshot(width, height, cv2.resize(cells, _SNAPSHOT, interpolation=cv2.INTER_AREA).tobytes())


def is_cut(before: Snapshot, after: Snapshot) -> bool:
    """Whether most of the picture differs, and neither a change of light nor a shift explains that.

    It compares slopes, each limited so that the background counts by its area and not by its contrast.
    """
    if (before.width, before.height) != (after.width, after.height):
        return True
    images = [_image(before), _image(after)]
    if np.count_nonzero(cv2.absdiff(*images) > _LEAST_CHANGE) < _CUT_SHARE * images[0].size:
        return False
    first, second = (
        np.tanh(np.dstack(cv2.spatialGradient(image)) / np.float32(_FULL_SLOPE)) for image in images
    )
    lengths = cv2.norm(first), cv2.norm(second)
    if min(lengths) < _LEAST_TEXTURE * first.size**0.5:
        return False  # a flash or a blackout
    padded = np.pad(first, ((_MOST_SHIFT,), (_MOST_SHIFT,), (0,)))
    likeness = float(cv2.matchTemplate(padded, second, cv2.TM_CCORR).max()) / prod(lengths)
    return likeness < 1 - _CUT_UNLIKENESS


def difference(one: Snapshot, other: Snapshot) -> float:
    return cv2.norm(_image(one), _image(other), cv2.NORM_L1)


def _image(scene: Snapshot) -> np.ndarray:
    return np.frombuffer(scene.thumbnail, np.uint8).reshape(_SNAPSHOT[::-1])
