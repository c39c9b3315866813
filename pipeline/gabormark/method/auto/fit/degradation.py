"""What cameras do to a picture: light, optics, motion, the sensor and compression, in that order."""

from functools import cache

import cv2
import numpy as np

from gabormark.method.gabor.pyramid import Pyramid

_SEVERE = 0.24  # of the copies are blurred twice as much as the rest may be
_NOISE_SIDE = 768


def degraded(
    grey: np.ndarray, radius: float, random: np.random.Generator, *, mild: bool = False
) -> np.ndarray:
    """A copy with a little of several effects and, unless `mild`, sometimes much of one.

    Objects in it are of about `radius` pixels. Much of several would teach that any smudge is an object.
    """

    def happens(odds: float) -> bool:
        return random.random() < odds * (0.6 if mild else 1)

    blur = 0.6 if mild else 2.0 if happens(_SEVERE) else 1.0
    picture = cv2.LUT(grey, _tone_curve(np.exp(random.normal(0, 0.3))))
    if happens(0.25):
        picture *= _smooth_field(grey.shape, 1.2 * radius, random, 0.3)
    if blur <= 1 and happens(0.08):  # glare
        picture += 110 * np.maximum(_smooth_field(grey.shape, radius, random, 0.6) - 1, 0)
    elif blur <= 1 and happens(0.08):  # too long an exposure
        picture = np.minimum(picture * random.uniform(1.2, 1.8), 255)
    if happens(0.75 if blur > 1 else 0.1):
        picture = cv2.filter2D(picture, -1, _streak(radius * blur * random.uniform(0.07, 0.17), random))
    elif blur > 1 or happens(0.25):
        picture = cv2.GaussianBlur(picture, (0, 0), 0.4 + radius * blur * random.uniform(0, 0.018))
    if not mild and happens(0.3):  # dim light, or haze
        gain = np.exp(random.uniform(np.log(0.08), 0))
        picture = picture * gain + (1 - gain) * random.choice([0, random.uniform(0, 160)])
    if happens(0.3):
        picture += _noise(grey.shape, random) * (random.uniform(0, 0.13) * cv2.meanStdDev(picture)[1].item())
    if happens(0.12):  # the camera's own sharpening
        amount = random.uniform(0.5, 2)
        picture = cv2.addWeighted(picture, 1 + amount, cv2.GaussianBlur(picture, (0, 0), 1.2), -amount, 0)
    grey = cv2.convertScaleAbs(np.maximum(picture, 0))
    return compressed(grey, int(random.integers(25, 90))) if happens(0.3) else grey


def shrunk_part(
    frame: Pyramid, step: float, most_side: int, random: np.random.Generator, around: complex | None = None
) -> tuple[np.ndarray, complex]:
    """Part of a frame in pixels `step` times as large, `around` a place or anywhere; and where it starts."""
    whole = np.array(frame.levels[0].shape[::-1])
    width, height = size = np.minimum(most_side, np.ceil(whole / step)).astype(int)
    room = np.maximum(whole - size * step, 0)
    start = random.random(2) * room if around is None else [around.real, around.imag] - size * step / 2
    corner = complex(*np.clip(start, 0, room))
    return frame.shrunk(corner, step, (height, width)), corner


def compressed(grey: np.ndarray, quality: int) -> np.ndarray:
    encoded = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))


def _tone_curve(gamma: float) -> np.ndarray:
    return 255 * (np.arange(256, dtype=np.float32) / 255) ** np.float32(gamma)


def _smooth_field(
    size: tuple[int, ...], spacing: float, random: np.random.Generator, deviation: float
) -> np.ndarray:
    """Log-normal gains that change over about `spacing` pixels."""
    knots = np.exp(random.normal(0, deviation, [2 + int(side / spacing) for side in size]))
    return cv2.resize(knots.astype(np.float32), size[::-1], interpolation=cv2.INTER_LINEAR)


def _streak(length: float, random: np.random.Generator) -> np.ndarray:
    """The kernel of a straight motion, most often a level one."""
    angle = random.choice([0, 0, np.pi / 2, random.uniform(0, np.pi)]) + random.normal(0, 0.15)
    end = length / 2 * np.exp(1j * angle)
    across, down = int(abs(end.real)) + 1, int(abs(end.imag)) + 1
    places = (np.arange(-across, across + 1) + 1j * np.arange(-down, down + 1)[:, None]) / np.exp(1j * angle)
    kernel = (length / 2 + 0.5 - abs(places.real)).clip(0, 1) * (1 - abs(places.imag)).clip(0, 1)
    return (kernel / kernel.sum()).astype(np.float32)


def _noise(size: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Part of one stored sheet of noise, which costs far less than drawing new numbers."""
    top, left = (random.integers(_NOISE_SIDE - side + 1) if side <= _NOISE_SIDE else 0 for side in size)
    sheet = _noise_sheet()[top : top + size[0], left : left + size[1]]
    return sheet if sheet.shape == size else np.resize(sheet, size)


@cache
def _noise_sheet() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)
