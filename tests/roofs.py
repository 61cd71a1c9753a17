"""Houses whose roofs are known, as LiDAR sees them."""

import numpy as np
import shapely

CORNER = np.array([155_000.0, 463_000.0, 0])
LOT = shapely.box(-8, -5, 8, 5)
ROOFS = {
    "flat": lambda x, y: np.full_like(x, 6),
    "gable": lambda x, y: 9 - 0.75 * abs(y),
    "hip": lambda x, y: np.minimum(9 - 0.75 * abs(y), 11.25 - 0.75 * abs(x)),
    "step": lambda x, y: np.where(x < 2, 9.0, 4.0),
    "dormer": lambda x, y: np.where((abs(x) < 2) & (y > 1) & (y < 4), 8.25, 9 - 0.75 * abs(y)),
    "chessboard": lambda x, y: np.where(x * y > 0, 9.0, 4.0),
    "crossing sheds": lambda x, y: 7 + np.sign(y) * 0.3 * x,
}


def scan(roof, lot=LOT, turn=0.0, seed=0, density=12, at=(0, 0), margin=4):
    """The points and their classes, on ground at 0; and the footprint."""
    random = np.random.default_rng(seed)
    low, high = np.reshape(lot.buffer(margin).bounds, (2, 2))
    spacing = density**-0.5
    xy = np.mgrid[low[0] : high[0] : spacing, low[1] : high[1] : spacing].reshape(2, -1).T
    xy = xy + random.uniform(-0.4, 0.4, xy.shape) * spacing
    is_roof = shapely.contains_xy(lot, *xy.T)
    z = np.where(is_roof, roof(*xy.T), 0) + random.normal(0, 0.02, len(xy))

    def placed(positions):
        return positions @ [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]] + CORNER[:2] + at

    return np.column_stack([placed(xy), z]), np.where(is_roof, 6, 2).astype(np.uint8), shapely.transform(lot, placed)
