"""Gives each cell of a partition a plane.

The energy is the sum of the cells' costs, of the lengths of steps and ridges, and of a price for each face. What a
border costs depends on both its planes, which a graph cut cannot express. So the search is local: iterated conditional
modes (ICM), and dissolving a face among its neighbours.
"""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.buildings.costs import FORBIDDEN, PLANE, CellCosts, cost_of
from urbanbench.methods.buildings.partition import SharedSides
from urbanbench.methods.geometry.union_find import find, union
from urbanbench.methods.geometry.voxels import group_rows

MEETING_M = 1e-4  # planes that are this near at both ends of a side meet in it
RIDGE_SHARE = 0.15  # of a step's cost
COST_PER_HEIGHT = 1.5  # what each metre of a step's height adds to its cost, so that there are no thin fins
MAX_PAID_M = 6.0  # of that height
# The most that a shorter border is taken to save. A face that fits better by more is not even tried, which is faster.
MAX_SAVING = 1.0
MAX_ROUNDS = 8
MAX_SWEEPS = 20
MIN_GAIN = 1e-9
CACHE_SLOTS = 16  # for the costs of each cell


def label_cells(costs: CellCosts, sides: SharedSides, step_cost: float, face_cost: float) -> np.ndarray:
    """`step_cost` is for a metre of a step with next to no height."""
    rows, starts = group_rows(sides.cells.ravel(), len(costs.priors))
    ends = sides.ends[rows // 2]
    step_costs = step_cost * np.hypot(*(ends[:, 1] - ends[:, 0]).T)
    return _search(costs, starts, sides.cells.ravel()[rows ^ 1], ends, step_costs, face_cost)


@kernel
def _search(
    costs: CellCosts, starts: np.ndarray, beyond: np.ndarray, ends: np.ndarray, step_costs: np.ndarray, face_cost: float
) -> np.ndarray:
    """A cell's sides begin at `starts`, and each has a cell `beyond`.

    The steps are closures, which numba inlines: passing all these arrays to kernels would cost more than the steps do.
    """
    planes = costs.planes
    count = len(costs.priors)
    labels = np.empty(count, np.int64)
    cached_labels = np.full((count, CACHE_SLOTS), -1, np.int32)
    cached_costs = np.empty((count, CACHE_SLOTS))
    face = np.empty(count, np.int64)  # its cells, of which there are `size`
    around = np.empty(len(planes) + 1, np.int64)  # the labels beyond it
    last_visit = np.full(count, -1)  # by `gather_face`; the numbers only rise
    parents = np.empty(count, np.int32)  # the faces at the start of a round, as disjoint sets
    is_unsettled = np.ones(count, np.bool_)  # its face has yet to be tried as it is now

    def data_cost(cell: int, label: int) -> float:
        slot = label % CACHE_SLOTS
        if cached_labels[cell, slot] != label:
            cached_labels[cell, slot] = label
            cached_costs[cell, slot] = cost_of(costs, cell, label)
        return cached_costs[cell, slot]

    def side_cost(side: int, label: int) -> float:
        other = labels[beyond[side]]
        cost = 0.0
        if other != label:
            a = planes[label, 0] - planes[other, 0]
            b = planes[label, 1] - planes[other, 1]
            c = planes[label, 2] - planes[other, 2]
            first = a * ends[side, 0, 0] + b * ends[side, 0, 1] + c
            last = a * ends[side, 1, 0] + b * ends[side, 1, 1] + c
            height = max(abs(first), abs(last))
            step_share = 1 + min(height, MAX_PAID_M) * COST_PER_HEIGHT
            cost = step_costs[side] * (step_share if height > MEETING_M else RIDGE_SHARE)
        return cost

    def change_by(cell: int, label: int) -> float:
        change = data_cost(cell, label) - data_cost(cell, labels[cell])
        for side in range(starts[cell], starts[cell + 1]):
            change += side_cost(side, label) - side_cost(side, labels[cell])
        return change

    def relax(size: int) -> float:
        """ICM on the cells in `face`, among their neighbours' labels. Returns the change of the energy."""
        total = 0.0
        for _ in range(MAX_SWEEPS):
            before = total
            for index in range(size):
                cell = face[index]
                for side in range(starts[cell], starts[cell + 1]):
                    if labels[beyond[side]] != labels[cell]:
                        change = change_by(cell, labels[beyond[side]])
                        if change < -MIN_GAIN:
                            labels[cell] = labels[beyond[side]]
                            total += change
            if total == before:
                break
        return total

    def gather_face(seed: int, round_number: int) -> tuple[int, int, float]:
        """Fills `face` and `around`. Returns their lengths, and the cost of its border."""
        face[0] = seed
        visit = round_number * count + seed
        last_visit[seed] = visit
        size = 1
        visited = label_count = 0
        border_cost = 0.0
        while visited < size:
            for side in range(starts[face[visited]], starts[face[visited] + 1]):
                other = beyond[side]
                if labels[other] != labels[seed]:
                    border_cost += side_cost(side, labels[seed])
                    around[label_count] = labels[other]
                    first = 0
                    while around[first] != labels[other]:
                        first += 1
                    label_count += first == label_count
                elif last_visit[other] != visit:
                    last_visit[other] = visit
                    face[size] = other
                    size += 1
            visited += 1
        return size, label_count, border_cost

    def could_go(size: int, label_count: int, limit: float) -> bool:
        """Whether the cells would lose less than that if each had the best of the labels around."""
        loss = 0.0
        for index in range(size):
            least = np.inf
            for choice in range(label_count):
                least = min(least, data_cost(face[index], around[choice]))
            loss += max(least - data_cost(face[index], labels[face[index]]), 0.0)
            if loss > limit:
                break
        return loss <= limit

    def faces_joined(size: int) -> int:
        """How many fewer of the faces around there are, if all the cells in `face` have one label."""
        roots = [-1]
        for index in range(size):
            if labels[face[index]] != labels[face[0]]:
                roots.clear()
                break
            for side in range(starts[face[index]], starts[face[index] + 1]):
                if labels[beyond[side]] == labels[face[0]] and find(parents, beyond[side]) not in roots:
                    roots.append(find(parents, beyond[side]))
        others = [root for root in roots if root >= 0 and root != find(parents, face[0])]
        return max(len(others) - 1, 0)

    for cell in range(count):
        labels[cell] = int(costs.priors[cell, 0])
        for i in range(costs.point_starts[cell], costs.point_starts[cell + 1]):
            plane = int(costs.points[i, PLANE])
            if plane >= 0 and data_cost(cell, plane) < data_cost(cell, labels[cell]):
                labels[cell] = plane
        if data_cost(cell, labels[cell]) == FORBIDDEN:
            labels[cell] = len(planes) - 1

    for round_number in range(MAX_ROUNDS):
        for cell in range(count):
            face[cell] = cell
        relax(count)
        if not is_unsettled.any():
            break
        for cell in range(count):
            parents[cell] = cell
            for side in range(starts[cell], starts[cell + 1]):
                if beyond[side] < cell and labels[beyond[side]] == labels[cell]:
                    union(parents, cell, beyond[side])
        for seed in range(count):
            if not is_unsettled[seed] or last_visit[seed] >= round_number * count:
                continue
            size, label_count, border_cost = gather_face(seed, round_number)
            for index in range(size):
                is_unsettled[face[index]] = False
            if not could_go(size, label_count, 2 * face_cost + min(border_cost, MAX_SAVING)):
                continue
            own = labels[seed]
            least = face_cost
            best = np.empty(0, np.int64)
            for choice in range(label_count):
                change = 0.0
                for index in range(size):
                    change += change_by(face[index], around[choice])
                    labels[face[index]] = around[choice]
                change += relax(size) - face_cost * faces_joined(size)
                if change < least:
                    least = change
                    best = np.array([labels[cell] for cell in face[:size]])
                for index in range(size):
                    labels[face[index]] = own
            for index in range(len(best)):
                labels[face[index]] = best[index]
                for side in range(starts[face[index]], starts[face[index] + 1]):
                    is_unsettled[beyond[side]] = True
    return labels
