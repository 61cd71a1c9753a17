"""A user's city model or labelled mesh, with our classes and a colour for every face."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.polygons import triangle_soup
from urbanbench.benchmark.geometry.transforms import axes_with_up
from urbanbench.benchmark.types import VOID
from urbanbench.datasets.synthetic.city.cityjson import read_cityjson
from urbanbench.datasets.synthetic.city.painting import (
    CITY_CLASSES,
    ProceduralTexture,
    check_class_names,
    paint_mesh,
    random_colours,
)
from urbanbench.formats.cityjson.reader import CITYJSON_SUFFIXES, SEQUENCE_SUFFIXES
from urbanbench.formats.clouds.columns import up_vector
from urbanbench.formats.mesh_parts import MESH_SUFFIXES, MeshPart, read_mesh_parts

Y_UP_SUFFIXES = (".glb", ".gltf")
# In the name of an object or a material. The first class that matches wins.
DEFAULT_KEYWORDS = {
    "roof": ["roof"],
    "road": ["road", "street", "sidewalk", "pavement"],
    "vegetation": ["veg", "tree", "plant"],
    "ground": ["ground", "terrain", "lot", "grass"],
    "building": ["building", "wall", "facade"],
}
DEFAULT_CODES = {name: [code] for name, code in zip(CITY_CLASSES.names, CITY_CLASSES.codes, strict=True)}

ClassKeys = Mapping[str, Sequence[int | str]]  # the codes or the keywords of each class


def read_model(
    path: Path, up: str | list[float] | None, metres_per_unit: float, classes: ClassKeys | None, seed: int
) -> Mesh:
    """In metres with z up."""
    suffix = path.suffix.lower()
    if suffix in CITYJSON_SUFFIXES + SEQUENCE_SUFFIXES:
        mesh, object_of_face = read_cityjson(path)
        mesh = paint_mesh(mesh, object_of_face, seed)
    elif suffix in MESH_SUFFIXES:
        mesh = _read_labelled_mesh(path, classes, seed)
    else:
        raise ValueError(
            "unknown format; the known ones are .json (CityJSON) .jsonl (CityJSONSeq) .ply .obj .glb .gltf"
        )
    if not np.isfinite(mesh.vertices).all():
        raise ValueError("some of its vertices are not finite")

    if not up:
        up = "y" if suffix in Y_UP_SUFFIXES else "z"
    axes = axes_with_up(np.array(up_vector(up)))
    return mesh.with_vertices(mesh.vertices @ axes.T * metres_per_unit)


def _read_labelled_mesh(path: Path, classes: ClassKeys | None, seed: int) -> Mesh:
    """A part keeps its own colours, if it has any."""
    check_class_names(classes or (), "dataset.classes")
    parts = read_mesh_parts(path)
    labels = np.concatenate([_label_part(part, classes) for part in parts])
    sizes = [len(part.triangles) for part in parts]
    part_of_face = np.repeat(np.arange(len(parts)), sizes)
    colours = random_colours(labels, part_of_face, seed)
    start = 0
    for part, size in zip(parts, sizes, strict=True):
        if part.colours is not None:
            colours[start : start + size] = part.colours
        start += size
    triangles = np.concatenate([part.triangles for part in parts])
    mesh = triangle_soup(triangles, labels)
    return replace(mesh, texture=ProceduralTexture(colours))


def _label_part(part: MeshPart, classes: ClassKeys | None) -> np.ndarray:
    """From a PLY's face property, or from the names of the other formats' objects and materials."""
    if part.codes is not None:
        return _labels_from_codes(part.codes, classes or DEFAULT_CODES)
    label = _label_from_name(part.name, classes or DEFAULT_KEYWORDS)
    return np.full(len(part.triangles), label, np.int16)


def _label_from_name(name: str, keywords_by_class: ClassKeys) -> int:
    for class_name, keywords in keywords_by_class.items():
        for keyword in keywords:
            if str(keyword).lower() in name.lower():
                return CITY_CLASSES.names.index(class_name)
    raise ValueError(f"no class for the part '{name}'; say which it is, as in +dataset.classes.roof=[tiles]")


def _labels_from_codes(codes: np.ndarray, codes_by_class: ClassKeys) -> np.ndarray:
    """A code that is listed twice goes to the first of its classes."""
    labels = np.full(len(codes), VOID, np.int16)
    for class_name, class_codes in codes_by_class.items():
        is_in_class = np.isin(codes, np.array(class_codes)) & (labels == VOID)
        labels[is_in_class] = CITY_CLASSES.names.index(class_name)
    unknown = codes[labels == VOID]
    if len(unknown):
        raise ValueError(f"no class has the code {unknown[0]:g}; set dataset.classes, now {codes_by_class}")
    return labels
