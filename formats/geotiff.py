"""Writes heights as a cloud-optimised GeoTIFF, through rasterio."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from urbanbench.benchmark.errors import UserError

RasterKind = Literal["dtm", "dsm", "ndsm"]

GEOTIFF_SUFFIXES = (".tif", ".tiff")
NO_DATA = -9999.0
# The last keeps a vertical CRS in the copy.
GDAL_OPTIONS = {"GDAL_CACHEMAX": 200 << 20, "GDAL_PAM_ENABLED": False, "GTIFF_REPORT_COMPD_CS": True}


class RasterGrid(NamedTuple):
    """Cell (0, 0) begins at the origin of the coordinates, and the indices grow with x and y."""

    cell: float
    first: np.ndarray
    last: np.ndarray
    crs: str | None


def write_geotiff(
    path: Path, grid: RasterGrid, blocks: Iterable[tuple[np.ndarray, np.ndarray]], about: str, scratch: Path
) -> int:
    """Each block is its first cell and its heights, indexed by x and y. Returns the number of cells with a height."""
    import rasterio
    import rasterio.shutil
    from rasterio.windows import Window

    width, height = (grid.last - grid.first + 1).tolist()
    west = grid.first[0] * grid.cell
    north = (grid.last[1] + 1) * grid.cell
    profile = {
        "driver": "GTiff",
        "width": width,
        "height": height,
        "count": 1,
        "dtype": "float32",
        "nodata": NO_DATA,
        "crs": grid.crs,
        "transform": rasterio.Affine(grid.cell, 0, west, 0, -grid.cell, north),
    }
    filled = 0
    plain = scratch.absolute() / "plain.tif"  # the format's layout can only be made as a copy
    try:
        with rasterio.Env(**GDAL_OPTIONS):
            with rasterio.open(plain, "w", tiled=True, sparse_ok=True, bigtiff="if_safer", **profile) as raster:
                raster.set_band_description(1, about)
                for corner, heights in blocks:
                    low = np.maximum(grid.first, corner)
                    high = np.minimum(grid.last + 1, corner + heights.shape)
                    inside = heights[*map(slice, low - corner, high - corner, strict=True)]
                    filled += int(np.count_nonzero(~np.isnan(inside)))
                    window = Window(low[0] - grid.first[0], grid.last[1] + 1 - high[1], *inside.shape)
                    raster.write(np.nan_to_num(inside.T[::-1], nan=NO_DATA).astype(np.float32), 1, window=window)
            options = {"compress": "deflate", "level": 1, "predictor": "yes", "resampling": "average"}
            rasterio.shutil.copy(plain, path.absolute(), "COG", bigtiff="if_safer", num_threads="all_cpus", **options)
    except rasterio.errors.RasterioError as error:
        raise UserError(f"{path}: it could not be written; the disk may be full ({error})") from error
    return filled
