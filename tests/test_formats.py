"""Files that released versions wrote. They must open in every later version, so they are never made again."""

import json
import shutil

import numpy as np
import pytest
from support import ROOT

from vidcl import Learner
from vidcl.data.clips import Clips
from vidcl.data.store import Store

VERSIONS = sorted((ROOT / "tests" / "formats").glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def saved(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path, dirs_exist_ok=True))
    return json.loads((tmp_path / "expected.json").read_text())


def test_a_store_opens_whole(saved, tmp_path):
    store = Store(tmp_path / "store")
    clips = Clips.of(store)
    assert (store.classes, store.names) == (saved["classes"], saved["names"])
    assert [clips.decode(number).mean() for number in range(len(clips))] == pytest.approx(saved["means"], abs=0.5)


@pytest.mark.parametrize("name", ["run/model", "frozen"])
def test_a_model_scores_as_it_did_and_goes_on_learning(saved, shapes, tmp_path, name):
    learner = Learner.load(name, {"memory.size": 99})
    scores = learner.scores(Store(tmp_path / "store").split("test")).numpy()
    assert scores == pytest.approx(np.array(saved["scores"][name]), abs=0.02)
    assert learner.learn(shapes / "videos").new_classes == ["BlueBar", "GreenDisc"]


def test_a_finished_run_is_reported_and_an_unfinished_one_resumes(saved, vidcl):
    assert f"{saved['accuracy']:.1f}" in vidcl("report", "run")
    assert "Final accuracy" in vidcl("train", "unfinished/config.yaml")
