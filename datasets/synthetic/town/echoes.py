"""Where laser pulses meet solids. A pulse is the line `foot + height * lean`, up from where it meets the ground."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel

MAX_ECHOES = 8  # the highest of a pulse
COLUMN_M = 2.0  # pulses are looked up by their feet, in columns of this width
EXTRA_FALL_M = 6.0  # by which the ground behind a solid may lie lower than its own
FOOTPRINT_M = 0.2


class Pulses(NamedTuple):
    """In the order of their columns."""

    feet: np.ndarray  # (n, 3)
    leans: np.ndarray  # (n, 2): metres along x and y for each metre up
    starts: np.ndarray  # of each column, row by row
    side: int  # of the grid of columns


class Echoes(NamedTuple):
    """(pulses, MAX_ECHOES), in no order."""

    heights: np.ndarray  # over the pulse's foot; 0 where there is none
    labels: np.ndarray
    is_final: np.ndarray


@kernel
def find_echoes(pulses: Pulses, solids: np.ndarray, planes: np.ndarray, random: np.random.Generator) -> Echoes:
    shape = (len(pulses.feet), MAX_ECHOES)
    echoes = Echoes(np.zeros(shape, np.float32), np.zeros(shape, np.int8), np.zeros(shape, np.bool_))
    max_lean = np.abs(pulses.leans).max()
    for solid in solids:
        cos = np.cos(solid.heading)
        sin = np.sin(solid.heading)
        shadow = max_lean * (solid.top + EXTRA_FALL_M + max(solid.z - _ground_under(pulses, solid), 0))
        reach_x = abs(cos) * solid.half_length + abs(sin) * solid.half_width + shadow
        reach_y = abs(sin) * solid.half_length + abs(cos) * solid.half_width + shadow
        first_column = _column(solid.y - reach_y, pulses.side)
        last_column = _column(solid.y + reach_y, pulses.side)
        for row in range(_column(solid.x - reach_x, pulses.side), _column(solid.x + reach_x, pulses.side) + 1):
            first = pulses.starts[row * pulses.side + first_column]
            last = pulses.starts[row * pulses.side + last_column + 1]
            for pulse in range(first, last):
                x = pulses.feet[pulse, 0] - solid.x
                y = pulses.feet[pulse, 1] - solid.y
                lean_x = pulses.leans[pulse, 0]
                lean_y = pulses.leans[pulse, 1]
                foot = (x * cos + y * sin, y * cos - x * sin, pulses.feet[pulse, 2] - solid.z)
                lean = (lean_x * cos + lean_y * sin, lean_y * cos - lean_x * sin)
                low, high = _passage(solid, planes, foot, lean)
                if low >= high:
                    continue
                if solid.free_path:
                    height = high - random.exponential(solid.free_path)
                    while height > low:
                        is_final = random.random() < solid.opacity
                        _note_echo(echoes, pulse, height, solid.label, is_final)
                        height = low if is_final else height - random.exponential(solid.free_path)
                    continue
                # At an edge, a part of the footprint goes on.
                rim = (foot[0] + random.normal(0, FOOTPRINT_M), foot[1] + random.normal(0, FOOTPRINT_M), foot[2])
                rim_low, rim_high = _passage(solid, planes, rim, lean)
                is_final = rim_low < rim_high and random.random() < solid.opacity
                _note_echo(echoes, pulse, high, solid.label, is_final)
    return echoes


@kernel
def _column(coordinate: float, side: int) -> int:
    return min(max(int(coordinate / COLUMN_M), 0), side - 1)


@kernel
def _ground_under(pulses: Pulses, solid: np.record) -> float:
    column = _column(solid.x, pulses.side) * pulses.side + _column(solid.y, pulses.side)
    pulse = min(pulses.starts[column], len(pulses.feet) - 1)
    return pulses.feet[pulse, 2]


@kernel
def _passage(
    solid: np.record, planes: np.ndarray, foot: tuple[float, float, float], lean: tuple[float, float]
) -> tuple[float, float]:
    """The heights over its foot between which a pulse is inside. All is in the solid's frame."""
    x, y, z = foot
    low = max(solid.bottom - z, 0.0)
    high = solid.top - z
    for sign in (-1.0, 1.0):
        low, high = _clip(low, high, sign * lean[0], solid.half_length - sign * x)
        low, high = _clip(low, high, sign * lean[1], solid.half_width - sign * y)
    if low >= high:
        return low, high
    for index in range(solid.first_plane, solid.last_plane):
        a, b, c, d = planes[index]
        low, high = _clip(low, high, a * lean[0] + b * lean[1] + c, d - a * x - b * y - c * z)
    if not solid.is_round:
        return low, high

    # In units of its half axes, the ellipsoid is a sphere.
    half_height = (solid.top - solid.bottom) / 2
    start = (x / solid.half_length, y / solid.half_width, (z - solid.bottom) / half_height - 1)
    step = (lean[0] / solid.half_length, lean[1] / solid.half_width, 1 / half_height)
    step_squared = step[0] ** 2 + step[1] ** 2 + step[2] ** 2
    nearest = -(start[0] * step[0] + start[1] * step[1] + start[2] * step[2]) / step_squared
    start_squared = start[0] ** 2 + start[1] ** 2 + start[2] ** 2
    half_chord = np.sqrt(max(nearest**2 + (1 - start_squared) / step_squared, 0.0))
    return max(low, nearest - half_chord), min(high, nearest + half_chord)


@kernel
def _clip(low: float, high: float, rate: float, limit: float) -> tuple[float, float]:
    """To the heights at which `rate * height <= limit`."""
    if rate > 0:
        return low, min(high, limit / rate)
    if rate < 0:
        return max(low, limit / rate), high
    return (low, high) if limit >= 0 else (low, low)


@kernel
def _note_echo(echoes: Echoes, pulse: int, height: float, label: int, is_final: bool) -> None:
    slot = echoes.heights[pulse].argmin()
    if height > echoes.heights[pulse, slot]:
        echoes.heights[pulse, slot] = height
        echoes.labels[pulse, slot] = label
        echoes.is_final[pulse, slot] = is_final
