"""Files that earlier releases stored must keep opening. They were made from the generated street; never remake them."""

from pathlib import Path

import numpy as np
import pytest

from helpers import miou, village
from urbanbench.benchmark.meshes import Caster
from urbanbench.benchmark.models import Model
from urbanbench.benchmark.storage.records import read_records
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.street.dataset import Street
from urbanbench.leaderboard.board import boards_of

STORED = Path(__file__).parent / "stored"


def test_a_format_1_model_still_labels_well():
    model = Model.load(STORED / "format-1.model")
    scene, truth = Street(120_000).load().train[0]
    sources = model.method.source.source.sources
    scores = {name: miou(truth, source.predict(scene).labels) for name, source in sources.items()}
    assert len(scores) == 5 and min(scores.values()) > 40, scores
    prediction = model.predict(scene)
    assert np.mean((prediction.labels == truth.labels)[truth.labels >= 0]) > 0.7 and len(prediction.boxes) > 30


def test_format_1_records_still_open():
    records, complaints = read_records(STORED)
    assert not complaints and sorted(record["status"] for record in records) == ["failed", "ok"]
    assert boards_of(records)[0].rows[0].score > 30


def test_format_1_networks_still_label_well():
    pytest.importorskip("torch")
    model = Model.load(STORED / "format-1-neural.model")
    scene, truth = Street(40_000).load().train[0]
    scores = {name: miou(truth, source.predict(scene).labels) for name, source in model.method.sources.items()}
    assert len(scores) == 3 and min(scores.values()) > 35, scores


def test_a_format_1_surface_model_still_reconstructs():
    mesh = Model.load(STORED / "format-1-surface.model").predict(Scene(points := village()[0])).mesh
    assert np.median(Caster(mesh).closest(points)[2]) < 0.05


def test_a_format_1_model_that_began_from_generated_streets_still_labels_well():
    scene, truth = Street(60_000).load().train[0]
    assert miou(truth, Model.load(STORED / "format-1-tuned.model").predict(scene).labels) > 50
