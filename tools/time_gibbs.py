"""Times a Gibbs sweep of SAAR's mixture over a million triangles of a generated city: python tools/time_gibbs.py"""

import statistics
import timeit
from functools import partial

import numpy as np

from urbanbench.datasets.city.generator import city
from urbanbench.methods.surfaces.mixture import Mixture, Triangles

COUNT = 1_000_000

mesh, random = city(400, [0]), np.random.default_rng(0)
faces, weights = mesh.sample(COUNT, 0)
normals = mesh.normals[faces] + random.normal(0, 0.1, (COUNT, 3))
triangles = Triangles(
    np.full(COUNT, 0.5),
    (mesh.colours_at(faces, weights).astype(float) - 128) / 48,
    np.ones(COUNT, bool),
    mesh.points_at(faces, weights) / [100, 100, 5],
    normals / np.linalg.norm(normals, axis=1, keepdims=True),
    random.poisson(0.02, (COUNT, 5)).astype(np.float32),
)
for clusters in (4, 11, 24):
    for name in ("manhattan", "tangent"):
        mixture = Mixture(triangles, clusters, name == "manhattan", 0.03, random)
        seconds = timeit.repeat(partial(mixture.sweep, triangles), number=1, repeat=4)[1:]
        print(f"{clusters} clusters, {name}: {statistics.median(seconds):.2f} s")
