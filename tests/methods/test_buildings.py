"""Building reconstruction, against roofs that are known, Shapely and trimesh."""

import numpy as np
import pytest
import shapely
import trimesh

from roofs import CORNER, LOT, ROOFS, scan
from urbanbench.benchmark import api
from urbanbench.benchmark.geometry.building_model import Footprints
from urbanbench.benchmark.geometry.plan_index import PlanIndex
from urbanbench.benchmark.geometry.solids import Solid
from urbanbench.benchmark.types import Scene
from urbanbench.methods.buildings.extrusion import extrude
from urbanbench.methods.buildings.faces import OUTSIDE, faces_of
from urbanbench.methods.buildings.partition import partition_by, shared_sides

ZIGZAG = [*((x, -5 + 0.02 * (index % 2)) for index, x in enumerate(np.linspace(-8, 8, 20_000))), (8, 5), (-8, 5)]


@pytest.fixture(scope="module")
def lod2():
    return api.make_method("lod2")


def build(method, points, codes, *shapes):
    footprints = Footprints(np.arange(len(shapes)).astype(str), np.array(shapes, object)) if shapes else None
    return method.predict(Scene(points, fields={"classification": codes}, footprints=footprints)).buildings


def as_trimesh(solid):
    corners = np.concatenate(solid.triangles(np.ones(len(solid.areas), bool))).reshape(-1, 3)
    return trimesh.Trimesh(corners - solid.vertices[0], np.arange(len(corners)).reshape(-1, 3))


def true_volume(roof):
    return roof(*np.mgrid[-7.995:8:0.01, -4.995:5:0.01]).mean() * LOT.area


@pytest.mark.parametrize("turn", [0.0, 0.5])
@pytest.mark.parametrize(
    ("kind", "roof_faces", "walls"),
    [
        ("flat", 1, 4),
        ("gable", 2, 4),
        ("hip", 4, 4),
        ("step", 2, 5),
        ("dormer", 3, None),
        ("chessboard", None, None),
        ("crossing sheds", 2, 6),
    ],
)
def test_known_roofs_get_their_faces_and_ridges_meet(lod2, kind, roof_faces, walls, turn):
    (building,) = build(lod2, *scan(ROOFS[kind], turn=turn))
    (solid,) = building.solids
    assert solid.is_valid() and building.lod == "2.2" and building.rmse < 0.04
    assert solid.volume == pytest.approx(true_volume(ROOFS[kind]), rel=0.015)
    assert solid.volume == pytest.approx(as_trimesh(solid).volume, rel=1e-3)
    assert roof_faces in (None, solid.is_roof.sum()) and walls in (None, (~solid.is_roof).sum() - 1)


def test_planes_share_the_walls_directions_and_each_others_slope(lod2):
    def spreads(method):
        (building,) = build(method, *scan(ROOFS["hip"], turn=0.5, density=2))
        east, north, up = building.solids[0].normals[building.solids[0].is_roof].T
        return np.ptp(np.degrees(np.arccos(up))), np.abs(
            np.degrees(np.sin(4 * (np.arctan2(north, east) - 0.5))) / 4
        ).max()

    free = spreads(api.make_method("lod2", roofs={"regularity": 0}))
    assert max(spreads(lod2)) < 0.03 < min(free)


@pytest.mark.parametrize("turn", [0.0, 0.3, 1.1])
def test_traced_outlines_are_regular_and_keep_a_courtyard_but_not_a_glass_roof(lod2, turn):
    lot = shapely.box(-15, -12, 15, 12) - shapely.box(-10, -4, -2, 4) - shapely.box(5, 2, 15, 12)
    points, codes, footprint = scan(ROOFS["flat"], lot, turn)
    is_glass = shapely.contains_xy(scan(ROOFS["flat"], shapely.box(4, -8, 9, -3), turn)[2], *points[:, :2].T)
    (building,) = build(lod2, points[~is_glass], codes[~is_glass])
    (outline,) = building.outline().geoms
    assert [len(ring.coords) - 1 for ring in shapely.get_rings(outline)] == [6, 4]
    assert outline.hausdorff_distance(footprint) < 0.35 and outline.area == pytest.approx(footprint.area, rel=0.02)


def test_lod1_is_flat_and_a_roof_with_no_plane_becomes_so(lod2):
    points, codes, footprint = scan(ROOFS["gable"])
    (flat,) = build(api.make_method("lod1"), points, codes, footprint)
    assert flat.lod == "1.2" and len(flat.solids[0].areas) == 6
    assert flat.solids[0].vertices[:, 2].max() == pytest.approx(9 - 0.75 * 0.3 * 5, abs=0.1)
    few = np.flatnonzero(codes == 6)[::400]
    (sparse,) = build(lod2, points[few], codes[few], footprint)
    assert sparse.lod == "1.2" and sparse.solids[0].is_valid() and "no roof plane" in str(sparse.notes)


def test_the_part_of_a_footprint_that_shows_the_ground_gets_no_roof(lod2):
    points, codes, footprint = scan(ROOFS["flat"], margin=8)
    (building,) = build(lod2, points, codes, shapely.box(*np.add(footprint.bounds, [0, 0, 6, 0])))
    assert building.outline().area == pytest.approx(LOT.area, rel=0.03) and "shows the ground" in building.notes[0]


@pytest.mark.parametrize(
    ("shape", "solids", "said"),
    [
        (shapely.Polygon([(-8, -5), (8, 5), (8, -5), (-8, 5)]), 2, "repaired"),
        (shapely.MultiPolygon([shapely.box(-8, -5, -1, 5), shapely.box(1, -5, 8, 5)]), 2, ""),
        (shapely.Polygon(LOT.exterior, [[(0, 5), (-2, 2), (2, 2)]]), 1, ""),
        (shapely.Point(0, 0).buffer(4.9, quad_segs=200), 1, ""),
        (shapely.Polygon(ZIGZAG), 1, "simplified"),
        (shapely.GeometryCollection([LOT, shapely.Point(0, 0)]), 1, ""),
        (shapely.box(9, -5, 11, 5), 0, "0 building points"),
        (shapely.box(0, 0, 0.1, 0.1), 0, "no polygon"),
        (shapely.LineString([(0, 0), (1, 1)]), 0, "no polygon"),
        (shapely.Polygon(), 0, "no position"),
        (None, 0, "no position"),
    ],
)
def test_an_odd_footprint_gives_valid_solids_or_a_note(lod2, shape, solids, said):
    points, codes, _ = scan(ROOFS["gable"])
    (building,) = build(lod2, points, codes, shapely.transform(shape, lambda xy: xy + CORNER[:2]))
    assert len(building.solids) == solids and said in "; ".join(building.notes)
    assert building.lod == "2.2" and all(solid.is_valid() for solid in building.solids)


def test_a_dome_with_no_ground_and_a_hall_of_300_m(lod2):
    points, codes, footprint = scan(lambda x, y: 5 + np.sqrt(np.abs(145 - x**2 - y**2)), shapely.Point(0, 0).buffer(12))
    (dome,) = build(lod2, points[codes == 6], codes[codes == 6], footprint)
    assert dome.lod == "2.2" and dome.solids[0].is_valid() and dome.rmse < 0.2 and "no ground" in dome.notes[0]
    points, codes, _ = scan(lambda x, y: 10 + 0.2 * abs(x % 30 - 15), shapely.box(0, 0, 300, 100), 0.4, density=3)
    (hall,) = build(lod2, points, codes)
    assert hall.solids[0].is_valid() and hall.rmse < 0.05 and hall.solids[0].is_roof.sum() == 20


@pytest.mark.parametrize("seed", range(30))
def test_any_labelling_of_any_partition_closes(seed):
    """Every other one has its corners on a lattice, so that lines coincide and four faces meet."""
    random = np.random.default_rng(seed)
    segments = random.uniform(0, 10, (12, 2, 2))
    if seed % 2:
        segments = (segments / 2).round() * 2
    ring = np.array([[0.0, 0], [10, 0], [10, 10], [0, 10], [0, 0]])
    walls = np.stack([ring[:-1], ring[1:]], axis=1)
    segments = np.concatenate([walls, segments[np.ptp(segments, axis=1).any(axis=1)]])
    partition = partition_by(segments, np.full(2, -1.0), np.full(2, 11.0))
    cells = np.array([shapely.Polygon(corners) for corners in np.split(partition.corners, partition.starts[1:-1])])
    np.testing.assert_allclose(partition.areas, shapely.area(cells), atol=1e-9)
    probes = random.uniform(0, 10, (200, 2))
    assert shapely.intersects_xy(cells[partition.cells_at(probes)], *probes.T).all()

    planes = np.column_stack([random.uniform(-0.4, 0.4, (4, 2)), random.uniform(9, 12, 4)])
    is_inside = (np.abs(partition.centres - 5) < 5).all(axis=1)
    labels = np.where(is_inside, random.integers(4, size=len(cells)), OUTSIDE)
    faces, face_labels = faces_of(partition, shared_sides(partition), labels, 0.0)
    solid = extrude(shapely.Polygon(ring * 1000), faces, planes[face_labels], 0.0)
    centroids = np.column_stack([shapely.get_coordinates(shapely.centroid(cells)), np.ones(len(cells))])
    volume = ((centroids * planes[labels]).sum(axis=1) * partition.areas)[is_inside].sum()
    assert solid.is_valid() and solid.volume == pytest.approx(volume, rel=1e-3)


def test_distances_are_those_to_the_nearest_triangle(lod2):
    (solid,) = build(lod2, *scan(ROOFS["dormer"], turn=0.5))[0].solids
    points = np.random.default_rng(0).uniform([-14, -12, -4], [14, 12, 13], (150, 3)) + CORNER
    _, expected, _ = trimesh.proximity.closest_point_naive(as_trimesh(solid), points - solid.vertices[0])
    np.testing.assert_allclose(solid.distances(points, 3.0), np.minimum(expected, 3), atol=0.003)


def test_a_solid_that_is_open_inverted_warped_or_crossed_is_not_valid():
    def prism(ring, tops):
        low = [(x, y, 0) for x, y in ring]
        high = [(x, y, z) for (x, y), z in zip(ring, tops, strict=True)]
        return [[low[::-1]], [high], *([[low[i - 1], low[i], high[i], high[i - 1]]] for i in range(4))]

    square = [(0, 0), (4, 0), (4, 4), (0, 4)]
    box = prism(square, [3, 3, 3, 3])
    assert Solid.of(box).is_valid() and Solid.of(box).volume == 48
    inverted = [[ring[::-1]] for (ring,) in box]
    crossed = prism([(0, 0), (6, 0), (2, 4), (4, 4)], [3, 3, 3, 3])
    for faces in (box[1:], inverted, prism(square, [3, 3, 3, 3.1]), crossed):
        assert not Solid.of(faces).is_valid()


def test_the_index_finds_the_points_that_shapely_does():
    points = np.random.default_rng(0).uniform(-40, 40, (5000, 3))
    polygon = shapely.Point(3, -7).buffer(25) - shapely.box(0, 0, 5, 5) - shapely.box(-50, -9, -3, -8)
    assert np.array_equal(
        PlanIndex(points).rows_in(polygon), np.flatnonzero(shapely.contains_xy(polygon, *points[:, :2].T))
    )
    assert not len(PlanIndex(points[:0]).rows_in(polygon))


def test_a_low_platform_is_a_building_only_if_it_has_a_footprint(lod2):
    points, codes, footprint = scan(lambda x, y: np.full_like(x, 1.2))
    (traced,) = build(lod2, points, codes)
    assert not traced.solids and "under 2 m" in traced.notes[0] and build(lod2, points, codes, footprint)[0].solids
