"""From the parts of objects to one labelled triangle mesh."""

from collections.abc import Sequence

import numpy as np

from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.polygons import triangle_soup

LabelledTriangles = tuple[int, np.ndarray]  # a class, and (n, 3, 3) corners


def mesh_of(objects: Sequence[Sequence[LabelledTriangles]]) -> tuple[Mesh, np.ndarray]:
    """One mesh from the parts of all the objects, and the number of each face's object."""
    numbers = []
    labels = []
    triangles = []
    for number, parts in enumerate(objects):
        for label, part in parts:
            numbers.append(number)
            labels.append(label)
            triangles.append(part)
    sizes = [len(part) for part in triangles]
    face_labels = np.repeat(labels, sizes).astype(np.int16)
    mesh = triangle_soup(np.concatenate(triangles), face_labels)
    return mesh, np.repeat(numbers, sizes)
