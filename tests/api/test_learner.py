import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from months import FEBRUARY, JANUARY, SMALL, SMALL_WORDS, month
from PIL import Image
from support import arguments, run_process, tiny_config

from vidcl import InputError, Learner, model_folder, read_clip
from vidcl.benchmark.run import run
from vidcl.benchmark.tasks import build_scenario
from vidcl.config import load_config
from vidcl.data import generated
from vidcl.data.store import Store
from vidcl.files import json_hash, sole_writer
from vidcl.readouts.nearest_mean import NearestMean


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    learner = Learner(overrides=SMALL)
    learner.learn(month(shapes, folder / "january", JANUARY))
    learner.save(folder / "model")
    return folder / "model"


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def test_learn_two_months_then_predict_evaluate_and_undo(vidcl, shapes, tmp_path):
    vidcl("learn", "first", month(shapes, tmp_path / "january", JANUARY), *SMALL_WORDS)
    shutil.rmtree(tmp_path / "january")
    shutil.move(tmp_path / "first", tmp_path / "moved")
    new = month(shapes, tmp_path / "new", JANUARY + FEBRUARY, slice(6, 8))
    before = vidcl("predict", "moved", new, "--json")
    report = vidcl("learn", "moved", month(shapes, tmp_path / "february", FEBRUARY))
    assert re.search(r"Old classes: [\d.]+% before, [\d.]+% now", report)
    assert "left its group out" in report
    lines = [json.loads(line) for line in vidcl("predict", "moved", new, "--json", "--top-k", 9).splitlines()]
    assert sum(line["label"] in line["path"] for line in lines) >= 6
    assert [sum(entry["score"] for entry in line["top"]) for line in lines] == pytest.approx([1] * 8, abs=1e-5)
    evaluation = json.loads(vidcl("evaluate", "moved", shapes / "videos", "--json"))
    assert evaluation["accuracy"] == 100 * sum(line["label"] in line["path"] for line in lines) / 8
    assert (evaluation["seen_in_training"], evaluation["other_classes"]) == (24, {"BlueBar": 8, "GreenDisc": 8})
    assert "4 classes, from 24 clips in 2 updates" in vidcl("inspect", "moved", "--verify")
    assert len(list((tmp_path / "moved").glob("encoder-*"))) == 1
    vidcl("undo", "moved")
    assert vidcl("predict", "moved", new, "--json") == before
    assert "no update to undo" in vidcl("undo", "moved", fails=True)


def test_known_names_merge_and_known_clips_count_once(model, shapes, tmp_path):
    learner = Learner.load(model)
    more = month(shapes, tmp_path / "more", ["RedDisc", "BlueBar"], slice(4, 8))
    (more / "RedDisc").rename(more / "reddisc")
    shutil.copy(next((more / "BlueBar").iterdir()), more / "BlueBar" / "copy.mp4")
    shutil.copy(min((shapes / "videos" / "GreenBar").iterdir()), more / "BlueBar" / "mislabelled.mp4")
    update = learner.learn(more)
    assert learner.classes == ["GreenBar", "RedDisc", "BlueBar"]
    assert (update.clips, update.repeated, update.extended_classes) == (6, 3, ["RedDisc"])
    assert update.skipped == {"BlueBar/mislabelled.mp4": "the same clip is labelled 'GreenBar'"}
    assert np.bincount(learner.state.memory.labels).tolist() == [6, 8, 4]
    assert (learner.learn(more).clips, learner.state.ledger.tasks_done) == (0, 2)


def test_the_order_of_classes_does_not_matter(shapes, tmp_path):
    months = [month(shapes, tmp_path / str(n), classes) for n, classes in enumerate([JANUARY, FEBRUARY])]
    tops = []
    for order in (months, months[::-1]):
        learner = Learner(overrides=SMALL | {"memory.size": 17})
        for folder in order:
            learner.learn(folder)
        (prediction,) = learner.predict(max((shapes / "videos" / "GreenDisc").iterdir()))
        tops.append({entry["label"]: entry["score"] for entry in prediction.top})
        assert len(learner.state.memory.labels) == 17
    assert tops[0] == pytest.approx(tops[1], abs=1e-3)


def test_classes_that_differ_only_in_motion(tmp_path):
    generated.generate("motion", tmp_path, train=8, test=4)
    rows = [f"{p},{p.parent.name},{'train' if p.name[-10:-8] < '09' else 'test'}" for p in tmp_path.rglob("*.mp4")]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *rows]))
    update = Learner(overrides=SMALL).learn(tmp_path / "list.csv")
    assert (update.clips, update.held_out.clips) == (32, 16)
    assert update.held_out.accuracy > 90


def test_a_single_class_of_a_single_image(image_store, tmp_path):
    image = next((image_store.parent / "files").rglob("*.png"))
    (tmp_path / "only").mkdir()
    shutil.copy(image, tmp_path / "only")
    learner = Learner(overrides=SMALL)
    with pytest.raises(InputError, match="not learnt any class"):
        learner.predict(image)
    assert learner.learn(tmp_path).new_accuracy is None
    assert [(p.label, p.score, p.unknown) for p in learner.predict(image)] == [("only", 1, None)]


def test_a_timeline_follows_a_long_video(model, tmp_path, rng):
    generated.write_video(tmp_path / "long.mp4", [f for name in JANUARY * 2 for f in generated.draw_clip(name, rng)])
    timeline = Learner.load(model).predict(tmp_path / "long.mp4", window=2)
    assert [(p.start, round(p.end), p.label) for p in timeline] == [
        (2 * n, 2 * n + 2, JANUARY[n % 2]) for n in range(4)
    ]


def test_an_unreadable_file_costs_only_itself(vidcl, model, shapes, tmp_path):
    folder = month(shapes, tmp_path / "february", FEBRUARY)
    (folder / "RedBar" / "broken.mp4").write_text("no video")
    printed = vidcl("predict", model, folder, fails=True)
    assert printed.count("%\n") == 12
    assert "broken.mp4: not a readable video" in printed
    assert "skipped RedBar/broken.mp4" in vidcl("learn", model, folder, fails=True)
    assert len(Learner.load(model).classes) == 4


def test_refused_updates_leave_the_model_as_it_was(vidcl, model, shapes, tmp_path):
    before, february = contents(model), month(shapes, tmp_path / "february", FEBRUARY)
    assert "model.size: 32 -> 64" in vidcl("learn", model, february, "model.size=64", fails=True)
    assert "The least is 4" in vidcl("learn", model, february, "memory.size=3", fails=True)
    assert "no videos or images in class folders" in vidcl("learn", model, february / "RedBar", fails=True)
    assert "not a model" in vidcl("learn", february, february, fails=True)
    with sole_writer(model):
        assert "Another vidcl process" in run_process("learn", model, february).stderr
    assert contents(model) == before


def test_of_two_learners_loaded_together_only_the_first_may_save(model, shapes, tmp_path):
    first, second = Learner.load(model), Learner.load(model)
    first.learn(month(shapes, tmp_path / "a", ["BlueDisc"]))
    second.learn(month(shapes, tmp_path / "b", ["RedBar"]))
    first.save(model)
    with pytest.raises(InputError, match="changed since it was loaded"):
        second.save(model)
    assert Learner.load(model).classes[-1] == "BlueDisc"


def test_an_update_that_fails_while_saving_does_not_land(vidcl, model, shapes, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    command = "learn", model, month(shapes, tmp_path / "february", FEBRUARY)
    with monkeypatch.context() as patch:
        patch.setattr(model_folder, "write_json", full_disk)
        assert "free some space" in vidcl(*command, fails=True)
    assert len(Learner.load(model).classes) == 2
    vidcl(*command)
    assert len(Learner.load(model).classes) == 4


@pytest.mark.parametrize("pattern", ["model.json", "encoder-*", "state-*"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-200] + b"7" + data[-199:]])
def test_a_damaged_model_is_named(model, pattern, damage):
    path = next(model.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        Learner.load(model)


def test_a_strangers_model_cannot_reach_outside_its_folder(model, tmp_path):
    manifest = json.loads((model / "model.json").read_text())
    entry = manifest["current"]["files"]["state"]
    shutil.move(model / entry["name"], tmp_path)
    for name in (str(tmp_path / entry["name"]), f"../{entry['name']}"):
        entry["name"] = name
        (model / "model.json").write_text(json.dumps(manifest | {"checksum": json_hash([manifest["current"], []])}))
        with pytest.raises(InputError, match="not a file of this folder"):
            Learner.load(model)
    (model / "model.json").write_text(json.dumps(manifest | {"version": model_folder.VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade vidcl"):
        Learner.load(model)


@pytest.mark.parametrize("method", ["icarl", "derpp", "bic", "finetune", "agem"])
def test_a_runs_model_predicts_as_the_run_did_and_goes_on_learning(vidcl, video_store, shapes, tmp_path, method):
    changes = {"method": method, "data.classes": 4, "data.tasks": 2, "regularizers": "im+si", "output": "run"}
    vidcl("train", *arguments(video_store, changes))
    learner, results = Learner.load("run/model"), json.loads((tmp_path / "run" / "results.json").read_text())

    test = build_scenario(Store(video_store), learner.config.data).test
    assert 100 * (learner.state.scores(test).argmax(1).numpy() == test.labels).mean() == results["final_accuracy"]
    shutil.rmtree(tmp_path / "run")
    update = learner.learn(shapes / "videos")
    assert (update.repeated, update.new_classes) == (24, ["BlueBar", "GreenDisc"])
    learner.save(tmp_path / "later")
    assert Learner.load(tmp_path / "later").classes == [*results["classes"], "BlueBar", "GreenDisc"]


def test_a_test_split_is_never_calibrated_on(model, shapes, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(shapes / "videos", tmp_path / "data" / split)
    with pytest.raises(InputError, match="no val split"):
        Learner.load(model).calibrate(tmp_path / "data")


def test_a_link_in_a_model_folder_does_not_steer_writes(vidcl, video_store, shapes, tmp_path):
    model = run(tiny_config(video_store, {"output": "run", "data.classes": 3}))[0] / "model"
    (tmp_path / "outside").mkdir()
    (model / ".scratch").symlink_to(tmp_path / "outside")
    vidcl("learn", model, shapes / "videos")
    assert not list((tmp_path / "outside").iterdir())


def test_the_frozen_recipe_as_a_benchmark_encodes_each_clip_once(video_store, tmp_path, encoded):
    _, results = run(tiny_config(video_store, {"method": "frozen", "memory.size": 99, "output": str(tmp_path)}))
    assert sum(encoded) == 48 + 6  # and the blank and noise clips
    assert (list(results["readouts"]), results["memory_clips"]) == (["ridge"], 36)


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
@pytest.mark.parametrize("recipe", ["frozen", "icarl"])
def test_an_exported_model_agrees_with_predict(vidcl, model, video_store, tmp_path, recipe, suffix):
    runtime = pytest.importorskip("onnxruntime") if suffix == ".onnx" else None
    if recipe == "icarl":
        model = run(tiny_config(video_store, {"output": "run"}))[0] / "model"
    vidcl("export", model, f"out{suffix}")
    learner = Learner.load(model)
    path = tmp_path / "long.mp4"
    generated.write_video(path, generated.draw_clip("RedDisc", np.random.default_rng(1)) * 2)
    clips = read_clip(path, learner.config.model.segments)[None]
    if runtime:
        session = runtime.InferenceSession("out.onnx")
        probabilities = session.run(None, {"clips": clips.numpy()})[0][0]
        assert json.loads(session.get_modelmeta().custom_metadata_map["vidcl"])["classes"] == learner.classes
    else:
        probabilities = torch.export.load("out.pt2").module()(clips)[0][0].detach().numpy()
    expected = {entry["label"]: entry["score"] for entry in learner.predict(path, top_k=9)[0].top}
    assert dict(zip(learner.classes, probabilities, strict=True)) == pytest.approx(expected, abs=0.06)


def test_overrides_apply_to_a_config_object():
    config = load_config("learn", SMALL)
    assert Learner(config, {"memory.size": 7}).config.memory.size == 7
    assert Learner(config).config.memory.size == 20000


@pytest.mark.parametrize("setting", ["train.epochs=3", "train.lr=0.1", "memory.selector=herding", "model.tail=adapter"])
def test_the_frozen_recipe_refuses_settings_that_do_nothing(vidcl, model, shapes, setting):
    key = setting.partition("=")[0]
    assert f"does not use {key}" in vidcl("learn", "new", shapes / "videos", *SMALL_WORDS, setting, fails=True)
    assert key in vidcl("learn", model, shapes / "videos", setting, fails=True)


def test_a_full_bank_says_what_it_dropped_and_takes_those_clips_again(vidcl, model, shapes, tmp_path):
    february = month(shapes, tmp_path / "february", FEBRUARY)
    report = vidcl("learn", model, february, "memory.size=20")
    assert "lost clips: 1 of GreenBar, 1 of RedDisc, 1 of BlueDisc, 1 of RedBar" in report
    assert "from 20 clips" in vidcl("inspect", model)
    assert "Learnt 2 clips" in vidcl("learn", model, february, "memory.size=99")
    assert "from 22 clips" in vidcl("inspect", model)


def test_calibrating_does_not_use_up_the_undo(vidcl, model, shapes, tmp_path):
    vidcl("learn", model, month(shapes, tmp_path / "february", FEBRUARY))
    vidcl("calibrate", model, shapes / "videos")
    assert "8 held-out clips" in vidcl("inspect", model)
    assert "with 2 classes" in vidcl("undo", model)


def test_an_update_that_fails_leaves_the_learner_as_it_was(video_store, shapes, tmp_path, monkeypatch):
    folder, _ = run(tiny_config(video_store, {"output": str(tmp_path / "run"), "data.classes": 3}))
    learner, files = Learner.load(folder / "model"), sorted(shapes.glob("videos/*/*g08*"))
    before = learner.predict(files)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(NearestMean, "fit", lambda *_: 1 / 0)
        learner.learn(shapes / "videos")
    assert learner.predict(files) == before
    assert len(learner.learn(shapes / "videos").new_classes) == 3


def test_threads_that_predict_never_change_the_model(video_store, shapes, tmp_path):
    folder, _ = run(tiny_config(video_store, {"output": str(tmp_path / "run")}))
    learner, file = Learner.load(folder / "model"), next(shapes.glob("videos/*/*g08*"))
    alone = learner.predict(file)
    norm = next(layer for layer in learner.state.network.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    both_inside, first_done = threading.Barrier(2), threading.Event()

    def let_one_thread_finish_first(*_):
        if both_inside.wait(30):
            first_done.wait(30)

    def predict():
        predictions = learner.predict(file)
        first_done.set()
        return predictions

    hook = norm.register_forward_pre_hook(let_one_thread_finish_first)
    with ThreadPoolExecutor(2) as threads:
        assert [job.result() for job in [threads.submit(predict), threads.submit(predict)]] == [alone, alone]
    hook.remove()
    assert not norm.training
    assert learner.predict(file) == alone


def test_a_timeline_covers_a_held_last_frame(model, tmp_path):
    frames = [Image.fromarray(frame) for frame in generated.draw_clip("RedDisc", np.random.default_rng(0))[:3]]
    frames[0].save(tmp_path / "held.webp", save_all=True, append_images=frames[1:], duration=[1000, 1000, 4000])
    timeline = Learner.load(model).predict(tmp_path / "held.webp", window=2)
    assert [(p.start, p.end) for p in timeline] == [(0, 2), (2, 4), (4, 6)]
