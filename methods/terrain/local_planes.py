"""The plane of the ground about a cell, which at a step is that of the cell's own side."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.geometry.shape import COUNT, MOMENTS, XZ, YZ, ZZ, Z, add_point
from urbanbench.methods.terrain.cells import Cells
from urbanbench.methods.terrain.settings import Settings, Tolerance
from urbanbench.methods.terrain.surface import HEIGHT, SLOPE_X, SLOPE_Y, slopes_of, solve_plane

REACH = 2  # cells


class LocalPlanes(NamedTuple):
    planes: np.ndarray  # (n, 3), as in `surface`
    roughness: np.ndarray  # the root mean square distance of the ground about it
    excess: np.ndarray  # of the cell's lowest point over it; 0 if there is no ground about it

    def allowance(self, tolerance: Tolerance, side: float) -> np.ndarray:
        return tolerance.above(side, self.roughness, slopes_of(self.planes, side))


def local_planes(
    cells: Cells, ground: np.ndarray, trend: np.ndarray, wanted: np.ndarray, settings: Settings, own_share: float = 0.0
) -> LocalPlanes:
    """For each flat index in `wanted`. The cell's own point weighs `own_share` of its neighbours together."""
    found = LocalPlanes(np.empty((len(wanted), 3), np.float32), *np.empty((2, len(wanted)), np.float32))
    in_blocks(_fit, len(wanted), cells, ground, trend, wanted, own_share, settings, found, block=4096)
    return found


@kernel
def _fit(
    start: int,
    stop: int,
    cells: Cells,
    ground: np.ndarray,
    trend: np.ndarray,
    wanted: np.ndarray,
    own_share: float,
    settings: Settings,
    found: LocalPlanes,
) -> None:
    rows, columns = ground.shape
    moments = np.empty(MOMENTS)
    likeness = settings.likeness_m + settings.likeness_per_cell * cells.side
    for at in range(start, stop):
        row, column = divmod(wanted[at], columns)
        own_x, own_y, own_z = cells.x[row, column], cells.y[row, column], cells.z[row, column]
        slope_x, slope_y = trend[row, column, SLOPE_X], trend[row, column, SLOPE_Y]
        moments[:] = 0
        for i in range(max(row - REACH, 0), min(row + REACH + 1, rows)):
            for j in range(max(column - REACH, 0), min(column + REACH + 1, columns)):
                if ground[i, j] and (i != row or j != column):
                    x = i - row + cells.x[i, j] - own_x
                    y = j - column + cells.y[i, j] - own_y
                    rise = cells.z[i, j] - own_z
                    z = rise - slope_x * x - slope_y * y
                    # On a terrace, the trend is steeper than the tread.
                    unlike = min(abs(rise), abs(z)) / likeness
                    weight = 1 / ((1 + x * x + y * y) * (1 + unlike * unlike)) ** 2
                    add_point(moments, weight, x, y, z)
        height = roughness = 0.0
        if moments[COUNT] > 0:
            stiffness = settings.stiffness * moments[COUNT]
            moments[COUNT] *= 1 + own_share
            height, more_x, more_y = solve_plane(moments, 0.0, stiffness)
            squares = moments[ZZ] - height * moments[Z] - more_x * moments[XZ] - more_y * moments[YZ]
            squares -= stiffness * (more_x**2 + more_y**2)
            roughness = np.sqrt(max(squares, 0) / moments[COUNT])
            slope_x += more_x
            slope_y += more_y
        found.planes[at, HEIGHT] = own_z + height - slope_x * own_x - slope_y * own_y
        found.planes[at, SLOPE_X] = slope_x
        found.planes[at, SLOPE_Y] = slope_y
        found.roughness[at] = roughness
        found.excess[at] = -height
