"""One octave of four orientations at every second pixel. A round Gabor filter is a product of two 1-D ones.

A wave's real part is even and its imaginary part odd, so each pair of taps is added or subtracted first.
"""

import numpy as np

from gabormark.method.gabor.compiled import compiled

REACH = 3  # taps to either side
_BAND = 8  # rows that are finished at once, so that nothing but the result leaves the cache

# Each from its middle outward: the envelope, and both parts of the straight wave and of the slanted one.
type Kernels = tuple[tuple[float, ...], ...]


@compiled
def filter_bands(pairs: np.ndarray, kernels: Kernels, out: np.ndarray) -> None:
    """Fill `out`, (1 or 3, orientations, places), with magnitudes, and then real and imaginary parts.

    `pairs` is the image, two pixels to a number. Its rows run on into each other, which spoils only its
    margins.
    """
    height, width = pairs.shape
    phases = np.empty((2, 2, (_BAND + REACH) * width), np.float32)  # even and odd columns, and rows
    columns = np.empty((len(kernels), 2, _BAND * width), np.float32)
    parts = np.zeros((2, 4, _BAND * width), np.float32)
    for top in range(0, height // 2, _BAND):
        for y in range(2 * (_BAND + REACH)):
            row = pairs[min(max(2 * top + y - 4, 0), height - 1)]
            even, odd = phases[0, y % 2, y // 2 * width :], phases[1, y % 2, y // 2 * width :]
            for x in range(width):
                even[x], odd[x] = np.int32(row[x] & 255), np.int32(row[x] >> 8)
        for phase in range(2):
            _down(phases[phase, 0], phases[phase, 1], width, kernels, columns[:, phase])
        _across(columns, kernels, parts)
        count = min(_BAND, height // 2 - top) * width
        for orientation in range(4):
            magnitudes = out[0, orientation, top * width :]
            for i in range(count):
                magnitudes[i] = np.sqrt(parts[0, orientation, i] ** 2 + parts[1, orientation, i] ** 2)
            for part in range(1, len(out)):
                kept, computed = out[part, orientation, top * width :], parts[part - 1, orientation]
                for i in range(count):
                    kept[i] = computed[i]


@compiled
def _down(even: np.ndarray, odd: np.ndarray, width: int, kernels: Kernels, columns: np.ndarray) -> None:
    """From the even and the odd rows, fill `columns`, (kernels, places), with each kernel's result."""
    envelope, cosine, sine, slanted_cosine, slanted_sine = kernels
    a, b, c, d = odd, even[width:], odd[width:], even[2 * width :]
    e, f, g = odd[2 * width :], even[3 * width :], odd[3 * width :]
    p, q, r, s, t = columns[0], columns[1], columns[2], columns[3], columns[4]
    for i in range(len(p)):
        taps = a[i], b[i], c[i], d[i], e[i], f[i], g[i]
        p[i], q[i], r[i] = _even(envelope, taps), _even(cosine, taps), _odd(sine, taps)
        s[i], t[i] = _even(slanted_cosine, taps), _odd(slanted_sine, taps)


@compiled
def _across(columns: np.ndarray, kernels: Kernels, parts: np.ndarray) -> None:
    """Fill `parts`, (real and imaginary, orientation, places), but for the first place and the last."""
    envelope, cosine, sine, slanted_cosine, slanted_sine = kernels
    places, real, imaginary = parts.shape[2] - 2, parts[0, 0, 1:], parts[1, 0, 1:]
    level = _phases(columns, 0)
    for i in range(places):
        taps = _taps(level, i)
        real[i], imaginary[i] = _even(cosine, taps), _odd(sine, taps)
    one, other = _phases(columns, 1), _phases(columns, 2)
    real, imaginary = parts[0, 2, 1:], parts[1, 2, 1:]
    for i in range(places):
        real[i], imaginary[i] = _even(envelope, _taps(one, i)), -_even(envelope, _taps(other, i))
    one, other = _phases(columns, 3), _phases(columns, 4)
    real, imaginary, mirrored_real, mirrored_imaginary = (
        parts[0, 1, 1:],
        parts[1, 1, 1:],
        parts[0, 3, 1:],
        parts[1, 3, 1:],
    )
    for i in range(places):
        p, q = _even(slanted_cosine, _taps(one, i)), _odd(slanted_sine, _taps(one, i))
        r, s = _even(slanted_cosine, _taps(other, i)), _odd(slanted_sine, _taps(other, i))
        real[i], imaginary[i], mirrored_real[i], mirrored_imaginary[i] = p + s, q - r, p - s, -q - r


@compiled
def _phases(columns: np.ndarray, kernel: int) -> tuple[np.ndarray, np.ndarray]:
    """A vertical kernel's results in the even columns, and in the odd ones from one place earlier."""
    flat, places = columns.reshape(-1), columns.shape[2]
    return flat[2 * kernel * places :], flat[(2 * kernel + 1) * places - 1 :]


@compiled
def _taps(phases: tuple[np.ndarray, np.ndarray], i: int) -> tuple[float, ...]:
    even, odd = phases
    return odd[i], even[i], odd[i + 1], even[i + 1], odd[i + 2], even[i + 2], odd[i + 3]


@compiled
def _even(kernel: tuple[float, ...], taps: tuple[float, ...]) -> float:
    a, b, c, d, e, f, g = taps
    return kernel[0] * d + kernel[1] * (e + c) + kernel[2] * (f + b) + kernel[3] * (g + a)


@compiled
def _odd(kernel: tuple[float, ...], taps: tuple[float, ...]) -> float:
    a, b, c, _, e, f, g = taps
    return kernel[1] * (e - c) + kernel[2] * (f - b) + kernel[3] * (g - a)
