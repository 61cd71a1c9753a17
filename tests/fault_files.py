"""A generated airborne town, and LAS files of it with the records that other software writes."""

import struct

import laspy
import numpy as np
import pyproj

US_FOOT = 1200 / 3937
GROUND, TREE, ROOF = 2, 5, 6
PLOT_M = 20


def airborne_town(seed=0, size=60, density=3):
    """Points in metres from (0, 0, 0), and their classes. Each plot has a house or a tree."""
    random = np.random.default_rng(seed)
    plan = random.random((int(size**2 * density), 2)) * size
    heights = 0.015 * plan[:, 0] + random.normal(0, 0.03, len(plan))
    codes = np.full(len(plan), GROUND, np.uint8)
    for plot in np.ndindex(size // PLOT_M, size // PLOT_M):
        offsets = plan - (np.array(plot) + 0.5) * PLOT_M
        if sum(plot) % 2:
            inside = (np.hypot(*offsets.T) < random.uniform(4, 6)) & (random.random(len(plan)) < 0.8)
            heights[inside] += random.uniform(3, 11, inside.sum())
            codes[inside] = TREE
        else:
            inside = (np.abs(offsets) < random.uniform(4, 7, 2)).all(axis=1)
            heights[inside] += random.uniform(4, 10)
            codes[inside] = ROOF
    return np.column_stack([plan, heights]).round(3), codes


def key_records(keys):
    """GeoTIFF keys, whose floats go to the record of doubles."""
    doubles = [value for value in keys.values() if isinstance(value, float)]
    rows = [(1, 1, 0, len(keys))]
    for key, value in sorted(keys.items()):
        rows.append((key, 34736, 1, doubles.index(value)) if isinstance(value, float) else (key, 0, 1, value))
    records = [laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())]
    if doubles:
        records.append(laspy.VLR("LASF_Projection", 34736, "", np.array(doubles, "<f8").tobytes()))
    return records


def write_las(path, points, codes=None, crs=None, keys=None, version=None, point_format=None, records=(), **fields):
    """With `keys` it is LAS 1.2, and otherwise 1.4. A `crs` is written as WKT."""
    point_format = point_format or (1 if keys else 6)
    header = laspy.LasHeader(version=version or ("1.2" if keys else "1.4"), point_format=point_format)
    header.scales = np.full(3, 0.001)
    header.offsets = np.floor(np.median(points, axis=0))
    header.vlrs.extend([*(key_records(keys) if keys else ()), *records])
    if crs:
        header.add_crs(pyproj.CRS(crs), keep_compatibility=False)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    las.xyz = points
    if codes is not None:
        las.classification = codes
    for name, values in fields.items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def append_waveforms(path, samples):
    """To a LAS 1.3 or 1.4 file that has no extended records."""
    content = bytearray(path.read_bytes())
    content[6] |= 2
    content[227:235] = struct.pack("<Q", len(content))
    if content[25] == 4:
        content[235:247] = struct.pack("<QI", len(content), 1)
    path.write_bytes(content + struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, len(samples), b"waves") + samples)
    return path
