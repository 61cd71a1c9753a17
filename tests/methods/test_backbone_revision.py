import re

import pytest

pytest.importorskip("torch")

import huggingface_hub

from urbanbench.methods.neural.backbone import Backbone


def test_only_the_default_source_is_pinned_unless_a_revision_is_given(tmp_path, monkeypatch):
    (tmp_path / "config.json").touch()
    (tmp_path / "model.safetensors").touch()
    asked = []

    def download(source, revision, **options):
        asked.append(revision)
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    Backbone()
    Backbone("microsoft/resnet-50")
    Backbone(revision="main")
    assert re.fullmatch("[0-9a-f]{40}", asked[0])
    assert asked[1:] == [None, "main"]
