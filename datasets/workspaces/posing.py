"""Sparse reconstruction with pycolmap: poses from photos alone, or points for poses that are given."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import ExifTags
from pydantic import Field

from urbanbench.benchmark.cameras import Camera
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.images import SHAPE_TOLERANCE
from urbanbench.benchmark.photos import LEAST_PHOTOS, Photo
from urbanbench.benchmark.space.neighbours import nearest
from urbanbench.benchmark.storage.files import atomically, write_text
from urbanbench.benchmark.system.progress import counting, tally
from urbanbench.benchmark.system.threads import thread_count
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.workspaces import colmap
from urbanbench.datasets.workspaces.finding import read_any, workspaces
from urbanbench.datasets.workspaces.model import Reconstruction

LEAST_POINTS, SMALL_PIXELS = 30, 700
ALL_PAIRS_PHOTOS, NEAR_PHOTOS = 50, 12
BATCH = 16


@dataclass
class Posing:
    longest: Annotated[int, Field(ge=128)] = 1600  # pixels that photos are shrunk to
    features: Annotated[int, Field(ge=100)] = 4000  # a photo
    all_pairs: bool | None = None  # by default, for up to 50 photos

    def sparse_model(self, photos: Sequence[Path], poses: Path | None, work: Path) -> tuple[Scene, np.ndarray]:
        """The points with the cameras that were placed, and rows of point and camera that sees it."""
        given = None if poses is None else _given(poses, photos)
        if given and len(given.cloud) and len(given.views):
            model = given
        else:
            if not (work / "model").exists():
                self._reconstruct(photos, given.cameras if given else (), work)
            model = colmap.read_sparse(work / "model/points3D.bin")
        by_name = {camera.name: camera for camera in (given.cameras if given else ())}
        by_name = by_name or {camera.name: camera for camera in model.cameras}
        cameras = [by_name[camera.name] for camera in model.cameras]
        cameras = [replace(camera, photo=Photo(photos[0].parent / camera.name, as_stored=True)) for camera in cameras]
        cameras = [replace(camera, gps=camera.gps or _gps_of(camera.image)) for camera in cameras]
        return replace(model.cloud.scene(), cameras=tuple(cameras)), model.views

    def _reconstruct(self, photos: Sequence[Path], cameras: Sequence[Camera], work: Path) -> None:
        pycolmap, folder, database = colmap.quiet_pycolmap(), photos[0].parent, work / "database.db"
        names = [each.name for each in cameras or photos]
        pycolmap.set_random_seed(0)
        if not database.exists():
            with atomically(database) as partial:
                _register(partial, photos, cameras)
        _rename(database, {f"/{index}": name for index, name in enumerate(names)})  # if matching was interrupted
        # pycolmap skips what its database holds already, so features and matches resume by themselves.
        sift = {
            "max_num_features": self.features,
            "first_octave": 0 if min(Photo(photos[0]).size) > SMALL_PIXELS else -1,
        }
        options = {"max_image_size": self.longest, "num_threads": thread_count(), "sift": sift}
        for start in counting(range(0, len(names), BATCH), "finding features", "batch"):
            pycolmap.extract_features(
                database, folder, names[start : start + BATCH], extraction_options=options, device="cpu"
            )
        self._match(database, names, cameras)
        shutil.rmtree(drafts := work / "drafts", ignore_errors=True)
        drafts.mkdir()
        mapping: dict[str, Any] = {"num_threads": thread_count(), "random_seed": 0, "min_model_size": LEAST_PHOTOS}
        if cameras:
            models = [pycolmap.triangulate_points(colmap.model_of(cameras), database, folder, drafts, options=mapping)]
        else:
            with tally("placing", "photo", len(names)) as placed:
                found = pycolmap.incremental_mapping(database, folder, drafts, mapping, next_image_callback=placed)
            models = list(found.values())
        best = max(models, key=lambda model: model.num_reg_images(), default=None)
        if best is None or best.num_reg_images() < LEAST_PHOTOS or best.num_points3D() < LEAST_POINTS:
            advice = " under the given poses." if cameras else ". Each must overlap the next by two thirds, a step on."
            raise UserError(f"{folder}: the photos do not match{advice}")
        with atomically(work / "model") as partial:
            partial.mkdir()
            best.write_binary(str(partial))

    def _match(self, database: Path, names: Sequence[str], cameras: Sequence[Camera]) -> None:
        """Each photo with those taken near it: by their poses, or else by their order."""
        pycolmap, options = colmap.quiet_pycolmap(), {"num_threads": thread_count()}
        all_pairs = len(names) <= ALL_PAIRS_PHOTOS and not cameras if self.all_pairs is None else self.all_pairs
        places = (
            np.array([camera.centre for camera in cameras]) if cameras else np.outer(range(len(names)), [1.0, 0, 0])
        )
        near = nearest(places, places, len(names) if all_pairs else NEAR_PHOTOS + 1)[1].tolist()
        pairs = sorted({(min(i, j), max(i, j)) for i, row in enumerate(near) for j in row if i != j})
        # A list of pairs cannot hold names with spaces, so it is matched by numbers in their place.
        _rename(database, dict(zip(names, numbers := [f"/{index}" for index in range(len(names))], strict=True)))
        for start in counting(range(0, len(pairs), 8 * BATCH), "matching", "batch"):
            listed = "".join(f"{numbers[i]} {numbers[j]}\n" for i, j in pairs[start : start + 8 * BATCH])
            pycolmap.match_image_pairs(
                database,
                options,
                {"match_list_path": write_text(database.with_name("pairs.txt"), listed)},
                device="cpu",
            )
        _rename(database, dict(zip(numbers, names, strict=True)))


def _rename(database: Path, names: dict[str, str]) -> None:
    with colmap.quiet_pycolmap().Database.open(database) as opened:
        for image in opened.read_all_images():
            image.name = names.get(image.name, image.name)
            opened.update_image(image)


def _register(database: Path, photos: Sequence[Path], cameras: Sequence[Camera]) -> None:
    pycolmap = colmap.quiet_pycolmap()
    with pycolmap.Database.open(database) as opened:
        known = colmap.model_of(cameras)
        for key in sorted(known.images):
            opened.write_camera(known.cameras[key], True)
            opened.write_rig(known.rigs[key], True)
            opened.write_frame(known.frames[key], True)
            opened.write_image(known.images[key], True)
    if not cameras:
        # Photos of one size and one stated focal length share a lens, which is far better determined.
        lenses: dict[Any, list[str]] = {}
        for path in photos:
            with Photo(path).opened() as image:
                tags = image.getexif()
                lens = (
                    image.size,
                    tags.get(ExifTags.Base.Model),
                    tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLength),
                )
                lenses.setdefault(repr(lens), []).append(path.name)
        for names in lenses.values():
            pycolmap.import_images(database, photos[0].parent, pycolmap.CameraMode.SINGLE, names)


def _given(poses: Path, photos: Sequence[Path]) -> Reconstruction:
    """The model's cameras that have one of these photos, named after its file; and the points that they see."""
    model, by_stem = (
        read_any(poses, "sfm" if poses.is_dir() and workspaces(poses, "sfm") else None),
        {path.stem.lower(): path for path in photos},
    )
    stems = [camera.stem for camera in model.cameras]
    kept = sorted({stem: index for index, stem in enumerate(stems) if stem in by_stem}.values(), key=stems.__getitem__)
    if len(kept) < LEAST_PHOTOS:
        raise UserError(
            f"{poses}: it has cameras for {len(kept)} of the photos, by name; at least {LEAST_PHOTOS} are needed"
        )
    cameras = _turned_as_photos([model.cameras[index] for index in kept], [by_stem[stems[index]] for index in kept])
    place = np.full(len(stems), -1)
    place[kept] = np.arange(len(kept))
    views = np.column_stack([model.views[:, 0], place[model.views[:, 1]]])
    return Reconstruction(model.kind, model.cloud, cameras, views[views[:, 1] >= 0])


def _turned_as_photos(cameras: Sequence[Camera], paths: Sequence[Path]) -> list[Camera]:
    """A photo may have been resized since its camera took it, or turned clockwise, as RueMonge's were."""
    result = []
    for camera, path in zip(cameras, paths, strict=True):
        width, height = (photo := Photo(path, as_stored=True)).size
        if camera.size is None:
            camera = replace(camera, size=(width, height), principal=(width / 2, height / 2))
        assert camera.size
        across, down = camera.size
        if abs(width * down / (height * across) - 1) > SHAPE_TOLERANCE:
            if abs(width * across / (height * down) - 1) > SHAPE_TOLERANCE:
                raise UserError(f"{path}: {width} x {height} pixels do not fit its camera's {across} x {down}")
            camera = camera.turned_clockwise()
        result.append(replace(camera.resized(width, height), name=path.name, photo=photo))
    return result


def _gps_of(photo: Photo) -> tuple[float, float, float] | None:
    with photo.opened() as image:
        tags, keys = image.getexif().get_ifd(ExifTags.IFD.GPSInfo), ExifTags.GPS
    try:
        latitude, longitude = (
            float(np.array(tags[value], float) @ [1, 1 / 60, 1 / 3600]) * (-1 if tags.get(side) in ("S", "W") else 1)
            for value, side in ((keys.GPSLatitude, keys.GPSLatitudeRef), (keys.GPSLongitude, keys.GPSLongitudeRef))
        )
        altitude = float(tags.get(keys.GPSAltitude, 0))
    except (KeyError, TypeError, ValueError):
        return None
    return (latitude, longitude, altitude) if 0 < abs(latitude) <= 90 and abs(longitude) <= 180 else None
