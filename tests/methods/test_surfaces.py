from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.transform import Rotation

from urbanbench.benchmark import api
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.polygons import triangulate_polygons
from urbanbench.benchmark.geometry.ray_casting import RayCaster
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.tasks.geometry import GeometryTask
from urbanbench.benchmark.tasks.surface_metrics import visible_to_cameras, visible_to_sensors
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.synthetic.city.dataset import GeneratedCity
from urbanbench.datasets.synthetic.city.objects import _prism, rectangle
from urbanbench.datasets.synthetic.city.painting import GROUND, paint_mesh
from urbanbench.datasets.synthetic.city.polygons import mesh_of
from urbanbench.datasets.synthetic.city.sensors import Sensors
from urbanbench.methods.surfaces import appearance, conjugate, directions, mixture, photometry, poses, terms
from urbanbench.methods.surfaces.solver import VertexSolver
from urbanbench.methods.surfaces.triangulation import triangulate
from urbanbench.methods.surfaces.views import AerialViews
from urbanbench.pipelines.models.model import Model

pytestmark = pytest.mark.slow

pytest.importorskip("open3d")

EXACT = {"lidar_noise": 0, "outliers": 0, "gaps": 0, "photo_noise": 0, "exposure_noise": 0}
BOUNDS = np.array([[-24.0, -24], [24, 24]])


def boxes(**sensors):
    """Two turned boxes on level ground."""
    floor = np.column_stack([rectangle(60, 60), np.zeros(4)])
    objects = [[(GROUND, triangulate_polygons([floor]))]]
    for x, y, angle, height in ((-10, -8, 0.5, 9), (10, 9, 0.1, 14)):
        prism = _prism(rectangle(8, 6), 0, height)
        objects.append(
            [(label, faces @ Rotation.from_euler("z", angle).as_matrix().T + [x, y, 0]) for label, faces in prism]
        )
    return Sensors(**sensors).simulate_survey(paint_mesh(*mesh_of(objects), 0), BOUNDS, [0])


def scores(example, name, **settings):
    (method := api.make_method(name, **settings)).fit([], 0)
    return GeometryTask().run(method, [example]).scores


def bumpy(seed=0):
    points = np.random.default_rng(seed).random((12, 3)) * [9, 9, 3]
    mesh = triangulate(points, 10)
    return Mesh(mesh.vertices, mesh.faces[mesh.areas > 2])


@pytest.fixture(scope="module")
def two_boxes():
    return boxes()


@pytest.fixture(scope="module")
def town():
    return GeneratedCity(size=60, seed=7).load().train[0]


def assert_slopes(rows, residuals_of, mesh, tolerance=1e-5):
    moves = np.random.default_rng(1).normal(0, 1e-4, mesh.vertices.shape)
    change = (
        residuals_of(mesh.with_vertices(mesh.vertices + moves))
        - residuals_of(mesh.with_vertices(mesh.vertices - moves))
    ) / 2
    np.testing.assert_allclose(
        np.einsum("ijk,ijk->i", rows.jacobian, moves[rows.vertices]), change, atol=tolerance * 1e-2
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_slopes_of_bends_and_tilts_match_finite_differences(seed):
    mesh = bumpy(seed)
    hinges, along = terms.Hinges.of(mesh), np.random.default_rng(seed).normal(size=(len(mesh.faces), 3))
    rows = terms.bending_term(mesh, hinges)[0]
    np.testing.assert_allclose(np.cos(rows.residuals), np.prod(mesh.normals[hinges.faces], axis=1).sum(axis=1))
    assert_slopes(rows, lambda moved: terms.bending_term(moved, hinges)[0].residuals, mesh)
    assert_slopes(
        terms.tilt_term(mesh, along),
        lambda moved: np.sum(moved.normals * along, axis=1) * moved.areas / mesh.areas,
        mesh,
    )


def test_lidar_distances_and_their_slopes_match_brute_force():
    import trimesh

    mesh, points = bumpy(), np.random.default_rng(2).random((40, 3)) * [11, 11, 5] - 1

    def distances(mesh):
        pairs = np.tile(mesh.vertices[mesh.faces], (len(points), 1, 1)), points.repeat(len(mesh.faces), axis=0)
        return (
            np.linalg.norm(trimesh.triangles.closest_point(*pairs) - pairs[1], axis=1)
            .reshape(len(points), -1)
            .min(axis=1)
        )

    rows = terms.distance_term(mesh, RayCaster(mesh), points)
    np.testing.assert_allclose(rows.residuals, distances(mesh), atol=2e-4)
    assert_slopes(rows, distances, mesh, 1e-4)


def test_the_solver_matches_dense_least_squares():
    mesh = bumpy()
    hinges, random = terms.Hinges.of(mesh), np.random.default_rng(0)
    roots = random.normal(size=(len(mesh.faces), 3, 3))
    curvatures, gradients = roots @ roots.swapaxes(1, 2), random.normal(0, 0.1, (len(mesh.faces), 3))
    solver, bends = (
        VertexSolver(mesh, hinges),
        terms.bending_term(mesh, hinges)[0].weighted(np.full(len(hinges.faces), 0.2)),
    )

    def cost(moves):
        moves = moves.reshape(-1, 3)
        along = np.einsum("ijk,ik->ij", moves[mesh.faces], mesh.normals)
        total = np.einsum("ij,ijk,ik", along, curvatures, along) + 2 * np.sum(gradients * along)
        total += np.sum((bends.residuals + np.einsum("ijk,ijk->i", bends.jacobian, moves[bends.vertices])) ** 2)
        return total + np.einsum("ij,ijk,ik", moves, solver.damping, moves)

    found = solver.step([terms.normal_displacement_term(mesh, curvatures, gradients), bends])
    assert cost(found) == pytest.approx(optimize.minimize(cost, np.zeros(found.size)).fun, abs=1e-4)


def test_the_slopes_of_grey_levels_match_finite_differences():
    scene, truth = boxes(**EXACT, position_noise=0, rotation_noise=0, photos=1)
    mesh, views = truth.surface.mesh, AerialViews.of(scene.cameras, scene.points)
    views.load_level(1)
    views.update_occlusion(RayCaster(mesh))
    places, (camera,) = mesh.sample(5000, 0), views.cameras

    def look(step, shift=(0, 0, 0)):
        views.cameras, views.gains = [camera.moved(step[:3], step[3:6])], np.exp(step[6:])
        return views.observe(mesh.with_vertices(mesh.vertices + shift), *places, lambda _, *found: found)[0]

    points, observations = look(np.zeros(7))
    slopes = poses.pose_jacobian([camera], points, observations)
    for step, shift in [
        *((each, np.zeros(3)) for each in np.diag([2e-3] * 3 + [1e-5] * 3 + [1e-3])),
        (np.zeros(7), np.full(3, 2e-3)),
    ]:
        change = (look(step, shift)[1].colours - look(-step, -shift)[1].colours).mean(axis=1)[observations.sample] / 2
        expected = slopes @ step + observations.gradient @ shift
        assert np.median(np.abs(change - expected)) < 0.03 * np.median(np.abs(expected)) + 1e-5


def test_photos_see_what_rays_do():
    scene, truth = boxes(**EXACT, position_noise=0, rotation_noise=0, photos=1)
    mesh, views = truth.surface.mesh, AerialViews.of(scene.cameras, scene.points)
    views.load_level(0)
    views.update_occlusion(caster := RayCaster(mesh))
    faces, weights = mesh.sample(8000, 0)
    ((points, observations),) = views.observe(mesh, faces, weights, lambda _, *found: found)
    ground = (mesh.labels[faces] == GROUND) & (np.abs(points[:, :2]) < 24).all(axis=1)
    clear = visible_to_cameras(caster, points, mesh.normals[faces], scene.cameras)[ground]
    assert clear.mean() < 0.85 and np.mean((observations.confidence[ground] > 0) == clear) > 0.98


def test_the_normal_inverse_wishart_posterior_matches_its_closed_form():
    random = np.random.default_rng(0)
    values, repeats = random.normal([1, -2, 0.5], [0.5, 1, 2], (6, 3)), np.array([1, 2, 3, 1, 1, 2])
    samples, count = values.repeat(repeats, axis=0), repeats.sum()
    mean, kappa = samples.mean(axis=0), 4 + count
    scatter = 0.4 * np.eye(3) + (samples - mean).T @ (samples - mean) + 4 * count / kappa * np.outer(mean, mean)
    moments = conjugate.SufficientStatistics.of(np.zeros(6, int), values, repeats.astype(float), 1)
    posterior = conjugate.NormalInverseWishart.posterior(
        conjugate.SufficientStatistics(*(each.repeat(40_000, axis=0) for each in moments))
    )
    np.testing.assert_allclose(posterior.scatters[0], scatter)
    means, covariances = posterior.sample(random)
    reference = stats.invwishart(kappa, scatter)
    np.testing.assert_allclose(covariances.mean(axis=0), reference.mean(), atol=0.04)
    np.testing.assert_allclose(covariances.var(axis=0), reference.var(), rtol=0.15)
    np.testing.assert_allclose(means.mean(axis=0), count * mean / kappa, atol=0.01)
    np.testing.assert_allclose(np.cov(means.T), reference.mean() / kappa, atol=0.006)
    draws = conjugate.sample_dirichlet(np.tile([10.0, 12, 30], (40_000, 1)), random)
    np.testing.assert_allclose(
        [draws.mean(axis=0), draws.var(axis=0)], stats.beta.stats([10, 12, 30], [42, 40, 22]), rtol=0.03
    )


def log_map(normal, basis):
    angle = np.arccos(np.clip(normal @ basis[0], -1, 1))
    return basis[1:] @ (normal - basis[0] * np.cos(angle)) * angle / np.sin(angle)


def some_triangles(normals, random):
    count = len(normals)
    tags = random.poisson(0.3, (count, 5)).astype(np.float32)
    return mixture.Triangles(
        np.ones(count),
        random.normal(size=(count, 3)),
        random.random(count) < 0.7,
        random.normal(size=(count, 3)),
        normals,
        tags,
    )


@pytest.mark.parametrize("manhattan", [False, True])
def test_labels_are_drawn_from_their_posterior(manhattan):
    random = np.random.default_rng(0)
    triangles = some_triangles(Rotation.random(300, rng=0).apply([0, 0, 1]), random)
    given = mixture.Mixture(triangles, 3, manhattan, 0.2, random).parameters

    def density(gaussians, k, value):
        return stats.multivariate_normal(cov=np.linalg.inv(gaussians.whitening[k].T @ gaussians.whitening[k])).pdf(
            value
        )

    for i in range(4):
        expected = []
        for component, basis in enumerate(given.orientation.means):
            k = component // (6 if manhattan else 1)
            chance = np.exp(given.log_weights[k] + triangles.tags[i] @ given.log_tags[k])
            chance *= density(given.location, k, triangles.locations[i] - given.location.means[k])
            chance *= density(given.colour, k, triangles.colours[i] - given.colour.means[k]) ** triangles.seen[i]
            share = np.exp(given.orientation.offsets[component]) / density(given.orientation, component, [0, 0])
            expected.append(
                chance * share * density(given.orientation, component, log_map(triangles.normals[i], basis))
            )
        copies = mixture.Triangles(*(each[[i] * 5000] for each in triangles))
        drawn = mixture.assign_components(copies, given, (np.arange(5000) + 0.5) / 5000)
        np.testing.assert_allclose(
            np.bincount(drawn, minlength=len(expected)) / 5000, expected / np.sum(expected), atol=2e-3
        )
        assert mixture.assign_components(copies, given, np.empty(0))[0] == np.argmax(expected)


def test_the_karcher_mean_minimises_squared_angles():
    random = np.random.default_rng(0)
    normals, weights = Rotation.from_rotvec(random.normal(0.3, 0.5, (50, 3))).apply([0, 0, 1]), random.random(50)
    (mean,), _ = directions.karcher_means(normals, weights, np.zeros(50, int), directions.bases_at(np.eye(3)[2:]), 10)
    best = optimize.minimize(lambda x: weights @ np.arccos(normals @ x / np.linalg.norm(x)) ** 2, [0, 0, 1]).x
    np.testing.assert_allclose(mean, best / np.linalg.norm(best), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_frame_is_recovered(seed):
    random = np.random.default_rng(seed)
    planted = Rotation.from_euler("zxy", random.uniform([0, -20, -20], [90, 20, 20]), degrees=True).as_matrix()
    normals = np.vstack([planted, -planted[:2]])[random.integers(5, size=3000)]
    triangles = some_triangles(Rotation.from_rotvec(random.normal(0, 0.07, (3000, 3))).apply(normals), random)
    sampler = mixture.Mixture(triangles, 1, True, 1e-3, random)
    sampler.sweep(triangles)
    assert np.degrees(np.arccos(np.abs(sampler.frames[0] @ planted.T).max(axis=1))).max() < 0.5
    spreads = 1 / np.linalg.norm(
        sampler.parameters.orientation.whitening[np.bincount(sampler.component_of).argmax()], axis=1
    )
    np.testing.assert_allclose(spreads, 0.07, rtol=0.15)


@pytest.mark.parametrize("manhattan", [False, True])
def test_empty_clusters_and_degenerate_triangles_give_no_nan(manhattan):
    mesh = Mesh(
        np.array([[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [1, 1, 0], [1, 1, 0]]), np.array([[0, 1, 3], [0, 2, 1], [3, 1, 4]])
    )
    random, hinges = np.random.default_rng(0), terms.Hinges.of(mesh)
    triangles = some_triangles(mesh.normals, random)._replace(weights=mesh.areas)
    sampler = mixture.Mixture(triangles, 24, manhattan, 0.01, random)
    sampler.sweep(triangles)
    assert all(np.isfinite(values).all() for part in sampler.parameters for values in part)
    rows = [
        terms.bending_term(mesh, hinges)[0],
        terms.tilt_term(mesh, np.ones((3, 3))),
        terms.lidar_term(mesh, RayCaster(mesh), mesh.vertices, 0.1, 0),
    ]
    assert np.isfinite(VertexSolver(mesh, hinges).step(rows)).all()


def test_a_texel_has_the_product_of_its_gaussians():
    grid = np.linspace(0, 255, 5000)
    density = stats.norm(100, 20).pdf(grid) * stats.norm(150, photometry.GREY_DEVIATION).pdf(grid) ** 2
    found = appearance.posterior_mean(
        np.full((2, 3), 150.0), np.array([2.0, 0]), np.full((2, 3), 100.0), np.full((2, 3), 400.0)
    )
    np.testing.assert_allclose(found[:, 0], [np.average(grid, weights=density), 100], rtol=1e-5)


def test_dual_contouring_recovers_noise_free_boxes_to_a_quarter_of_a_cell():
    found = scores(boxes(**EXACT, photos=0, density=8), "dual_contouring", cell=1.0)
    assert found["p95_error_m"] < 0.25 and found["error_by_class_m"]["building"] < 0.15 and found["triangles"] < 1500


def test_dual_contouring_is_closed_but_for_its_rim(town):
    (method := api.make_method("dual_contouring")).fit([], 0)
    mesh = method.predict(town.scene).mesh
    edges = np.vstack([mesh.faces[:, [0, 1]], mesh.faces[:, [1, 2]], mesh.faces[:, [2, 0]]])
    keys, counts = np.unique(np.sort(edges, axis=1), axis=0, return_counts=True)
    ends = mesh.vertices[keys[counts % 2 == 1], :2]
    # Where three layers meet, one wall's upright edge runs along those of two others.
    assert ((np.abs(ends).max(axis=(1, 2)) > 24) | (ends[:, 0] == ends[:, 1]).all(axis=1)).all()


def test_each_stage_beats_the_last_on_boxes(two_boxes):
    raw, plain, saar = (scores(two_boxes, name) for name in ("triangulation", "no_semantics", "saar"))
    assert saar["mean_error_m"] < plain["mean_error_m"] < 0.3 * raw["mean_error_m"]
    assert saar["pose_error_m"] < 1 and saar["seen_colour_error"] < 12 and saar["cluster_purity"] > 85


def test_photos_alone_put_a_surface_right(two_boxes):
    """The LiDAR is given a swelling that the photos know better than to believe."""
    points = two_boxes.scene.points
    swollen = points + np.outer(0.3 * np.exp(-np.sum((points[:, :2] - [12, -12]) ** 2, axis=1) / 30), [0, 0, 1])
    heights = []
    for photos in (False, True):
        (method := api.make_method("no_semantics", photos=photos, photo_weight=10)).fit([], 0)
        vertices = method.predict(replace(two_boxes.scene, points=swollen)).mesh.vertices
        heights.append(vertices[np.linalg.norm(vertices[:, :2] - [12, -12], axis=1) < 3, 2].mean())
    assert heights[0] > 0.2 and heights[1] < 0.5 * heights[0]


def test_gps_holds_the_poses_that_photos_cannot():
    lone = boxes(photos=1, position_noise=3, gps_noise=0.05)
    with_gps, without = (scores(lone, "no_semantics", gps=gps, rounds=1)["pose_error_m"] for gps in (True, False))
    assert with_gps < 0.2 and without > 2


def test_unseen_walls_and_ground_take_the_hue_of_their_own_kind():
    scene, truth = boxes(photos=1, position_noise=0, rotation_noise=0, gps_noise=None)
    (method := api.make_method("saar", rounds=6)).fit([], 0)
    mesh, true = method.predict(scene).mesh, truth.surface.mesh
    faces, weights = true.sample(20_000, 0)
    points = true.points_at(faces, weights)
    unseen = (np.abs(points[:, :2]) < 22).all(axis=1) & ~visible_to_cameras(
        RayCaster(true), points, true.normals[faces], scene.cameras
    )
    unseen &= visible_to_sensors(RayCaster(true), points, true.normals[faces], truth.surface)
    colours = (
        true.colours_at(faces[unseen], weights[unseen]),
        mesh.colours_at(*RayCaster(mesh).closest(points[unseen])[:2]),
    )
    # Each building's walls, and the ground.
    groups = np.where(true.labels[faces] == GROUND, 0, np.sign(points[:, 0]))[unseen]
    expected, found = (np.array([each[groups == group].mean(axis=0) for group in (-1, 0, 1)]) for each in colours)
    hues = [each / each.sum(axis=1, keepdims=True) for each in (expected, found)]
    assert np.linalg.norm(hues[0][:, None] - hues[1], axis=2).argmin(axis=0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("absent", [{"cameras": (), "gps": None}, {"gps": None}, {"tags": None}])
def test_any_modality_but_lidar_may_be_absent(town, absent):
    found = scores(
        town._replace(scene=replace(town.scene, **absent)), "saar", rounds=2, prior={"orientation": "tangent"}
    )
    assert found["mean_error_m"] < 0.25 and ("pose_error_m" in found) == ("cameras" not in absent)


def test_the_result_follows_the_seed_and_not_the_threads_or_the_coordinates(two_boxes, tmp_path):
    Model.train(api.make_method("saar", rounds=2), [two_boxes]).save(tmp_path / "model")
    model, scene = Model.load(tmp_path / "model"), two_boxes.scene
    first = model.predict(scene).mesh
    with using_threads(1):
        np.testing.assert_array_equal(model.predict(scene).mesh.vertices, first.vertices)
    turn, shift = Rotation.from_euler("x", 90, degrees=True).as_matrix(), np.array([5e5, 6e6, 70])
    cameras = tuple(
        replace(c, centre=turn @ c.centre / 0.3 + shift, rotation=c.rotation @ turn.T) for c in scene.cameras
    )
    points = np.vstack([scene.points @ turn.T / 0.3 + shift, [[np.nan, 0, 0], shift + 9e4]])
    far = model.predict(Scene(points, cameras=cameras, up=tuple(turn[:, 2]), metres_per_unit=0.3)).mesh
    assert np.median(RayCaster(first).closest((far.centres - shift) * 0.3 @ turn)[2]) < 0.03


@pytest.mark.parametrize("name", ["saar", "dual_contouring", "triangulation"])
@pytest.mark.parametrize("points", [np.zeros((3, 3)), np.ones((50, 3)), np.arange(150.0).reshape(50, 3)])
def test_points_that_span_no_surface_are_refused(name, points):
    (method := api.make_method(name)).fit([], 0)
    with pytest.raises(UserError, match="surface"):
        method.predict(Scene(points))
