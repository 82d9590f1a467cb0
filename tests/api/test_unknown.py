"""Scores and the flag for unknown clips, whatever the layout of the user's files."""

import json

import numpy as np
import pytest
import torch
from months import SMALL, month
from PIL import Image
from support import noise, tiny_config

from vidcl import Learner, read_clip
from vidcl.benchmark.run import run
from vidcl.data import generated
from vidcl.seeding import stream

KNOWN, OTHERS = ["RedDisc", "GreenBar", "BlueDisc"], ["RedBar", "GreenDisc"]
LAYOUTS = {
    "named": "{label}/v_{label}_g{recording:02d}_c{cut:02d}.mp4",
    "anonymous": "{label}/VID_{recording}{cut}.mp4",
    "one subfolder": "{label}/videos/VID_{recording}{cut}.mp4",
    "split": "train/{label}/day{recording}/{cut}.mp4",
}


def record(folder, layout, labels, recordings, cuts):
    """Each recording is cut into overlapping clips."""
    for label in labels:
        for recording in recordings:
            frames = generated.draw_clip(label, stream(label, recording))
            for cut in range(cuts):
                name = layout.format(label=label, recording=recording, cut=cut)
                generated.write_video(folder / name, frames[cut : cut + 20])
    return folder


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return record(tmp_path_factory.mktemp("fresh"), LAYOUTS["named"], KNOWN + OTHERS, range(20, 28), cuts=1)


@pytest.fixture(scope="module")
def nonsense(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nonsense")
    for name, frames in {"black": 0 * noise(8), "white": 0 * noise(8) + 255, "noise": noise(24, 64, 80)}.items():
        generated.write_video(folder / f"{name}.mp4", frames)
    return folder


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    learners = {}
    for name, layout in LAYOUTS.items():
        learners[name] = Learner(overrides=SMALL)
        learners[name].learn(record(tmp_path_factory.mktemp("data"), layout, KNOWN, range(7), cuts=3))
    return learners


@pytest.mark.parametrize("layout", LAYOUTS)
def test_clips_of_new_recordings_pass_and_nonsense_does_not(learnt, fresh, nonsense, layout):
    known = learnt[layout].predict([fresh / label for label in KNOWN])
    assert sum(p.unknown for p in known) <= 4
    assert np.median([p.score for p in known if p.label in p.path]) > 0.7
    assert [p.unknown for p in learnt[layout].predict(nonsense)] == [True] * 3


def test_a_single_frame_is_unknown_to_a_model_of_videos(learnt, fresh, tmp_path):
    for number, path in enumerate(fresh.glob("RedDisc/*")):
        Image.fromarray(read_clip(path, 1)[0].permute(1, 2, 0).numpy()).save(tmp_path / f"still{number}.png")
    assert all(p.unknown for p in learnt["named"].predict(sorted(tmp_path.iterdir())))


def test_one_recording_a_class_still_gives_confident_scores_and_a_flag(fresh, nonsense, tmp_path):
    learner = Learner(overrides=SMALL)
    assert learner.learn(record(tmp_path, LAYOUTS["anonymous"], KNOWN, [0], cuts=4)).new_accuracy is None
    assert all(p.score > 0.9 and p.unknown is False for p in learner.predict(tmp_path))
    assert all(p.unknown for p in learner.predict(nonsense))


def test_evaluate_reports_both_error_rates_at_the_rate_that_the_user_sets(vidcl, learnt, fresh):
    learnt["named"].save("model")
    rates = []
    for option in ([], ["--false-alarms", 0.5]):
        lines = [json.loads(line) for line in vidcl("predict", "model", fresh, "--json", *option).splitlines()]
        flags = [[line["unknown"] for line in lines if line["path"].split("/")[-2] in own] for own in (KNOWN, OTHERS)]
        evaluation = json.loads(vidcl("evaluate", "model", fresh, "--json", *option))
        assert evaluation["unknown_clips"] == 16
        assert evaluation["false_alarms"] == pytest.approx(100 * np.mean(flags[0]))
        assert evaluation["unknown_missed"] == pytest.approx(100 - 100 * np.mean(flags[1]))
        rates.append(evaluation["false_alarms"])
    assert rates[0] + 15 < rates[1]
    assert "False alarms: 25.0% of 24" in vidcl("calibrate", "model", fresh, "--false-alarms", 0.28)
    assert "False alarms: 25.0% of 24" in vidcl("evaluate", "model", fresh)


def test_an_exported_model_flags_what_predict_flags(learnt, fresh, nonsense, tmp_path):
    learnt["named"].export(tmp_path / "model.pt2")
    extra = {"vidcl.json": ""}
    program = torch.export.load(tmp_path / "model.pt2", extra_files=extra).module()
    about = json.loads(extra["vidcl.json"])
    calmest = min(learnt["named"].predict(fresh / "RedDisc"), key=lambda p: p.energy).path
    energies = [program(read_clip(path, about["frames"])[None])[1].item() for path in (calmest, nonsense / "black.mp4")]
    assert energies[0] < about["unknown_above"] < energies[1]


def test_a_trained_model_flags_unknown_clips_once_it_is_calibrated(vidcl, video_store, fresh, nonsense):
    model = (
        run(tiny_config(video_store, {"output": "run", "train.epochs": 4, "data.classes": 2, "data.tasks": 1}))[0]
        / "model"
    )
    assert {p.unknown for p in Learner.load(model).predict(fresh)} == {None}
    assert "on 16 clips" in vidcl("calibrate", model, fresh)
    learner = Learner.load(model)
    assert not any(p.unknown for p in learner.predict([fresh / "RedDisc", fresh / "GreenBar"]))
    assert sum(p.unknown for p in learner.predict(fresh / "BlueDisc")) >= 7
    assert all(p.unknown for p in learner.predict([nonsense / "black.mp4", nonsense / "white.mp4"]))


def test_an_update_voids_the_calibration_of_a_model_without_a_memory(video_store, shapes, fresh, tmp_path):
    changes = {"output": str(tmp_path / "run"), "method": "finetune", "data.classes": 3}
    learner = Learner.load(run(tiny_config(video_store, changes))[0] / "model")
    learner.calibrate(fresh)
    assert None not in {p.unknown for p in learner.predict(fresh / "RedDisc")}
    learner.learn(month(shapes, tmp_path / "more", OTHERS))
    assert {p.unknown for p in learner.predict(fresh / "RedDisc")} == {None}
