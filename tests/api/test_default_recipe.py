"""The default recipe, on tiny random networks. What they cannot show is measured in docs/figures.md."""

import json
import shutil

import numpy as np
import pytest
import torch
from months import FEBRUARY, JANUARY, month
from PIL import Image
from tiny_transformers import publish

from vidcl import InputError, Learner, read_clip
from vidcl.data import generated
from vidcl.seeding import stream


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    publish("xclip", folder := tmp_path_factory.mktemp("xclip"))
    networks = {"model.backbone": "test_vit", "model.scene": str(folder), "model.pretrained": False}
    return networks | {"model.size": 112, "model.segments": 12, "model.keyframes": 2, "train.precision": "fp32"}


@pytest.fixture(scope="module")
def learnt(tiny, shapes, tmp_path_factory):
    learner = Learner(overrides=tiny)
    learner.learn(month(shapes, tmp_path_factory.mktemp("both"), JANUARY + FEBRUARY))
    return learner


def words(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def probabilities(learner, file):
    return {entry["label"]: entry["score"] for entry in learner.predict(file, top_k=9)[0].top}


def moving_disc(folder, direction, number, brightness):
    """A small disc that crosses part of a still scene, which starts anywhere."""
    rng = stream(direction, number)
    scene = Image.fromarray(rng.integers(20, 120, (4, 4, 3), np.uint8)).resize((112, 112), Image.Resampling.BICUBIC)
    (y, x), (rows, columns), frames = rng.uniform(35, 77, 2), np.mgrid[:112, :112], []
    for time in range(12):
        frame = np.array(scene)
        frame[np.hypot(rows - y - (time - 6) * {"up": -2, "down": 2}[direction], columns - x) < 7] = 255
        frames.append((frame * brightness).astype(np.uint8))
    generated.write_video(folder / direction / f"v_{direction}_g{number:02d}_c01.mp4", frames)


def test_it_learns_the_direction_of_a_small_subject_in_any_place_and_light(tiny, tmp_path):
    for direction in ("up", "down"):
        for number in range(12):
            moving_disc(tmp_path / ("train" if number < 6 else "test"), direction, number, 1 if number < 6 else 0.2)
    update = Learner(overrides=tiny).learn(tmp_path)
    assert (update.held_out.clips, update.held_out.accuracy) == (12, 100)
    assert update.advice == []


def test_the_order_of_updates_does_not_matter_and_saving_is_exact(tiny, learnt, shapes, tmp_path):
    source = shutil.copytree(tiny["model.scene"], tmp_path / "xclip")
    Learner(overrides=tiny | {"model.scene": str(source)}).save(tmp_path / "model")
    shutil.rmtree(source)
    for number, classes in enumerate([FEBRUARY, JANUARY]):
        learner = Learner.load(tmp_path / "model")
        learner.learn(month(shapes, tmp_path / str(number), classes))
        learner.save(tmp_path / "model")
    file = max((shapes / "videos" / "RedBar").iterdir())
    assert probabilities(learner, file) == pytest.approx(probabilities(learnt, file), abs=2e-3)
    assert Learner.load(tmp_path / "model").predict(file) == learner.predict(file)


def test_a_photo_gets_the_features_of_a_clip_that_repeats_it(learnt):
    encoder = learnt.state.fixtures.encoder
    photos = torch.randint(256, (2, 7, 7, 3), dtype=torch.uint8).repeat_interleave(16, 1).repeat_interleave(16, 2)
    order = torch.arange(2).repeat_interleave(12)
    assert torch.allclose(encoder(photos, order), encoder(photos[order]), atol=2e-3)
    assert torch.allclose(encoder(photos[order])[:1], encoder(photos[order][:12]), atol=1e-4)
    assert encoder(0 * photos[order]).isfinite().all()


def test_it_learns_photos(tiny, image_store):
    update = Learner(overrides=tiny).learn(image_store.parent / "files")
    assert update.held_out.accuracy > 2 * 100 / 6  # twice chance, with random networks


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
def test_an_exported_model_agrees_with_predict(learnt, shapes, tmp_path, suffix):
    runtime = pytest.importorskip("onnxruntime") if suffix == ".onnx" else None
    learnt.export(path := tmp_path / f"model{suffix}")
    file = max((shapes / "videos" / "RedBar").iterdir())
    clips = read_clip(file, 12)[None]
    if runtime:
        found = runtime.InferenceSession(path).run(None, {"clips": clips.numpy()})[0][0].tolist()
    else:
        found = torch.export.load(path).module()(clips)[0][0].tolist()
    assert dict(zip(learnt.classes, found, strict=True)) == pytest.approx(probabilities(learnt, file), abs=0.1)


def test_classes_from_names_alone_and_then_from_clips(vidcl, tiny, shapes, tmp_path):
    report = vidcl("learn", "model", "--name", "red disc", "--name", "GreenBar", *words(tiny))
    assert "known by name alone: 'GreenBar', 'red disc'" in report
    file = max((shapes / "videos" / "GreenBar").iterdir())
    learner = Learner.load("model")
    names = learner.state.fixtures.encoder.embed_text(["green bar", "red disc"])
    assert torch.allclose(learner.state.readouts.main.names, names, atol=1e-5)
    assert json.loads(vidcl("predict", "model", file, "--json"))["label"] in learner.classes
    assert "Learnt 0 clips" in vidcl("learn", "model", "--name", "RED DISC")
    report = vidcl("learn", "model", month(shapes, tmp_path / "more", ["GreenBar", "BlueDisc"]), "--name", "bar")
    assert "More clips of: GreenBar" in report
    assert "known by name alone: 'red disc', 'bar'" in report
    assert "bar: 0 clips" in vidcl("inspect", "model")


def test_bad_requests_are_refused_with_the_fix(vidcl, tiny, shapes):
    assert "nothing to learn" in vidcl("learn", "model", fails=True)
    light = "--config", "learn_light", "model.backbone=test_vit", "model.pretrained=false", "model.size=32"
    assert "cannot learn a class from its name" in vidcl("learn", "model", "--name", "x", *light, fails=True)
    for change in ({"model.size": 126}, {"model.backbone": "test_resnet"}, {"model.pretrained": True}):
        with pytest.raises(InputError, match="learn_light"):
            Learner(overrides=tiny | change)
    with pytest.raises(InputError, match="cannot be empty"):
        Learner(overrides=tiny).learn(names=[" "])


def test_the_page_pictures_the_clips_whose_exported_labels_are_wrong(learnt, shapes, vidcl, tmp_path):
    files = sorted(shapes.rglob(f"*{FEBRUARY[0]}*.*")), sorted(shapes.rglob(f"*{JANUARY[0]}*.*"))
    tasks = [
        {"video": str(file), "id": file.name, "choice": JANUARY[1], "annotator": 1} for file in files[0] + files[1]
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    learnt.save(tmp_path / "model")
    wrong = json.loads(vidcl("evaluate", "model", "export.json", "--json", "--html", "page.html"))["mistakes"]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert wrong and page.count("<img") == 6 * len(wrong)
    assert all(mistake["name"] in page for mistake in wrong)
