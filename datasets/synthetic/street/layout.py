"""Places buildings and cameras along a street that slopes, bends and turns corners."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.geometry.cameras import Camera
from urbanbench.datasets.synthetic.street.building import StreetBuilding
from urbanbench.datasets.synthetic.street.shading import COLOUR, FIRST_EDGE, LABEL, MATERIAL, SECOND_EDGE

STREET_HALF_WIDTH_M = 9.0
MIN_FACADE_WIDTH_M = 8.0
MAX_FACADE_WIDTH_M = 17.0
STEP_M = 0.5  # between the vertices of the street's centre line
MAX_FACADE_STEPS = 200
BEND_SCALE_M = 100  # the heading swings once in 2 pi times this
SLOPE_SCALE_M = 150  # and so does the slope
CORNER_SPACING_M = 170.0
CORNER_LENGTH_M = 16.0
CORNER_DEGREES = 70.0
SIDE_STREET_SHARE = 0.1  # of the gaps between buildings
SIDE_STREET_WIDTH_M = 10

PHOTOS_PER_FACADE = 2
PHOTO_SIZE = (360, 480)
FOCAL_LENGTH_PX = 380.0
CAMERA_PITCH_DEGREES = 24.0
PITCH_NOISE_DEGREES = 1.5
YAW_NOISE_DEGREES = 7
CAMERA_HEIGHT_M = 1.7
CAMERA_DISTANCE_M = 2 * STREET_HALF_WIDTH_M - 1.5  # on the opposite pavement

# Each part has its own stream of random numbers, so that a change to one leaves the others as they are.
CENTRE_LINE_STREAM, BUILDING_STREAM, POINT_STREAM, PHOTO_STREAM = range(4)


class Lot(NamedTuple):
    """A placed building, in world coordinates: metres, z up."""

    number: int
    origin: np.ndarray
    axes: np.ndarray  # rows: along, up, outwards
    panels: np.ndarray  # see `shading` for the columns
    boxes: np.ndarray  # label, lowest and highest corner in the building's frame
    cameras: tuple[Camera, ...]

    @property
    def corners(self) -> np.ndarray:
        """Of the panels, as are the edges and the areas."""
        return self.panels[:, :FIRST_EDGE]

    @property
    def first_edges(self) -> np.ndarray:
        return self.panels[:, FIRST_EDGE:SECOND_EDGE]

    @property
    def second_edges(self) -> np.ndarray:
        return self.panels[:, SECOND_EDGE:LABEL]

    def area_vectors(self) -> np.ndarray:
        """Each panel's normal, times its area."""
        return np.cross(self.first_edges, self.second_edges)

    def areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors(), axis=1)


@dataclass
class StreetLayout:
    seed: int
    facades: int
    sides: int
    slope: float
    bend: float
    corners: bool

    def lots(self) -> list[Lot]:
        """In order along the street."""
        building_lines = self._building_lines()
        built_up_to = [0] * self.sides  # a vertex of each side's line
        lots = []
        for number in range(1, self.facades + 1):
            random = np.random.default_rng([self.seed, BUILDING_STREAM, number])
            side = int(np.argmin(built_up_to))
            line = building_lines[side]
            first = built_up_to[side]
            if random.random() < SIDE_STREET_SHARE:
                first += int(SIDE_STREET_WIDTH_M / STEP_M)
            width = random.uniform(MIN_FACADE_WIDTH_M, MAX_FACADE_WIDTH_M)
            ahead = line[first : first + MAX_FACADE_STEPS, :2]
            distances = np.linalg.norm(ahead - ahead[0], axis=1)
            last = first + int(np.argmax(distances >= width))
            built_up_to[side] = last
            if side == 0:
                lots.append(lot_between(number, line[first], line[last], random))
            else:
                lots.append(lot_between(number, line[last], line[first], random))
        return lots

    def _building_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The polylines along which the facades stand, left and right of the centre line."""
        random = np.random.default_rng([self.seed, CENTRE_LINE_STREAM])
        ample_length = (self.facades / self.sides + 3) * MAX_FACADE_WIDTH_M * 2
        distance = np.arange(0, ample_length, STEP_M)

        # Both bend and corners swing to and fro, so that a long street never runs into itself.
        heading = np.radians(self.bend) * np.sin(distance / BEND_SCALE_M)
        heading += random.uniform(0, 2 * np.pi)
        if self.corners:
            head_start = random.uniform(0.3, 0.8) * CORNER_SPACING_M
            corners_passed, since_corner = np.divmod(distance + head_start, CORNER_SPACING_M)
            into_corner = np.clip((since_corner - CORNER_SPACING_M) / CORNER_LENGTH_M + 1, 0, 1)
            turned = np.where(corners_passed % 2, 1 - into_corner, into_corner)
            heading += np.radians(CORNER_DEGREES) * turned

        slope = self.slope * np.cos(distance / SLOPE_SCALE_M)
        forward = np.column_stack([np.cos(heading), np.sin(heading), slope])
        centre_line = np.cumsum(forward * STEP_M, axis=0)
        leftward = forward[:, [1, 0, 2]] * [-1, 1, 0]
        offset = STREET_HALF_WIDTH_M * leftward
        return centre_line + offset, centre_line - offset


def lot_between(
    number: int,
    left: np.ndarray,
    right: np.ndarray,
    random: np.random.Generator,
    kind: type[StreetBuilding] = StreetBuilding,
) -> Lot:
    """A new building whose facade runs from `left` to `right`, as seen from the street."""
    span = (right - left) * [1, 1, 0]
    building = kind(random, float(np.linalg.norm(span)))
    along = span / building.width
    up = np.array([0.0, 0.0, 1.0])
    outwards = np.cross(along, up)
    axes = np.stack([along, up, outwards])
    level = (left[2] + right[2]) / 2
    misalignment = random.normal(0, 0.08)
    origin = np.append(left[:2], level) + outwards * misalignment

    panels = np.array(building.panels.rows)
    vectors = panels[:, :LABEL].reshape(-1, 3) @ axes
    panels[:, :LABEL] = vectors.reshape(len(panels), -1)
    panels[:, :FIRST_EDGE] += origin
    white_balance = random.normal(1, 0.03, 3)
    panels[:, COLOUR:MATERIAL] *= white_balance
    exposure = random.uniform(0.75, 1.15)
    shadow_height = origin[2] + random.uniform(-4, 14)
    lighting = np.tile([exposure, shadow_height, number], (len(panels), 1))
    panels = np.column_stack([panels, lighting])

    cameras = []
    for shot in range(PHOTOS_PER_FACADE):
        target = origin + span * (shot + 0.5) / PHOTOS_PER_FACADE
        cameras.append(_camera_facing(f"{number:05}_{shot}.jpg", target, axes, random))
    return Lot(number, origin, axes, panels, np.array(building.boxes), tuple(cameras))


def _camera_facing(name: str, target: np.ndarray, axes: np.ndarray, random: np.random.Generator) -> Camera:
    """Across the street from `target`, a spot at the foot of a facade."""
    degrees = random.normal([CAMERA_PITCH_DEGREES, 0], [PITCH_NOISE_DEGREES, YAW_NOISE_DEGREES])
    pitch, yaw = np.radians(degrees)
    sin_yaw = np.sin(yaw)
    cos_yaw = np.cos(yaw)
    cos_pitch = np.cos(pitch)
    right = np.array([cos_yaw, 0, sin_yaw]) @ axes
    ahead = np.array([sin_yaw * cos_pitch, np.sin(pitch), -cos_yaw * cos_pitch]) @ axes
    down = np.cross(ahead, right)
    rotation = np.stack([right, down, ahead])
    centre = target + np.array([0, CAMERA_HEIGHT_M, CAMERA_DISTANCE_M]) @ axes
    width, height = PHOTO_SIZE
    return Camera(
        name,
        rotation.round(9),
        centre.round(4),
        focal=(FOCAL_LENGTH_PX, FOCAL_LENGTH_PX),
        principal=(width / 2, height / 2),
        size=PHOTO_SIZE,
    )
