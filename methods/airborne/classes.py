"""The classes that the network tells apart, and the ASPRS classes that it writes."""

import numpy as np

from urbanbench.benchmark.errors import Incompatible
from urbanbench.benchmark.types import Classes

NETWORK_CLASSES = ("other", "ground", "vegetation", "building", "noise", "water", "bridge")
OTHER, GROUND, VEGETATION, BUILDING, NOISE, WATER, BRIDGE = range(len(NETWORK_CLASSES))
EITHER = " or "  # in the name of a training class that leaves a choice open

CLASSES = Classes(
    names=("other", "ground", "low vegetation", "medium vegetation", "high vegetation", "building", "noise"),
    codes=(1, 2, 3, 4, 5, 6, 7),
    colours=(
        (150, 150, 170),
        (190, 160, 110),
        (190, 220, 110),
        (110, 190, 80),
        (30, 120, 50),
        (220, 70, 50),
        (200, 0, 200),
    ),
)
VEGETATION_HEIGHTS_M = (0.5, 1.5)  # where medium and high vegetation begin, as in IGN's LiDAR HD
# The class that each of the network's is written as. Vegetation moves on by its height.
WRITTEN_AS = ("other", "ground", "low vegetation", "building", "noise", "ground", "other")


def allowed_classes(classes: Classes) -> np.ndarray:
    """For each training class, and last for void, a mask of the network's classes that it may stand for."""
    allowed = np.zeros((len(classes) + 1, len(NETWORK_CLASSES)), np.float32)
    for label, name in enumerate(classes.names):
        for choice in name.split(EITHER):
            if choice not in NETWORK_CLASSES:
                raise Incompatible(f"the network has no class '{choice}'; it has {', '.join(NETWORK_CLASSES)}")
            allowed[label, NETWORK_CLASSES.index(choice)] = 1
    return allowed
