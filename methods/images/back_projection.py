"""The steps that turn a cloud's prediction into a dense label image."""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.benchmark.types import VOID
from urbanbench.methods.images.visibility import VisiblePoints

BLUR_OFFSETS = ((0, 0), (-2, 0), (2, 0), (0, -2), (0, 2))  # pixels down and across
# So that neither the cloud nor the photo can rule a class out by itself:
CLOUD_FLOOR = np.float32(0.05)
PHOTO_FLOOR = np.float32(1e-3)


def nearest_point_image(visible: VisiblePoints, labels: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For each pixel, the row of the visible labelled point that lands nearest to it; -1 if the camera sees none.

    `size` is the image's width and height.
    """
    from scipy import ndimage  # slow to load, and every run on points imports this module

    width, height = size
    image = np.full((height, width), -1)
    is_labelled = labels[visible.rows] != VOID
    if not is_labelled.any():
        return image
    pixels = visible.places[is_labelled] * size
    x, y = pixels.astype(int).T
    image[y, x] = visible.rows[is_labelled]
    nearest_y, nearest_x = ndimage.distance_transform_edt(image < 0, return_distances=False, return_indices=True)
    return image[nearest_y, nearest_x]


@kernel
def sharpen_with_photo(of_points: np.ndarray, nearest_rows: np.ndarray, of_photo: np.ndarray) -> np.ndarray:
    """The points' probabilities, blurred over the gaps between them, times the photo's, which follow its edges."""
    height, width, class_count = of_photo.shape
    result = np.full(of_photo.shape, CLOUD_FLOOR)
    for y in range(height):
        for x in range(width):
            for down, across in BLUR_OFFSETS:
                near_y = min(max(y + down, 0), height - 1)
                near_x = min(max(x + across, 0), width - 1)
                row = nearest_rows[near_y, near_x]
                if row < 0:
                    continue
                for label in range(class_count):
                    result[y, x, label] += of_points[row, label]
            for label in range(class_count):
                result[y, x, label] *= of_photo[y, x, label] + PHOTO_FLOOR
    return result
