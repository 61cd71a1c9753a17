"""VisualSfM's NVM models and its camera list, cameras_v2.txt."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from urbanbench.benchmark.errors import reading
from urbanbench.benchmark.geometry.cameras import Camera
from urbanbench.benchmark.system.file_names import distinct_names
from urbanbench.formats.clouds.columns import PointFile
from urbanbench.formats.workspaces.lines import LineCursor, NumberedLine, content_lines, parse_tracks, parse_triples
from urbanbench.formats.workspaces.model import Reconstruction, no_points
from urbanbench.formats.workspaces.photos import with_photos

NVM_CAMERA_VALUES = 10  # the focal length, a quaternion, the centre, a radial term and a zero
NVM_POINT_VALUES = 6  # its position and its colour
LINES_PER_LISTED_CAMERA = 13
CORNER_ORIGIN_PIXELS = 30  # measurements that are off by this much, right and down, count from the image's corner


def read_nvm(path: Path) -> Reconstruction:
    """The first model, which is the largest; the others are in frames of their own."""
    lines = content_lines(path)
    if not lines or lines[0].text.split()[0].upper() != "NVM_V3":
        raise ValueError("not an NVM_V3 file")
    cursor = LineCursor(lines)
    header = cursor.take_line("header")
    camera_count = cursor.take_line("model").single_float()
    camera_lines = cursor.take_records(camera_count, "cameras")
    if not camera_lines:
        raise ValueError("the model has no cameras")
    point_count = cursor.take_line("point list").single_float()
    tracks = parse_tracks(cursor.take_records(point_count, "points"), NVM_POINT_VALUES)

    points = tracks.point_values[:, :3]
    colours = tracks.point_values[:, 3:].astype(np.uint8)
    cameras = [_nvm_camera(line) for line in camera_lines]
    model = Reconstruction(
        kind="VisualSfM NVM",
        cloud=PointFile.of(points, colours),
        cameras=with_photos(cameras, path.parent, path.parent / "images"),
        views=tracks.views,
        pixels=tracks.pixels,
    )
    return _with_principal_points(model, header)


def _with_principal_points(model: Reconstruction, header: NumberedLine) -> Reconstruction:
    """NVM stores none. VisualSfM measures pixels from the principal point, but COLMAP's export from the corner."""
    if len(model.views):
        residuals = np.nan_to_num(model.pixels - model.reproject())
        median_residual = np.median(residuals, axis=0)
        if median_residual.min() > CORNER_ORIGIN_PIXELS:
            return _principal_points_from_residuals(model, residuals, median_residual)

    words = header.text.split()
    if words[1:2] == ["FixedK"]:  # followed by fx, cx, fy and cy
        calibration = NumberedLine(header.number, " ".join(words[2:6]))
        _, cx, _, cy = calibration.floats(4)
        offsets = np.tile([cx, cy], (len(model.cameras), 1))
        return model.shift_cameras(offsets, model.photo_sizes()).shift_measurements(offsets)
    return model.with_origin_at_corner()


def _principal_points_from_residuals(
    model: Reconstruction, residuals: np.ndarray, median_residual: np.ndarray
) -> Reconstruction:
    """Where pixels are measured from the corner, a camera's median residual is its principal point."""
    principal_points = []
    sizes = []
    for rows, size in zip(model.rows_by_camera(), model.photo_sizes(), strict=True):
        estimate = np.median(residuals[rows], axis=0) if len(rows) else median_residual
        if size is None:
            width, height = np.rint(2 * estimate).astype(int).tolist()
            size = (width, height)
        # An estimate within a pixel of the image's centre is taken to be that centre.
        centre = np.array(size) / 2
        principal_points.append(np.where(np.abs(centre - estimate) < 1, centre, estimate))
        sizes.append(size)
    return model.shift_cameras(np.array(principal_points), sizes)


def _nvm_camera(line: NumberedLine) -> Camera:
    from scipy.spatial.transform import Rotation  # slow to load, and every `predict` imports this module

    name, *words = line.text.rsplit(None, NVM_CAMERA_VALUES)  # from the right, since names may hold spaces
    values = NumberedLine(line.number, " ".join(words)).floats(NVM_CAMERA_VALUES)
    focal, w, x, y, z, *centre, radial, _ = values
    is_quoted = name.startswith('"') and name.endswith('"')
    # On Linux, VisualSfM writes a quote for each space.
    name = name[1:-1] if is_quoted else name.replace('"', " ")
    return Camera(
        name=name,
        rotation=Rotation.from_quat([x, y, z, w]).as_matrix(),
        centre=np.array(centre),
        focal=(focal, focal),
        principal=(0.0, 0.0),
        measured_radial=radial,
    )


def read_camera_list(path: Path) -> Reconstruction:
    cameras = with_photos(read_cameras_v2(path), path.parent, path.parent / "images")
    return Reconstruction("VisualSfM cameras", no_points(), cameras)


def read_cameras_v2(path: Path) -> list[Camera]:
    """Each camera is named after its original photo, to which the radial term applies."""
    with reading(path):
        lines = content_lines(path)
        if not lines:
            raise ValueError("the file is empty")
        cursor = LineCursor(lines)
        count = cursor.take_line("count").single_float()
        camera_lines = cursor.take_records(count, "cameras", LINES_PER_LISTED_CAMERA)
        cameras = []
        for start in range(0, len(camera_lines), LINES_PER_LISTED_CAMERA):
            cameras.append(_listed_camera(camera_lines[start : start + LINES_PER_LISTED_CAMERA]))
    names = distinct_names(camera.name for camera in cameras)
    return [replace(camera, name=name) for camera, name in zip(cameras, names, strict=True)]


def _listed_camera(lines: Sequence[NumberedLine]) -> Camera:
    """The lines that are not read hold the undistorted photo's name, and other forms of the same pose."""
    name = lines[1].text
    focal = lines[2].single_float()
    cx, cy = lines[3].floats(2)
    centre = lines[5].floats(3)
    rotation = parse_triples(lines[8:11])
    radial = lines[11].single_float()
    latitude, longitude, altitude = lines[12].floats(3)
    return Camera(
        name=name,
        rotation=rotation,
        centre=np.array(centre),
        focal=(focal, focal),
        principal=(cx, cy),
        size=(round(2 * cx), round(2 * cy)),
        measured_radial=radial,
        gps=(latitude, longitude, altitude) if latitude or longitude else None,
    )
