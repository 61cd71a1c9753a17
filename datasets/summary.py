"""What `info` prints."""

from pathlib import Path

import numpy as np

from urbanbench.benchmark.reconstructing import report_of
from urbanbench.datasets.classes import label_fields
from urbanbench.datasets.workspaces.model import Reconstruction

MOST_LABELS_SHOWN = 60


def summary(path: Path, model: Reconstruction) -> str:
    cloud, cameras = model.cloud, model.cameras
    points = cloud.points()
    finite = points if np.isfinite(points).all() else points[np.isfinite(points).all(axis=1)]
    lines = {"path": str(path), "format": model.kind, "points": f"{len(points):,}"}
    if len(finite) < len(points):
        lines["points"] += f" ({len(points) - len(finite):,} without finite coordinates)"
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
    if len(points):
        lines["fields"] = ", ".join(cloud.named)
    if len(finite):
        lines["extent"] = ", ".join(
            f"{axis} {values.min():.3f} to {values.max():.3f}" for axis, values in zip("xyz", finite.T, strict=True)
        )
    if report := report_of(path):
        lines["scale"] = f"metres: {report['scale']}"
    lines["CRS"] = "none stated"
    if cloud.crs:
        authority = cloud.crs.to_authority()
        lines["CRS"] = (
            f"{cloud.crs.name} ({':'.join(authority) + ', ' if authority else ''}{cloud.crs.axis_info[0].unit_name})"
        )
    for name in label_fields(cloud):
        codes, counts = np.unique(np.asarray(cloud.named[name]), return_counts=True)
        shown = [
            f"{code:g}: {count:,}" if isinstance(code, float) else f"{code}: {count:,}"
            for code, count in zip(codes[:MOST_LABELS_SHOWN].tolist(), counts, strict=False)
        ]
        lines[name] = "; ".join(shown) + f"; and {len(codes) - len(shown):,} more" * (len(codes) > len(shown))
    return "\n".join(f"{key:<15} {text}" for key, text in lines.items())
