"""The directions of a building, and roof planes that share them and each other's slopes, as in SAAR.

A roof plane is a row (a, b, c), for z = ax + by + c.
"""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.shape import COUNT, XX, XY, XZ, YY, YZ, ZZ, X, Y, Z

QUARTER_TURN = np.pi / 2
SAME_DIRECTION_RAD = np.radians(4)
MAX_FRAMES = 3
MIN_FRAME_LENGTH_M = 3.0  # of the walls that give a further frame

# A regular plane may lie this far from the best fit, as a root mean square, and further by what noise explains.
MAX_SHIFT_M = 0.012
CHI_SQUARE = 6.0  # at 95%, for two degrees of freedom
MIN_SPREAD_M = 0.05  # a plane whose points lie in a row is level across it


def wall_frames(walls: np.ndarray) -> np.ndarray:
    """The angles of the Manhattan frames that (n, 2, 2) walls lie in, the main one first."""
    steps = walls[:, 1] - walls[:, 0]
    return _frames(np.arctan2(steps[:, 1], steps[:, 0]), np.hypot(*steps.T))


@kernel
def _frames(angles: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    frames = np.zeros(MAX_FRAMES)
    for count in range(MAX_FRAMES):
        most = 0.0
        for angle in angles:
            total = 0.0
            turn = 0.0
            for other in range(len(angles)):
                difference = turn_to_frame(angle, angles[other])
                if abs(difference) < SAME_DIRECTION_RAD:
                    total += lengths[other]
                    turn += lengths[other] * difference
            if total > most:
                most = total
                frames[count] = angle + turn / total
        if count and most < MIN_FRAME_LENGTH_M:
            return frames[:count]
        for other in range(len(angles)):
            if abs(turn_to_frame(frames[count], angles[other])) < SAME_DIRECTION_RAD:
                lengths[other] = 0
    return frames


@kernel
def turn_to_frame(angle: float, frame: float) -> float:
    """From an angle to the nearest of a frame's four axes."""
    return (frame - angle + QUARTER_TURN / 2) % QUARTER_TURN - QUARTER_TURN / 2


def regular_planes(moments: np.ndarray, is_level: np.ndarray, frames: np.ndarray, strength: float) -> np.ndarray:
    """Each is level if its points allow it. Else it takes the building's direction and slope, as far as they do.

    Larger planes hand theirs on to smaller ones. A `strength` of 0 leaves the least squares fits.
    """
    return _regular_planes(moments, is_level, frames, np.argsort(-moments[:, COUNT]), strength)


@kernel
def _regular_planes(
    moments: np.ndarray, is_level: np.ndarray, frames: np.ndarray, order: np.ndarray, strength: float
) -> np.ndarray:
    planes = np.zeros((len(moments), 3))
    directions = [angle for angle in frames]  # noqa: C416, for numba
    slopes = [0.0]
    for index in order:
        count = moments[index, COUNT]
        mean = moments[index] / count
        xx = mean[XX] - mean[X] ** 2 + MIN_SPREAD_M**2 / count
        yy = mean[YY] - mean[Y] ** 2 + MIN_SPREAD_M**2 / count
        xy = mean[XY] - mean[X] * mean[Y]
        xz = mean[XZ] - mean[X] * mean[Z]
        yz = mean[YZ] - mean[Y] * mean[Z]
        a = (xz * yy - yz * xy) / (xx * yy - xy**2)
        b = (yz * xx - xz * xy) / (xx * yy - xy**2)
        variance = max(mean[ZZ] - mean[Z] ** 2 - a * xz - b * yz, 0.0)
        allowed = strength * (MAX_SHIFT_M**2 * (1 + a**2 + b**2) + CHI_SQUARE * variance / max(count - 3, 1))
        if not is_level[index] and a * xz + b * yz > allowed:
            planes[index, 0], planes[index, 1] = _shared_gradient(a, b, (xx, xy, yy), allowed, directions, slopes)
        planes[index, 2] = mean[Z] - planes[index, 0] * mean[X] - planes[index, 1] * mean[Y]
    return planes


@kernel
def _shared_gradient(
    a: float, b: float, spread: tuple[float, float, float], allowed: float, directions: list[float], slopes: list[float]
) -> tuple[float, float]:
    """In place of (a, b). A direction or a slope that it cannot share is added to the list."""
    xx, xy, yy = spread

    def squared_shift(angle: float, slope: float) -> float:
        da = slope * np.cos(angle) - a
        db = slope * np.sin(angle) - b
        return xx * da**2 + 2 * xy * da * db + yy * db**2

    angle = np.arctan2(b, a)
    slope = np.hypot(a, b)
    for direction in directions:
        axis = angle + turn_to_frame(angle, direction)
        if squared_shift(axis, slope) < allowed:
            angle = axis
            break
    else:
        directions.append(angle)
    for shared in slopes:
        if squared_shift(angle, shared) < allowed:
            slope = shared
            break
    else:
        slopes.append(slope)
    return slope * np.cos(angle), slope * np.sin(angle)


@kernel
def height_of(planes: np.ndarray, index: int, x: float, y: float) -> float:
    return planes[index, 0] * x + planes[index, 1] * y + planes[index, 2]
