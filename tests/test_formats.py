"""Files that released versions wrote. They must open in every later version, so they are never made again."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file
from support import ROOT

from vidcl import Learner
from vidcl.data.clips import Clips
from vidcl.data.store import Store
from vidcl.engine.training import Training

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
    scores = learner.state.scores(Store(tmp_path / "store").split("test")).numpy()
    assert scores == pytest.approx(np.array(saved["scores"][name]), abs=0.02)
    assert learner.learn(shapes / "videos").new_classes == ["BlueBar", "GreenDisc"]


def test_a_finished_run_is_reported(saved, vidcl):
    assert f"{saved['accuracy']:.1f}" in vidcl("report", "run")


def test_an_unfinished_run_resumes_where_it_stopped(saved, vidcl, tmp_path, monkeypatch):
    checkpoint = load_file(next((tmp_path / "unfinished" / "checkpoint").glob("state-*")))
    tasks_done = json.loads((tmp_path / "unfinished/checkpoint/model.json").read_text())["current"]["tasks_done"]
    steps, momenta, real = [], [], Training.take_step

    def take_step(training, plan):
        steps.append((training.task.index, training.done))
        momenta.append(sum(float(value.abs().sum()) for key, value in training.state().items() if "momentum" in key))
        return real(training, plan)

    monkeypatch.setattr(Training, "take_step", take_step)
    assert "Final accuracy" in vidcl("train", "unfinished/config.yaml")
    assert steps[0] == (tasks_done, int(checkpoint["training/done"])) != (0, 0)
    stored = sum(float(value.abs().sum()) for key, value in checkpoint.items() if "momentum" in key)
    assert momenta[0] == pytest.approx(stored)
    assert stored > 0


def test_an_update_of_an_old_model_can_be_undone(saved, vidcl, shapes):
    files = sorted(shapes.glob("videos/*/*g08*"))
    before = vidcl("predict", "frozen", *files, "--json")
    vidcl("learn", "frozen", shapes / "videos")
    assert "6 classes" in vidcl("inspect", "frozen")
    vidcl("undo", "frozen")
    assert vidcl("predict", "frozen", *files, "--json") == before


def test_a_model_of_version_3_opens_with_its_names_pictures_and_history(tmp_path):
    formats = ROOT / "tests" / "formats"
    expected, model = json.loads((formats / "model-v3.json").read_text()), tmp_path / "model"
    learner = Learner.load(shutil.copytree(formats / "model-v3", model))
    assert [[clip.id, clip.label, clip.name, clip.group] for clip in learner.clips()] == expected["clips"]
    assert [learner.frames(clip).mean() for clip in learner.clips()] == pytest.approx(expected["means"], abs=0.5)
    scores = learner.state.scores(Store(formats / "v1" / "store").split("test")).numpy()
    assert scores == pytest.approx(np.array(expected["scores"]), abs=0.02)
    assert learner.upgrade().clips == len(expected["clips"])
    Learner.undo(model)
    assert "renamed" in set(learner.classes) - set(Learner.load(model).classes)
