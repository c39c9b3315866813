"""One frame of the synthetic traffic camera, with the true corners of its plates."""

from dataclasses import dataclass

import cv2
import numpy as np

from gabormark.sample.scene import LANES, Painting, Pinhole, empty_road
from gabormark.sample.vehicle import Vehicle, paint_vehicle

FRAME_SIZE = (960, 540)
SMALLEST_FRAME = (128, 96)
BOTH_LANES_WIDTH = 640  # pixels, from which a frame shows both lanes
_PLACING_ATTEMPTS = 40
_MARGIN = 8


@dataclass(frozen=True)
class SampleFrame:
    """`pixels` is BGR. `points` is (plates, 4, 2): corners, clockwise from the top left."""

    pixels: np.ndarray
    points: np.ndarray

    def jpeg(self) -> bytes:
        return cv2.imencode(".jpg", self.pixels, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def render_frame(
    seed: int | tuple[int, ...],
    size: tuple[int, int] = FRAME_SIZE,
    *,
    camera: int = 0,
    vehicles: int | None = None,
    night: bool | None = None,
) -> SampleFrame:
    """The same arguments give the same frame. `size` is width, height.

    The seed decides what is left as None. Vehicles are left out where a plate has no room:
    two need a frame about 640 wide.
    """
    random = np.random.default_rng(seed)
    pinhole = Pinhole(camera, *size)
    painting = Painting(pinhole, empty_road(pinhole).copy())
    count = int(random.choice(3, p=(0.15, 0.65, 0.2))) if vehicles is None else vehicles
    traffic = _place_traffic(painting, count, random)
    for vehicle in traffic:
        paint_vehicle(painting, vehicle, random)
    if night or (night is None and random.random() < 0.25):
        pixels, noise = _by_night(painting, traffic, random), 5.0
    else:
        pixels, noise = cv2.convertScaleAbs(painting.pixels, alpha=random.uniform(0.8, 1.15)), 2.5
    points = np.array([painting.project(vehicle.plate) for vehicle in traffic]).reshape(-1, 4, 2)
    return SampleFrame(through_lens(pixels, noise, random), points)


def _place_traffic(painting: Painting, count: int, random: np.random.Generator) -> list[Vehicle]:
    """Vehicles from far to near, each with its whole plate in view."""
    size = np.array([painting.pinhole.width, painting.pinhole.height])
    traffic: list[Vehicle] = []
    for _ in range(_PLACING_ATTEMPTS):
        if len(traffic) == count:
            break
        x, y = size * random.uniform((0.1, 0.42), (0.9, 0.85))
        plate = painting.unproject(x, y, height=random.uniform(0.45, 0.78))
        if size[0] >= BOTH_LANES_WIDTH:
            plate[0] = random.choice(LANES) + random.uniform(-0.45, 0.45)
        vehicle = Vehicle.with_plate_at(plate, random)
        corners = painting.project(vehicle.plate)
        in_view = (corners > _MARGIN).all() and (corners < size - _MARGIN).all()
        if in_view and not any(_in_the_way(painting, vehicle, other) for other in traffic):
            traffic.append(vehicle)
    return sorted(traffic, key=lambda vehicle: -vehicle.position[1])


def _in_the_way(painting: Painting, one: Vehicle, other: Vehicle) -> bool:
    near, far = sorted((one, other), key=lambda vehicle: vehicle.position[1])
    hull = cv2.convexHull(painting.project(near.bounds).astype(np.float32))
    plate = painting.project(far.plate)
    occludes = any(cv2.pointPolygonTest(hull, tuple(corner), False) >= 0 for corner in plate)
    return occludes or abs(one.position[0] - other.position[0]) < 2.2


def _by_night(painting: Painting, traffic: list[Vehicle], random: np.random.Generator) -> np.ndarray:
    """Dim street light, lit plates and glowing tail lamps, worked out at an eighth of the size."""
    height, width = painting.pixels.shape[:2]
    small = (height // 8 + 1, width // 8 + 1, 3)
    light, glow = np.zeros(small, np.float32), np.zeros(small, np.float32)
    for vehicle in traffic:
        cv2.fillConvexPoly(light, (painting.project(vehicle.plate) / 8).astype(np.int32), (0.8, 0.85, 0.85))
        for lamp in vehicle.lamps:
            painting.fill(lamp, (200, 230, 255))
            cv2.fillConvexPoly(glow, (painting.project(lamp) / 8).astype(np.int32), (10, 20, 330))
    street = np.array([0.22, 0.27, 0.32], np.float32) * np.float32(random.uniform(0.7, 1.3))
    light = cv2.resize(cv2.GaussianBlur(light, (0, 0), width / 500) + street, (width, height))
    glow = cv2.resize(cv2.GaussianBlur(glow, (0, 0), width / 600), (width, height))
    return cv2.convertScaleAbs(painting.pixels * light + glow)


def through_lens(pixels: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    """Soft focus, more of it along the direction of travel, and sensor noise."""
    focus = random.uniform(0.45, 0.9)
    pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=focus, sigmaY=focus + min(random.exponential(0.25), 1))
    grain = (noise * random.standard_normal(pixels.shape[:2], np.float32)).astype(np.int16)
    return cv2.add(pixels, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
