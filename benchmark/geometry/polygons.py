"""From polygons in space to triangles."""

from collections.abc import Sequence

import numpy as np

from urbanbench.benchmark.geometry.meshes import Mesh


def triangulate_polygons(rings: Sequence[np.ndarray]) -> np.ndarray:
    """(n, 3, 3) triangles of a flat polygon, by ear clipping, given its outline and then its holes.

    They have the winding order of the outline.
    """
    import mapbox_earcut

    outline = rings[0] - rings[0][0]
    normal = np.cross(outline[:-1], outline[1:]).sum(axis=0)  # Newell's method
    corners = np.concatenate(rings)
    dominant_axis = np.abs(normal).argmax()
    projected = np.delete(corners - corners[0], dominant_axis, axis=1)
    ring_ends = np.cumsum([len(ring) for ring in rings], dtype=np.uint32)
    indices = mapbox_earcut.triangulate_float64(np.ascontiguousarray(projected), ring_ends)
    triangles = corners[indices.reshape(-1, 3)]
    is_reversed = area_vectors(triangles) @ normal < 0
    return flip_winding(triangles, is_reversed)


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Each triangle's normal, times twice its area."""
    first_edges = triangles[:, 1] - triangles[:, 0]
    second_edges = triangles[:, 2] - triangles[:, 0]
    return np.cross(first_edges, second_edges)


def flip_winding(triangles: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where[:, None, None], triangles[:, ::-1], triangles)


def triangle_soup(triangles: np.ndarray, labels: np.ndarray | None = None) -> Mesh:
    """A mesh whose faces share no vertices."""
    vertices = triangles.reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    return Mesh(vertices, faces, labels)
