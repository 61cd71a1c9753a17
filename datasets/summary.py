"""What `info` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from urbanbench.benchmark.method import finite_rows
from urbanbench.datasets.classes import LABEL_FIELDS
from urbanbench.datasets.workspaces.model import Reconstruction, report_of

MOST_LABELS_SHOWN = 60


def summary(path: Path, pieces: Iterable[Reconstruction]) -> str:
    count, placed, ends, codes = 0, 0, [], defaultdict[str, Counter[Any]](Counter)
    for model in pieces:
        cloud, cameras = model.cloud, model.cameras
        points = cloud.points()
        finite = points if (rows := finite_rows(points)) is None else points[rows]
        count, placed = count + len(points), placed + len(finite)
        ends += [[axis.min() for axis in finite.T], [axis.max() for axis in finite.T]] if len(finite) else []
        for name in (name for name in cloud.named if name in LABEL_FIELDS):
            values, sizes = np.unique(np.asarray(cloud.named[name]), return_counts=True)
            codes[name].update(dict(zip(values.tolist(), sizes.tolist(), strict=True)))
    lines = {"path": str(path), "format": model.kind, "points": f"{count:,}"}
    if placed < count:
        lines["points"] += f" ({count - placed:,} without finite coordinates)"
    if cloud.faces is not None:
        lines["triangles"] = f"{len(cloud.faces):,}"
    lines["cameras"] = str(len(cameras))
    if cameras:
        lines["cameras"] += (
            f" ({sum(bool(c.photo) for c in cameras)} with photos, {sum(bool(c.gps) for c in cameras)} with GPS)"
        )
    if len(model.views):
        lines["observations"] = f"{len(model.views):,}"
    if len(errors := model.reprojection_errors()):
        lines["reprojection"] = f"median {np.nanmedian(errors):.3f} px, mean {np.nanmean(errors):.3f} px"
    if count:
        lines["fields"] = ", ".join(cloud.named)
    if placed:
        lines["extent"] = ", ".join(
            f"{axis} {values.min():.3f} to {values.max():.3f}"
            for axis, values in zip("xyz", np.transpose(ends), strict=True)
        )
    if report := report_of(path):
        lines["scale"] = f"metres: {report['scale']}"
    lines["CRS"] = "none stated"
    if cloud.crs:
        authority = cloud.crs.to_authority()
        lines["CRS"] = (
            f"{cloud.crs.name} ({':'.join(authority) + ', ' if authority else ''}{cloud.crs.axis_info[0].unit_name})"
        )
    for name, counts in codes.items():
        if any(counts):
            shown = [
                f"{code:g}: {size:,}" if isinstance(code, float) else f"{code}: {size:,}"
                for code, size in sorted(counts.items())[:MOST_LABELS_SHOWN]
            ]
            lines[name] = "; ".join(shown) + f"; and {len(counts) - len(shown):,} more" * (len(counts) > len(shown))
    return "\n".join(f"{key:<15} {text}" for key, text in lines.items())
