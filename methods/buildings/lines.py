"""Straight segments along borders: ridges where two planes meet, and elsewhere lines by a Hough transform.

Lengths are in cells of the raster that the border came from. Segments are (n, 2, 2), in metres.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.buildings.borders import Border
from urbanbench.methods.buildings.regularity import QUARTER_TURN, turn_to_frame

RIDGE_BAND = 1.3
BAND = 0.8  # either side of a line
BINS_PER_BAND = 2
MIN_FACING = 0.35  # the cosine between a line's normal and that of a cell's side on it
MAX_GAP = 4.0  # along one segment
OVERSHOOT = 2.0  # beyond its ends
MIN_LENGTH = 0.9
LENGTH_SHARE = 0.1  # of the border between two planes: a shorter step is only its raggedness
LONG_ENOUGH = 2.5
FREE_ANGLES = 48
MIN_FREE_LENGTH = 5.0
FREE_GAIN = 1.5  # how much longer a line in no frame must be than the best in one
MIN_SLOPE = 0.1
MAX_VOTERS = 600  # of a longer border, only the sides in a window vote at a time
WINDOW = 30.0
SAME_LINE = 0.5
ALIGNED_GAP = 20.0

Segment = tuple[float, float, float, float, float]  # the normal's angle, the offset, the two ends along it, the support


class BorderGroups(NamedTuple):
    """A group is the sides between two planes that lie on their ridge, or those that do not."""

    starts: np.ndarray
    is_ridge: np.ndarray
    differences: np.ndarray  # between the two planes
    frames: np.ndarray  # in which its steps are looked for first


def roof_segments(border: Border, planes: np.ndarray, frames: np.ndarray, cell: float) -> np.ndarray:
    """The ridges come first, and then the steps; each the longest first."""
    differences = planes[border.labels[:, 0]] - planes[border.labels[:, 1]]
    rises = np.einsum("ij,ij->i", differences[:, :2], border.positions) + differences[:, 2]
    is_ridge = np.abs(rises) < RIDGE_BAND * cell * np.hypot(differences[:, 0], differences[:, 1])
    groups = 2 * (border.labels @ [len(planes), 1]) + is_ridge
    order = np.argsort(groups, kind="stable")
    positions, normals, labels = border.select(order)
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
    firsts = order[starts[:-1]]
    own_frames = _frames_of_pairs(planes, labels[starts[:-1]], frames)
    by_group = BorderGroups(starts, is_ridge[firsts], differences[firsts] / [1, 1, cell], own_frames)
    found = _segments_of_groups(positions / cell, normals, by_group, frames, LENGTH_SHARE, LONG_ENOUGH)
    ridges, steps = (each[np.argsort(-each[:, -1], kind="stable")] for each in found)
    _align(steps)
    return _end_points(np.vstack([ridges, steps])) * cell


def outline_segments(border: Border, cell: float, min_sides: float) -> np.ndarray:
    """The main frame is the raster's own."""
    frames = np.zeros(1)
    one_group = BorderGroups(np.array([0, len(border.positions)]), np.zeros(1, bool), np.zeros((1, 3)), frames)
    _, walls = _segments_of_groups(border.positions / cell, border.normals.copy(), one_group, frames, 1.0, min_sides)
    walls = walls[np.argsort(-walls[:, -1], kind="stable")]
    _align(walls)
    return _end_points(walls) * cell


@kernel
def _frames_of_pairs(planes: np.ndarray, pairs: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The building's frame that is nearest to the way that the first plane falls. If it is flat, the main one."""
    chosen = np.full(len(pairs), frames[0])
    for index in range(len(pairs)):
        a, b, _ = planes[pairs[index, 0]]
        fall = np.arctan2(b, a)
        for frame in frames:
            if np.hypot(a, b) > MIN_SLOPE and abs(turn_to_frame(fall, frame)) < abs(turn_to_frame(fall, chosen[index])):
                chosen[index] = frame
    return chosen


def _end_points(segments: np.ndarray) -> np.ndarray:
    angles, offsets, firsts, lasts, _ = segments.T
    along = np.column_stack([firsts - OVERSHOOT, lasts + OVERSHOOT])
    ends = (offsets[:, None] + 1j * along) * np.exp(1j * angles[:, None])
    return ends.view(float).reshape(-1, 2, 2)


@kernel
def _segments_of_groups(
    positions: np.ndarray,
    normals: np.ndarray,
    groups: BorderGroups,
    frames: np.ndarray,
    length_share: float,
    long_enough: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The ridges and the steps, as rows of `Segment`.

    A step needs a share of the length of its group, or else to be long enough.
    """
    starts = groups.starts
    ridges = np.empty((len(starts), 5))
    steps = np.empty((len(positions), 5))
    ridge_count = step_count = 0
    for group in range(len(starts) - 1):
        start = starts[group]
        stop = starts[group + 1]
        if groups.is_ridge[group]:
            a, b, c = groups.differences[group]
            angle = np.arctan2(b, a)
            along = _across(positions[start:stop], angle + QUARTER_TURN)
            _store((angle, -c / np.hypot(a, b), along.min(), along.max(), float(stop - start)), ridges[ridge_count])
            ridge_count += 1
            continue
        min_length = min(max(MIN_LENGTH, length_share * (stop - start)), long_enough)
        while start < stop:
            left = (positions[start:stop], normals[start:stop])
            seed = positions[start].copy()
            voters = (
                stop - start if stop - start <= MAX_VOTERS else _move_back(*left, _is_beyond(left[0], seed, WINDOW))
            )
            segment, is_done = _longest_segment(*left, voters, groups.frames[group], frames)
            if segment[-1] >= min_length:
                _store(segment, steps[step_count])
                step_count += 1
            elif voters == stop - start:
                break
            else:
                is_done = ~_is_beyond(left[0], seed, WINDOW / 2)
            stop = start + _move_back(*left, is_done)
    return ridges[:ridge_count], steps[:step_count]


@kernel
def _store(segment: Segment, row: np.ndarray) -> None:
    for column, value in enumerate(segment):
        row[column] = value


@kernel
def _move_back(positions: np.ndarray, normals: np.ndarray, is_moved: np.ndarray) -> int:
    """In place: the others come to the front, in their order. Returns their number."""
    count = 0
    for i in range(len(positions)):
        if not is_moved[i]:
            for axis in range(2):
                positions[count, axis], positions[i, axis] = positions[i, axis], positions[count, axis]
                normals[count, axis], normals[i, axis] = normals[i, axis], normals[count, axis]
            count += 1
    return count


@kernel
def _is_beyond(positions: np.ndarray, middle: np.ndarray, reach: float) -> np.ndarray:
    is_beyond = np.empty(len(positions), np.bool_)
    for i in range(len(positions)):
        is_beyond[i] = max(abs(positions[i, 0] - middle[0]), abs(positions[i, 1] - middle[1])) > reach
    return is_beyond


@kernel
def _across(vectors: np.ndarray, angle: float) -> np.ndarray:
    """Their components in that direction."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    components = np.empty(len(vectors))
    for i in range(len(vectors)):
        components[i] = vectors[i, 0] * cos + vectors[i, 1] * sin
    return components


@kernel
def _longest_segment(
    positions: np.ndarray, normals: np.ndarray, voters: int, own_frame: float, frames: np.ndarray
) -> tuple[Segment, np.ndarray]:
    """Along a line that the first `voters` sides suggest. Also gives the mask of the sides that lie on it."""
    own_axes = np.array([own_frame + quarter * QUARTER_TURN for quarter in range(4)])
    angle, offset = _strongest_line(positions[:voters], normals[:voters], own_axes)
    regular, is_on = _longest_run(positions, normals, angle, offset)
    needed = max(FREE_GAIN * regular[-1], MIN_FREE_LENGTH)
    if len(positions) < needed:
        return regular, is_on

    any_angle = np.array([2 * np.pi * step / FREE_ANGLES for step in range(FREE_ANGLES)])
    angle, offset = _strongest_line(positions[:voters], normals[:voters], any_angle)
    free, is_on_free = _longest_run(positions, normals, angle, offset)
    for _ in range(2):
        if free[-1] >= MIN_FREE_LENGTH:
            angle, offset = _fit_line(positions, is_on_free, angle)
            free, is_on_free = _longest_run(positions, normals, angle, offset)
    if free[-1] < needed:
        return regular, is_on
    for axis in [frame + quarter * QUARTER_TURN for frame in frames for quarter in range(4)]:
        turn = (axis - angle + np.pi) % (2 * np.pi) - np.pi
        if abs(turn) * free[-1] < 2 * BAND:  # a frame's line fits too, and was only outvoted by scattered sides
            along = _across(positions, axis)
            offset = sum([along[i] for i in range(len(along)) if is_on_free[i]]) / is_on_free.sum()
            return _longest_run(positions, normals, axis, offset)
    return free, is_on_free


@kernel
def _strongest_line(positions: np.ndarray, normals: np.ndarray, angles: np.ndarray) -> tuple[float, float]:
    """The angle of its normal, and its offset. A side votes by how far it faces that way, so votes add up to length."""
    width = BAND / BINS_PER_BAND
    best = (0.0, 0.0)
    most = 0.0
    for angle in angles:
        offsets = _across(positions, angle)
        facings = _across(normals, angle)
        least = offsets.min() - BAND
        votes = np.zeros(int((offsets.max() - least) / width) + 2 * BINS_PER_BAND)
        for i in range(len(offsets)):
            if facings[i] > MIN_FACING:
                position = (offsets[i] - least) / width
                for index in range(int(position) - BINS_PER_BAND + 1, int(position) + BINS_PER_BAND + 1):
                    votes[index] += facings[i] * (1 - 0.5 * ((index - position) / BINS_PER_BAND) ** 2)
        peak = votes.argmax()
        if votes[peak] > most:
            most = votes[peak]
            best = (angle, least + peak * width)
    return best


@kernel
def _longest_run(positions: np.ndarray, normals: np.ndarray, angle: float, offset: float) -> tuple[Segment, np.ndarray]:
    """Of the sides along a line, those with no wide gap between them. The segment lies at their mean offset."""
    offsets = _across(positions, angle)
    facings = _across(normals, angle)
    along = _across(positions, angle + QUARTER_TURN)
    rows = np.array([i for i in range(len(offsets)) if facings[i] > MIN_FACING and abs(offsets[i] - offset) <= BAND])
    order = np.argsort(np.array([along[i] for i in rows]))
    best = (angle, offset, 0.0, 0.0, 0.0)
    best_range = (0, 0)
    first = 0
    length = 0.0
    offset_sum = 0.0
    for rank in range(len(order)):
        i = rows[order[rank]]
        if rank and along[i] - along[rows[order[rank - 1]]] > MAX_GAP:
            first = rank
            length = offset_sum = 0.0
        length += facings[i]
        offset_sum += facings[i] * offsets[i]
        if length > best[-1]:
            best = (angle, offset_sum / length, along[rows[order[first]]], along[i], length)
            best_range = (first, rank + 1)
    is_on = np.zeros(len(offsets), np.bool_)
    for rank in range(*best_range):
        is_on[rows[order[rank]]] = True
    return best, is_on


@kernel
def _fit_line(positions: np.ndarray, is_on: np.ndarray, angle: float) -> tuple[float, float]:
    """By least squares, starting from a line with nearly that angle."""
    offsets = _across(positions, angle)
    along = _across(positions, angle + QUARTER_TURN)
    count = sum_t = sum_d = sum_tt = sum_td = 0.0
    for i in range(len(positions)):
        if is_on[i]:
            count += 1
            sum_t += along[i]
            sum_d += offsets[i]
            sum_tt += along[i] ** 2
            sum_td += along[i] * offsets[i]
    turn = -np.arctan2(count * sum_td - sum_t * sum_d, count * sum_tt - sum_t**2)
    return angle + turn, (sum_d * np.cos(turn) + sum_t * np.sin(turn)) / count


@kernel
def _align(segments: np.ndarray) -> None:
    """In place: a segment that nearly continues an earlier one moves onto its line, so that walls have no jogs."""
    for later in range(len(segments)):
        angle, offset, first, last, _ = segments[later]
        for earlier in range(later):
            if abs(abs(segments[earlier, 1]) - abs(offset)) >= SAME_LINE:
                continue
            turn = angle - segments[earlier, 0]
            sign = np.cos(turn)
            other_ends = (sign * segments[earlier, 2], sign * segments[earlier, 3])
            gap = max(min(other_ends) - last, first - max(other_ends))
            if abs(np.sin(turn)) < 1e-9 and abs(sign * segments[earlier, 1] - offset) < SAME_LINE and gap < ALIGNED_GAP:
                segments[later, 1] = sign * segments[earlier, 1]
                break
