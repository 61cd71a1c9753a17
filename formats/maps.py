"""Map tags from OpenStreetMap (OSM) extracts and GIS polygon files, which GDAL reads."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from urbanbench.benchmark.errors import UserError, reading, unknown_name
from urbanbench.benchmark.types import TAG_NAMES, MapTags, Scene
from urbanbench.formats.layers import check_format, read_layer, read_polygon_layer

OSM_SUFFIXES = (".osm", ".pbf")
GRID_SPACING_M = 2.0
ROAD_HALF_WIDTH_M = 3.0
NO_TAG = -1
NOT_CARRIAGEWAYS = ("footway", "path", "steps", "cycleway", "bridleway", "corridor", "proposed", "platform", "elevator")
# Our tag, OSM's key, and its values. Where areas overlap, the later line wins.
OSM_LAND_COVER = (
    ("ground", "landuse", ("grass", "meadow", "farmland", "recreation_ground", "village_green")),
    ("ground", "leisure", ("pitch", "garden", "playground")),
    ("ground", "natural", ("grassland", "sand", "beach", "heath")),
    ("vegetation", "landuse", ("forest", "orchard")),
    ("vegetation", "natural", ("wood", "scrub")),
    ("water", "natural", ("water",)),
)

Sources = Mapping[str, Sequence[Path] | Path]  # files by the tag of their polygons, or by "osm"
TaggedAreas = tuple[str, np.ndarray]  # a tag, and Shapely polygons


def read_tags(sources: Sources, scene: Scene) -> MapTags | None:
    """A tag on each node of a grid that lies in a polygon, near the scene's points."""
    files = _list_files(sources)
    if not files:
        return None
    import shapely

    if scene.up != (0, 0, 1):
        raise UserError("map tags need a cloud with z up")
    nodes = _grid_nodes(scene)
    tree = shapely.STRtree(shapely.points(nodes))
    tags = np.full(len(nodes), NO_TAG)
    for kind, path in files:
        with reading(path):
            covers_a_node = False
            for name, areas in _read_areas(path, kind, scene):
                _, inside = tree.query(areas, "contains")
                tags[inside] = TAG_NAMES.index(name)
                covers_a_node |= len(inside) > 0
            if kind == "osm" and not covers_a_node:
                raise ValueError("nothing on this map lies over the cloud")

    is_tagged = tags != NO_TAG
    if not is_tagged.any():
        _, first_path = files[0]
        raise UserError(f"{first_path}: none of the polygons lies over the cloud; check the CRS of both")
    heights = np.zeros(is_tagged.sum())
    positions = np.column_stack([nodes[is_tagged], heights])
    return MapTags(positions, tags[is_tagged])


def _list_files(sources: Sources) -> list[tuple[str, Path]]:
    """Each file, after its kind."""
    known_kinds = ["osm", *TAG_NAMES]
    files = []
    for kind, paths in sources.items():
        if kind not in known_kinds:
            raise unknown_name("kind of tag", kind, known_kinds)
        if isinstance(paths, str | Path):
            paths = [paths]
        files += [(kind, Path(path).expanduser()) for path in paths]
    return files


def _grid_nodes(scene: Scene) -> np.ndarray:
    """The x and y of each node that is the nearest to some point."""
    spacing = GRID_SPACING_M / scene.metres_per_unit
    is_finite = np.isfinite(scene.points).all(axis=1)
    cells = np.rint(scene.points[is_finite, :2] / spacing)
    distinct = np.unique(cells.view(complex))  # as complex numbers, pairs sort faster than as rows
    return distinct.view(float).reshape(-1, 2) * spacing


def _read_areas(path: Path, kind: str, scene: Scene) -> Iterator[TaggedAreas]:
    if kind == "osm":
        check_format(path, OSM_SUFFIXES)
        yield from _read_osm(path, scene)
    else:
        import shapely

        yield kind, shapely.make_valid(read_polygon_layer(path, scene).shapes)


def _read_osm(path: Path, scene: Scene) -> Iterator[TaggedAreas]:
    """Land cover, then roads, then buildings: where they overlap, the later wins."""
    import shapely

    roads = _read_osm_roads(path, scene)
    drawn, attributes, *_ = read_layer(path, "multipolygons", scene)
    areas = shapely.make_valid(drawn)
    for name, key, values in OSM_LAND_COVER:
        matches = [value in values for value in attributes[key]]
        yield name, areas[matches]
    yield "road", roads
    is_building = [value not in (None, "no") for value in attributes["building"]]
    yield "building", areas[is_building]


def _read_osm_roads(path: Path, scene: Scene) -> np.ndarray:
    """The carriageways that are open to the sky, as strips about their centre lines."""
    import shapely

    lines, attributes, *_ = read_layer(path, "lines", scene)
    is_road = np.zeros(len(lines), bool)
    for row, highway in enumerate(attributes["highway"]):
        other_tags = attributes["other_tags"][row] or ""
        is_covered = '"tunnel"=>"yes"' in other_tags or '"covered"=>"yes"' in other_tags
        is_carriageway = highway is not None and highway not in NOT_CARRIAGEWAYS
        is_road[row] = is_carriageway and not is_covered
    return shapely.buffer(lines[is_road], ROAD_HALF_WIDTH_M / scene.metres_per_unit)
