"""What differs between two frames, judged on the mean grey levels of small cells."""

from collections.abc import Sequence
from math import ceil, prod

import cv2
import numpy as np

from gabormark.method.auto.screen import Box
from gabormark.method.tracking.records import Scene

# A cell has changed if it differs by so many times the median cell, which stands for the noise. The limits
# are in grey levels. The upper one keeps a change of the whole picture from passing for noise.
_NOISE_TIMES, _LEAST_CHANGE, _MOST_CHANGE = 7, 4, 12

_BLOCK = 4  # cells along the side of a block, the unit of boxes
_SIDES = (128, 256, 384, 512, 768, 1024, 1536, 2048, 3072)  # few, since a search is planned for each size
_MARGIN_SHARE, _MOST_MARGIN = 0.15, 64  # around a change: of its longer side, and in pixels
_MOST_BOXES, _MOST_SHARE = 4, 0.75

_SCENE = (24, 16)
_CUT_SHARE, _CUT_UNLIKENESS = 0.7, 0.55
_MOST_SHIFT, _FULL_SLOPE, _LEAST_TEXTURE = 6, 64, 0.08  # in a scene's pixels; as Sobel gives it; and of that


def cell_means(grey: np.ndarray, cell: int) -> np.ndarray:
    """Each is the mean of 16 pixels, spread over a cell of about `cell` pixels a side."""
    rows, columns = (max(side // cell, 1) for side in grey.shape)
    halves = cv2.resize(grey, (2 * columns, 2 * rows), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(halves, (columns, rows), interpolation=cv2.INTER_AREA)


def changed_cells(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A mask, as bytes."""
    steps = cv2.absdiff(before, after)
    # The median is needed only between the limits, where a count or two finds it.
    limit, noise = _LEAST_CHANGE, 0
    while limit < _MOST_CHANGE and 2 * np.count_nonzero(steps > noise) > steps.size:
        noise += 1
        limit = min(_NOISE_TIMES * noise, _MOST_CHANGE)
    return (steps > limit).view(np.uint8)


def changed_share(before: np.ndarray, after: np.ndarray) -> float:
    """Exactly 0 only for a picture that is repeated: noise alone counts as one cell."""
    count = cv2.countNonZero(changed_cells(before, after)) or int(cv2.norm(before, after, cv2.NORM_INF) > 0)
    return count / before.size


def boxes_around(mask: np.ndarray, height: int, width: int) -> list[Box]:
    """A few boxes of the frame that hold every marked cell, and the rest of any object that it is part of."""
    if not mask.any():
        return []
    rows, columns = mask.shape
    blocks = cv2.dilate(mask, np.ones((_BLOCK, _BLOCK), np.uint8), anchor=(0, 0))[::_BLOCK, ::_BLOCK]
    scale = _BLOCK * np.array([width / columns, height / rows] * 2)
    regions = cv2.connectedComponentsWithStats(np.ascontiguousarray(blocks))[2][1:, :4]
    regions[:, 2:] += regions[:, :2]
    wanted = [_widened(region, height, width) for region in (regions * scale).tolist()]
    while len(wanted) > 1 and (pair := _best_merged(wanted, height, width)):
        wanted = [box for box in wanted if box not in pair] + [_hull(pair)]
    boxes = [_on_ladder(box, height, width) for box in wanted]
    return boxes if sum(map(_area, boxes)) < _MOST_SHARE * height * width else [(0, 0, width, height)]


def _widened(region: list[float], height: int, width: int) -> Box:
    left, top, right, bottom = region
    margin = min(_MARGIN_SHARE * max(right - left, bottom - top), _MOST_MARGIN)
    low = (max(int(side - margin), 0) for side in (left, top))
    return next(low), next(low), min(ceil(right + margin), width), min(ceil(bottom + margin), height)


def _best_merged(boxes: list[Box], height: int, width: int) -> Sequence[Box]:
    """Boxes that cost no more to search as one, or else those that cost least if there are too many."""
    if len(boxes) > 3 * _MOST_BOXES:
        return boxes
    areas = [_area(_on_ladder(box, height, width)) for box in boxes]
    added, *pair = min(
        (_area(_on_ladder(_hull((one, other)), height, width)) - areas[i] - areas[j], one, other)
        for i, one in enumerate(boxes)
        for j, other in enumerate(boxes[:i])
    )
    return pair if added <= _SIDES[0] ** 2 or len(boxes) > _MOST_BOXES else ()


def _hull(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def _area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _on_ladder(box: Box, height: int, width: int) -> Box:
    (left, right), (top, bottom) = _stretched(*box[::2], width), _stretched(*box[1::2], height)
    return left, top, right, bottom


def _stretched(low: int, high: int, limit: int) -> tuple[int, int]:
    side = next((side for side in _SIDES if high - low <= side < _MOST_SHARE * limit), limit)
    low = min(max((low + high - side) // 2, 0), limit - side)
    return low, low + side


def scene_of(cells: np.ndarray, height: int, width: int) -> Scene:
    return Scene(width, height, cv2.resize(cells, _SCENE, interpolation=cv2.INTER_AREA).tobytes())


def is_cut(before: Scene, after: Scene) -> bool:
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
    return float(cv2.matchTemplate(padded, second, cv2.TM_CCORR).max()) < (1 - _CUT_UNLIKENESS) * prod(
        lengths
    )


def difference(one: Scene, other: Scene) -> float:
    return cv2.norm(_image(one), _image(other), cv2.NORM_L1)


def _image(scene: Scene) -> np.ndarray:
    return np.frombuffer(scene.thumbnail, np.uint8).reshape(_SCENE[::-1])
