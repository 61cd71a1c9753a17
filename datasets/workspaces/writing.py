"""Writes a reconstruction as a COLMAP dense workspace, and runs COLMAP's own stereo where there is CUDA."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from urbanbench.benchmark.storage.files import atomically, write_text
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.formats.clouds import read_cloud
from urbanbench.datasets.formats.columns import PointFile
from urbanbench.datasets.formats.ply import write_ply
from urbanbench.datasets.workspaces import colmap
from urbanbench.datasets.workspaces.model import REPORT, report_of


@dataclass
class Workspace:
    def write(self, folder: Path, sparse: Scene, views: np.ndarray, dense: Scene, report: dict[str, Any]) -> None:
        """The report comes first, to mark the folder as ours; the cloud last, to mark it as whole."""
        (folder / "fused.ply").unlink(missing_ok=True)
        write_text(folder / REPORT, json.dumps(report, indent=1) + "\n")
        for part in ("images", "sparse"):
            shutil.rmtree(folder / part, ignore_errors=True)
            (folder / part).mkdir(parents=True)
        for camera in sparse.cameras:
            shutil.copyfile(camera.image.path, folder / "images" / camera.name)
        colmap.model_of(sparse.cameras, sparse, views).write_binary(str(folder / "sparse"))
        columns = PointFile.of(dense.points, dense.colours, dense.normals).columns
        with atomically(folder / "fused.ply") as partial, partial.open("wb") as file:
            write_ply(file, columns, comments=(f"metres with z up; scale: {report['scale']}",))

    def is_at(self, folder: Path) -> bool:
        return (folder / REPORT).is_file() and bool(report_of(folder))

    def has_cuda(self) -> bool:
        pycolmap = colmap.quiet_pycolmap()
        return bool(pycolmap.has_cuda and pycolmap.get_num_cuda_devices())

    def densify_on_gpu(self, sparse: Scene, views: np.ndarray, longest: int, work: Path) -> Scene:
        pycolmap = colmap.quiet_pycolmap()
        if not (cloud := work / "fused.ply").exists():
            (work / "given").mkdir(parents=True, exist_ok=True)
            colmap.model_of(sparse.cameras, sparse, views).write_binary(str(work / "given"))
            photos = sparse.cameras[0].image.path.parent
            pycolmap.undistort_images(work, work / "given", photos, undistort_options={"max_image_size": longest})
            pycolmap.patch_match_stereo(work)
            pycolmap.stereo_fusion(work / "partial.ply", work, output_type="ply")
            (work / "partial.ply").replace(cloud)
        found = read_cloud(cloud).scene()
        return Scene(found.points, found.colours, found.normals, cameras=sparse.cameras)
