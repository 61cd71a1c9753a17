"""Builds a classified survey with no classes and no footprints, and scores the model against the survey's classes.

python tools/score_raw_buildings.py $URBANBENCH_DATA/airborne_sites/zurich
"""

import argparse
import tempfile
from pathlib import Path

import laspy
import numpy as np

from urbanbench.benchmark import api
from urbanbench.benchmark.geometry.neighbours import nearest_neighbours
from urbanbench.benchmark.geometry.polygons import triangle_soup
from urbanbench.benchmark.geometry.solids import MAX_ERROR_M, Solid
from urbanbench.benchmark.types import BUILDING_CODE
from urbanbench.formats.buildings.models import read_buildings

NEAR_M = 0.3
REACH_M = 0.5
UNLABELLED_CODES = (0, 12)  # never classified, and overlap
SAMPLES = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("survey", type=Path)
    parser.add_argument("--own-classes", action="store_true", help="build from the survey's classes, to compare")
    options = parser.parse_args()

    tiles = [laspy.read(path) for path in sorted(options.survey.glob("*.laz"))]
    codes = np.concatenate([tile.classification for tile in tiles])
    is_labelled = ~np.isin(codes, UNLABELLED_CODES)
    labelled = np.vstack([tile.xyz for tile in tiles])[is_labelled]
    is_building = codes[is_labelled] == BUILDING_CODE
    points = labelled[is_building]
    with tempfile.TemporaryDirectory() as folder:
        for number, tile in enumerate(tiles):
            if not options.own_classes:
                tile.classification[:] = 0
            tile.write(Path(folder, f"{number}.las"))
        output = Path(folder, "model.city.json")
        print(api.predict(None, Path(folder, "*.las"), output, method="lod2"))
        solids = [solid for building in read_buildings(output) for solid in building.solids]

    model = Solid.joined(solids)
    roofs = triangle_soup(np.concatenate(model.triangles(model.is_roof)))
    samples = roofs.points_at(*roofs.sample(SAMPLES, seed=0))
    _, nearest = nearest_neighbours(labelled, samples)
    to_points, _ = nearest_neighbours(points[:, :2], samples[:, :2])
    print(f"building points within {NEAR_M} m: {np.mean(model.distances(points, MAX_ERROR_M) <= NEAR_M):.1%}")
    print(f"roof area whose nearest labelled point is no building: {np.mean(~is_building[nearest]):.1%}")
    print(f"roof area with no building point within {REACH_M} m, seen from above: {np.mean(to_points > REACH_M):.1%}")
    print(f"valid solids: {np.mean([solid.is_valid() for solid in solids]):.1%}")


if __name__ == "__main__":
    main()
