"""The generated airborne surveys, and varied copies of real ones."""

import numpy as np
import pytest

from urbanbench.datasets.synthetic.hills.relief import Relief
from urbanbench.datasets.synthetic.town import solids as parts
from urbanbench.datasets.synthetic.town.dataset import Town
from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.scanner import Scanner
from urbanbench.datasets.synthetic.town.solids import Material, Place, Rectangle, Solids
from urbanbench.datasets.synthetic.variations import density_of, varied_copy


def scan(solids, pattern="lines", seed=0):
    random = np.random.default_rng(seed)
    land = Land(Relief(random, 40, 0, False, 0), 40, 0, random)
    land.z[:] = 0
    return Scanner(pattern, 1.5, dead_zone=1.0, max_returns=5, water_share=0).scan(land, solids, 40, 20, random)


@pytest.mark.parametrize("pattern", ["lines", "zigzag", "ellipse", "scattered"])
def test_returns_lie_on_a_turned_house_and_none_under_it(pattern):
    solids = Solids()
    solids.add(Rectangle(Place(20, 20, 0, 0.5), 8, 4), (-1, 20), parts.MASONRY, [(0, 0.5, 1, 7), (0, -0.5, 1, 7)])
    returns = scan(solids, pattern)
    assert np.count_nonzero(returns.numbers == 1) == pytest.approx(20 * 40**2, rel=0.03)
    local = (returns.points[:, 0] - 20 + 1j * (returns.points[:, 1] - 20)) * np.exp(-0.5j)
    outside = np.max([abs(local.real) - 8, abs(local.imag) - 4, returns.points[:, 2] + 0.5 * abs(local.imag) - 7], 0)
    is_house = returns.labels == parts.BUILDING
    assert is_house.sum() > 20 * 16 * 8 * 0.95 and np.abs(outside[is_house]).max() < 1e-4
    assert outside[~is_house].min() > -0.9  # a part of a footprint may pass an edge


def test_foliage_lets_pulses_through_by_the_beer_lambert_law():
    solids = Solids()
    solids.add(Rectangle(Place(20, 20), 40, 40), (5, 9), Material(parts.VEGETATION, free_path=2.0, opacity=0.5))
    returns = scan(solids)
    reached = np.count_nonzero(returns.labels == parts.GROUND) / np.count_nonzero(returns.numbers == 1)
    assert reached == pytest.approx(np.exp(-4 / 2 * 0.5), abs=0.015)
    is_later = returns.numbers[1:] > 1
    assert (np.diff(returns.points[:, 2])[is_later] < -1).all() and (returns.numbers <= returns.counts).all()


def test_a_survey_follows_its_seed_and_its_copies_keep_their_labels():
    town = Town(size=60, density=4, outliers=0.002)
    example = town.survey(1)
    assert np.array_equal(example.scene.points, town.survey(1).scene.points)
    assert set(example.truth.labels) >= {parts.GROUND, parts.VEGETATION, parts.NOISE}
    for seed in range(6):
        scene, truth = varied_copy(example, 1.0, 10**6, np.random.default_rng(seed))
        assert len(scene) == len(truth.labels) == len(scene.fields["return_number"])
        assert 0.3 < density_of(scene.points) < 2
        is_ground = truth.labels == parts.GROUND
        assert is_ground.mean() == pytest.approx(np.mean(example.truth.labels == parts.GROUND), abs=0.04)
