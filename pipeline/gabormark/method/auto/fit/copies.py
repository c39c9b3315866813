"""Copies of a labelled object, as other objects, places and cameras would show it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from math import ceil

import cv2
import numpy as np

from gabormark.method.auto.fit.clutter import grating
from gabormark.method.auto.fit.degradation import degraded
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.shapes.alignment import as_points

_SURROUNDINGS = 1.25  # radii around the landmarks
_SHARP_RADII = 45.0, 65.0  # pixels, at which the finest filters still have all their detail
_SMALL_RADII = 15.0, 50.0
_WARP_SPACING = 0.7  # radii
_DOME_BREADTHS, _UNEVEN = (0.5, 1.1), 0.2  # radii
_TILT = 4.5  # radians for each radius of warp: an object whose labels hardly bend is flat
_MOST_TILT = 0.6  # past which the picture would fold over
_OTHER_SURROUNDS, _OWN_GAIN, _CUT = 0.4, 0.4, 0.12  # shares of the degraded copies
_RECESSED, _FADED, _HARSH = 0.4, 0.5, 0.4  # shares of the transplanted copies
_DEEPEST_RECESS = 0.45  # radii on each side
_BARE, _GRATED = 0.45, 0.25  # shares of the erased copies
_MOST_CUT = 0.3  # of the object's extent
_LEAST_DETAIL = 0.35  # inside an object, as a share of that at its outline, for it to be erased


class Kind(IntEnum):
    PLAIN = 0
    WARPED = 1  # smoothly, and mildly degraded
    OCCLUDED = 2
    DEGRADED = 3
    REVERSED = 4  # degraded, with light for dark
    ERASED = 5  # degraded, and without its inside or its outline: no longer the object
    TRANSPLANTED = 6  # into other surroundings, and mildly degraded


@dataclass(frozen=True, eq=False)
class Copy:
    """`shape`, (landmarks,), and `pose` are in the pixels of `grey`. `hidden` is (landmarks,)."""

    grey: np.ndarray
    shape: np.ndarray
    pose: complex
    hidden: np.ndarray


def make_copy(
    kind: Kind,
    frame: Pyramid,
    shape: np.ndarray,
    pose: complex,
    outline: np.ndarray,
    warp: float,
    random: np.random.Generator,
) -> Copy | None:
    """`outline` goes round the object in the frame, and `warp` is the most that it bends, in radii.

    There is no erased copy of an object that is blank inside.
    """
    low, high = _SHARP_RADII if kind in (Kind.WARPED, Kind.OCCLUDED, Kind.TRANSPLANTED) else _SMALL_RADII
    step = max(1.0, abs(pose) / np.exp(random.uniform(np.log(low), np.log(high))))
    margin = _SURROUNDINGS * abs(pose) * (1 + 1j)
    corner = complex(outline.real.min(), outline.imag.min()) - margin
    size = (complex(outline.real.max(), outline.imag.max()) + margin - corner) / step
    grey = frame.shrunk(corner, step, (ceil(size.imag), ceil(size.real)))
    copy = Copy(grey, (shape - corner) / step, pose / step, np.zeros(len(shape), bool))
    outline, radius = (outline - corner) / step, abs(copy.pose)

    def elsewhere() -> np.ndarray:
        return _elsewhere(frame, grey.shape, step, shape.mean(), abs(pose), random)

    if kind == Kind.OCCLUDED:
        return _occluded(copy, elsewhere(), random)
    if kind == Kind.TRANSPLANTED:
        other = _recess(grey, outline, radius, random) if random.random() < _RECESSED else elsewhere()
        copy = replace(copy, grey=_transplanted(grey, other, outline, radius, random))
    if kind in (Kind.WARPED, Kind.TRANSPLANTED):
        copy = _warped(copy, warp, random)
        return replace(copy, grey=degraded(copy.grey, radius, random, mild=True))
    if kind == Kind.ERASED and not _erase(grey, outline, radius, elsewhere(), random):
        return None
    if kind == Kind.REVERSED and random.random() < 0.4:
        grey = _blend(grey, ~grey, _mask(grey.shape, outline, 0, 0.02 * radius))
    elif kind == Kind.REVERSED or (kind == Kind.ERASED and random.random() < 0.25):
        grey = ~grey
    if kind == Kind.DEGRADED and random.random() < _OTHER_SURROUNDS:
        kept = _mask(
            grey.shape, outline, radius * random.uniform(0.03, 0.25), radius * random.uniform(0.02, 0.1)
        )
        grey = _blend(elsewhere(), grey, kept)
    if (
        kind != Kind.ERASED and random.random() < _OWN_GAIN
    ):  # as where it reflects a headlight, or is dirty, or of another colour
        dark = cv2.convertScaleAbs(grey, alpha=random.uniform(0.3, 0.8))
        mask = _mask(grey.shape, outline, radius * random.uniform(-0.01, 0.06), 0.03 * radius)
        grey = (
            _blend(dark // random.choice([1, 3]).item(), grey, mask)
            if random.random() < 0.5
            else _blend(_lightened(grey, random), dark, mask)
        )
    copy = replace(copy, grey=grey)
    copy = _warped(copy, warp, random) if random.random() < 0.5 else copy
    copy = replace(copy, grey=degraded(copy.grey, radius, random))
    return _cut(copy, random) if random.random() < _CUT else copy


def _transplanted(
    grey: np.ndarray, other: np.ndarray, outline: np.ndarray, radius: float, random: np.random.Generator
) -> np.ndarray:
    """The object, cut out closely, on the `other` picture. Often that has more contrast than the object."""
    if random.random() < _FADED:
        gain = random.uniform(0.25, 0.9)
        grey = cv2.convertScaleAbs(
            grey, alpha=gain, beta=(1 - gain) * random.choice([0, random.uniform(0, 255)])
        )
    if random.random() < _HARSH:
        other = cv2.equalizeHist(other if random.random() < 0.5 else ~other)
    margin, softness = radius * random.uniform([-0.02, 0], 0.04)
    return _blend(other, grey, _mask(grey.shape, outline, margin, softness))


def _recess(grey: np.ndarray, outline: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    """The object's own surroundings, stretched away from it, with a flat grey in its place."""
    level = np.quantile(grey[::4, ::4], random.random()) if random.random() < 0.6 else random.uniform(0, 255)
    emptied = _blend(
        grey, np.full_like(grey, level), _mask(grey.shape, outline, 0.03 * radius, 0.02 * radius)
    )
    corners = as_points(outline)
    low, high = corners.min(axis=0), corners.max(axis=0)
    before, after = radius * _DEEPEST_RECESS * random.random((2, 2)) ** 2
    stretch = (high - low + before + after) / (high - low)
    matrix = np.column_stack([np.diag(stretch), low - before - stretch * low])
    return cv2.warpAffine(emptied, matrix, grey.shape[::-1], None, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)


def _lightened(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return cv2.bitwise_not(cv2.convertScaleAbs(~grey, alpha=random.uniform(0.2, 1)))


def _elsewhere(
    frame: Pyramid,
    size: tuple[int, ...],
    step: float,
    avoided: complex,
    radius: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Another part of the frame, as far from the object as a few tries come."""
    height, width = frame.levels[0].shape
    centres = random.uniform(0.1, 0.9, (4, 2)) @ [width, 1j * height]
    centre = centres[np.minimum(abs(centres - avoided), 4 * radius).argmax()]
    step *= random.choice([1, -1]) * random.uniform(0.5, 1.1)
    grey = np.empty(size, np.uint8)
    frame.draw(centre - step * complex(size[1], size[0]) / 2, step, grey)
    return grey


def _mask(size: tuple[int, ...], outline: np.ndarray, margin: float, softness: float) -> np.ndarray:
    """One inside the outline and `margin` pixels around it, and falling to zero over `softness`."""
    mask, corners = np.zeros(size, np.uint8), np.rint(8 * as_points(outline)).astype(np.int32)
    cv2.fillConvexPoly(mask, corners, 255, cv2.LINE_AA, 3)
    if abs(margin) >= 0.5:
        cv2.polylines(mask, [corners], True, 255 if margin > 0 else 0, round(2 * abs(margin)), cv2.LINE_AA, 3)
    return cv2.blur(mask, (2 * round(softness) + 1,) * 2).astype(np.float32) / 255


def _blend(under: np.ndarray, over: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(under, over, 1 - mask, mask)


def _erase(
    grey: np.ndarray, outline: np.ndarray, radius: float, other: np.ndarray, random: np.random.Generator
) -> bool:
    """Fill the inside with a grey, a grating or the `other` picture; or put its marks alone on that picture.

    False if the object is blank inside, so that this would leave it as it is.
    """
    inside = grey[_mask(grey.shape, outline, -0.1 * radius, 0) > 0.5]
    around = grey[_mask(grey.shape, outline, 0.2 * radius, 0) > 0.5]
    if len(inside) < 9 or inside.std() < _LEAST_DETAIL * around.std():
        return False
    dark, light = np.quantile(inside, [0.05, 0.8]).tolist()
    margin, choice = -radius * random.uniform(0.02, 0.08), random.random()
    if choice < _BARE:
        mask = _marks(grey, inside, radius) * _mask(grey.shape, outline, 1.5 * margin, 0.02 * radius)
        level = random.uniform(0, 255)
        ground = random.uniform(0.1, 0.8)
        grey[:] = cv2.addWeighted(other, ground, other, 0, (1 - ground) * level)
        filling = np.full_like(grey, 255 * (level < 140))
    elif choice < _BARE + _GRATED:
        filling = cv2.convertScaleAbs(grating(grey.shape, radius, random), alpha=dark - light, beta=light)
        mask = _mask(grey.shape, outline, margin, 0.02 * radius)
    else:
        share = float(random.choice([0, random.uniform(0.3, 2)]))
        filling = cv2.addWeighted(
            other, share, other, 0, random.uniform(dark, light) - share * cv2.mean(other)[0]
        )
        mask = _mask(grey.shape, outline, margin, 0.02 * radius)
    grey[:] = _blend(grey, filling, mask)
    return True


def _marks(grey: np.ndarray, inside: np.ndarray, radius: float) -> np.ndarray:
    """From 0 to 1, the thin strokes that stand out from the commoner greys `inside` the object."""
    kind = cv2.MORPH_BLACKHAT if np.median(inside) > inside.mean() else cv2.MORPH_TOPHAT
    strokes = cv2.morphologyEx(grey, kind, np.ones((2 * ceil(0.08 * radius) + 1,) * 2, np.uint8))
    return np.minimum(strokes / np.float32(2.5 * inside.std() + 1), 1)


def _warped(copy: Copy, warp: float, random: np.random.Generator) -> Copy:
    """Each place z shows what was at z + d(z), for a smooth random field d."""
    (height, width), radius = copy.grey.shape, abs(copy.pose)
    rows, columns = (2 + int(side / (_WARP_SPACING * radius)) for side in (height, width))
    shifts = random.normal(0, warp * random.random(), (rows, columns, 2))
    depths = _relief(copy, rows, columns, random)
    shifts += depths[..., None] * random.normal(0, _TILT * warp, 2).clip(-_MOST_TILT, _MOST_TILT)
    field = cv2.resize((radius * shifts).astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    shape, shift_at = copy.shape, field.view(np.complex64)[..., 0]
    for _ in range(6):
        x, y = np.rint([shape.real.clip(0, width - 1), shape.imag.clip(0, height - 1)]).astype(int)
        shape = copy.shape - shift_at[y, x]
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return replace(
        copy, grey=cv2.remap(copy.grey, field, None, flags, None, cv2.BORDER_REPLICATE), shape=shape
    )


def _relief(copy: Copy, rows: int, columns: int, random: np.random.Generator) -> np.ndarray:
    """The depths of an uneven dome, in radii, on a grid over the copy. From the side, they become shifts."""
    (height, width), radius = copy.grey.shape, abs(copy.pose)
    x, y = (np.arange(columns) + 0.5) * width / columns, (np.arange(rows) + 0.5) * height / rows
    offsets = (x + 1j * y[:, None] - copy.shape.mean()) / radius + complex(*random.normal(0, 0.15, 2))
    breadth = random.uniform(*_DOME_BREADTHS)
    return breadth * np.exp(-0.5 * (abs(offsets) / breadth) ** 2) + random.normal(0, _UNEVEN, offsets.shape)


def _cut(copy: Copy, random: np.random.Generator) -> Copy:
    """End the frame on one side, just beside the object or through it."""
    axis, far = random.integers(2, size=2)
    places = as_points(copy.shape)[:, axis]
    depth = max(np.ptp(places), 0.5 * abs(copy.pose)) * random.uniform(-0.1, _MOST_CUT)
    first, end = (0, round(places.max() - depth) + 1) if far else (round(places.min() + depth), None)
    grey = copy.grey[first:end] if axis else copy.grey[:, first:end]
    hidden = (places < first - 0.5) | (places > first + grey.shape[1 - axis] - 0.5)
    return Copy(np.ascontiguousarray(grey), copy.shape - first * 1j**axis, copy.pose, hidden)


def _occluded(copy: Copy, other: np.ndarray, random: np.random.Generator) -> Copy:
    """Paint a flat or noisy patch, or part of the `other` picture, over one landmark."""
    half = abs(copy.pose) * random.uniform(0.12, 0.4) * np.exp(random.normal(0, 0.15, 2))
    centre = random.choice(copy.shape) + complex(*(half * random.uniform(-0.4, 0.4, 2)))
    box = (centre.real, centre.imag), tuple(2 * half), random.uniform(0, 90) * (random.random() < 0.5)
    mask = np.zeros(copy.grey.shape, np.uint8)
    if random.random() < 0.5:
        cv2.ellipse(mask, box, 1, -1)
    else:
        cv2.fillConvexPoly(mask, np.rint(cv2.boxPoints(box)).astype(np.int32), 1)
    covered, grey = mask > 0, copy.grey.copy()
    if random.random() < 0.6:
        grey[covered] = other[covered]
    else:
        noise = random.choice([0, 0, 5, 50]) * random.standard_normal(covered.sum())
        grey[covered] = np.clip(random.uniform(-30, 285) + noise, 0, 255)
    x, y = np.rint(as_points(copy.shape)).astype(int).T
    return replace(copy, grey=grey, hidden=covered[y, x])
