"""A car or van seen from behind, with its number plate."""

from dataclasses import dataclass

import cv2
import numpy as np

from gabormark.sample.scene import Painting, flat, lettering, rear_face

_PLATE_SIZE = (0.56, 0.15)
_PAINTS = (
    (226, 226, 224), (176, 174, 170), (110, 106, 102), (44, 40, 38), (46, 42, 160),
    (140, 78, 34), (78, 96, 48), (60, 170, 214), (120, 148, 168), (84, 48, 30),
)  # fmt: skip
_LETTERS = list("ABCDEFGHKLMNPRSTUVXYZ")
_TYRE, _GLASS, _LAMP = (24, 24, 25), (74, 62, 50), (34, 30, 178)


@dataclass(frozen=True)
class Vehicle:
    """Its own coordinates start on the road under the rear bumper's middle, which is at `position`."""

    position: np.ndarray
    heading: float
    plate_height: float
    width: float
    is_van: bool
    paint: np.ndarray
    registration: str

    @classmethod
    def with_plate_at(cls, plate: np.ndarray, random: np.random.Generator) -> Vehicle:
        letters = "".join(random.choice(_LETTERS, 4))
        return cls(
            position=plate * (1, 1, 0),
            heading=random.normal(0, 0.07),
            plate_height=plate[2],
            width=random.uniform(1.62, 1.86),
            is_van=random.random() < 0.25,
            paint=np.array(_PAINTS[random.integers(len(_PAINTS))]) * random.uniform(0.88, 1.05),
            registration=f"{letters[:2]} {random.integers(100, 1000)} {letters[2:]}",
        )

    @property
    def waist(self) -> float:
        return 1.12 if self.is_van else 1.0

    @property
    def roof(self) -> float:
        return 1.85 if self.is_van else 1.44

    @property
    def plate(self) -> np.ndarray:
        return self.panel(0, self.plate_height, *_PLATE_SIZE)

    @property
    def lamps(self) -> list[np.ndarray]:
        size = (0.14, 0.34) if self.is_van else (0.36, 0.13)
        x, z = (self.width - size[0]) / 2 - 0.04, self.waist - size[1] / 2 - 0.07
        return [self.panel(side * x, z, *size) for side in (-1, 1)]

    @property
    def bounds(self) -> np.ndarray:
        half = self.width / 2
        return self.to_world(np.concatenate([flat(-half, half, 0, 4, z) for z in (0, self.roof)]))

    def to_world(self, points: np.ndarray | list) -> np.ndarray:
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return np.asarray(points) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + self.position

    def panel(self, x: float, z: float, width: float, height: float) -> np.ndarray:
        """A rectangle on the vehicle's back."""
        return self.to_world(rear_face(x, 0, z, width, height))


def paint_vehicle(painting: Painting, vehicle: Vehicle, random: np.random.Generator) -> None:
    half = vehicle.width / 2
    painting.fill(vehicle.to_world(flat(-half - 0.1, half + 0.15, -0.15, 4)), (50, 47, 46))
    for x in (-half + 0.12, half - 0.12):
        for y in (3.2, 0.7):
            painting.fill(vehicle.to_world(_wheel(x, y)), _TYRE)
        painting.fill(vehicle.to_world(rear_face(x, 0.5, 0.2, 0.24, 0.4)), _TYRE)
    _paint_body(painting, vehicle)
    _paint_back(painting, vehicle, random)
    painting.paste(_plate_picture(vehicle.registration, random), vehicle.plate)


def _wheel(x: float, y: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 14)
    return np.column_stack([np.full(14, x * 1.15), y + 0.32 * np.cos(angles), 0.32 + 0.32 * np.sin(angles)])


def _paint_body(painting: Painting, vehicle: Vehicle) -> None:
    half, waist, paint = vehicle.width / 2, vehicle.waist, vehicle.paint
    boot, slope = (0.02, 0.12) if vehicle.is_van else (0.45, 0.6)
    sill, deck = (vehicle.to_world(flat(-half, half, 0, 4, z)) for z in (0.3, waist))
    cabin = vehicle.to_world(flat(-half + 0.04, half - 0.04, boot, 3.1, waist))
    roof = vehicle.to_world(flat(-half + 0.2, half - 0.2, boot + slope, 2.5, vehicle.roof))
    far, near = (1, 2) if painting.pinhole.position[0] > vehicle.position[0] else (0, 3)
    painting.fill([deck[far], deck[near], sill[near], sill[far]], paint * 0.68)
    painting.fill(deck, paint * 1.06 + 10)
    for face in ((far, near), (3, 2)):
        pillars = np.concatenate([roof[list(face)], cabin[list(face[::-1])]])
        painting.fill(pillars, paint * 0.85)
        painting.paste(_shaded(np.array(_GLASS), 1.7, 0.6), pillars + 0.17 * (pillars.mean(axis=0) - pillars))
    painting.fill(roof, paint * 1.1 + 14)


def _paint_back(painting: Painting, vehicle: Vehicle, random: np.random.Generator) -> None:
    waist, width, paint = vehicle.waist, vehicle.width, vehicle.paint
    painting.paste(_shaded(paint, 1.0, 0.7), vehicle.panel(0, (waist + 0.3) / 2, width, waist - 0.3))
    bumper = paint if random.random() < 0.6 else np.array([56, 54, 54])
    painting.paste(_shaded(bumper, 1.0, 0.55), vehicle.panel(0, 0.41, width + 0.04, 0.24))
    painting.fill(vehicle.panel(0, 0.535, width, 0.012), paint * 0.35)
    if random.random() < 0.5:
        recess = random.uniform((0.62, 0.18), (0.85, 0.24))
        painting.fill(vehicle.panel(0, vehicle.plate_height, *recess), paint * 0.6)
    for lamp in vehicle.lamps:
        painting.paste(_shaded(np.array(_LAMP), 1.2, 0.7), lamp)
    painting.fill(vehicle.panel(0, waist - 0.07, 0.09, 0.05), (205, 205, 200))
    for side in (-1, 1):
        painting.fill(vehicle.panel(side * (width / 2 - 0.18), 0.37, 0.16, 0.035), _LAMP)
        if random.random() < 0.35:
            ink, paper = random.permutation([(225.0, 225.0, 225.0), paint * 0.7])
            sticker = lettering("".join(random.choice(_LETTERS, 3)), (70, 28), tuple(paper), tuple(ink))
            painting.paste(sticker, vehicle.panel(side * 0.58, 0.66, 0.22, 0.085))


def _shaded(colour: np.ndarray, top: float, bottom: float) -> np.ndarray:
    return np.clip(np.linspace(top, bottom, 16)[:, None, None] * colour, 0, 255).astype(np.uint8)


def _plate_picture(registration: str, random: np.random.Generator) -> np.ndarray:
    paper = np.array((236, 238, 238) if random.random() < 0.7 else (50, 204, 238)) * random.uniform(0.8, 1)
    plate = np.full((60, 224, 3), (150, 66, 18), np.uint8)
    plate[:, 20:] = lettering(registration, (204, 60), tuple(paper), (26, 24, 24))
    cv2.rectangle(plate, (0, 0), (223, 59), (30, 30, 30), 3)
    return plate
