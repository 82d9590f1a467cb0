import json
import pickle
import shutil

import pytest
from support import arguments, tiny_config

from vidcl import __version__
from vidcl.benchmark.run import run
from vidcl.config import load_config
from vidcl.data.preparation import prepare
from vidcl.data.sources import ucf101
from vidcl.engine.training import Training


def test_the_demo_remembers_what_finetuning_forgets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, demo = run(load_config("demo"))
    _, finetuned = run(load_config("demo", ["method=finetune", "regularizers=none", "train.epochs=4"]))
    assert demo["final_accuracy"] > 80 > 45 > finetuned["final_accuracy"]
    assert demo["forgetting"] < 20 < 80 < finetuned["forgetting"]
    assert set(demo["readouts"]) == {"linear", "nme"}
    assert demo["memory_bytes"] == next((folder / "model").glob("memory-*.h5")).stat().st_size
    expected = {"results.json", "run.json", "config.yaml", "model", "accuracy.png", "accuracy_matrix.png", "log.jsonl"}
    assert {path.name for path in folder.iterdir()} - {".lock"} == expected


def test_a_run_folder_belongs_to_one_config_and_one_data_set(vidcl, video_store, image_store, tmp_path):
    store = shutil.copytree(video_store, tmp_path / "videos")
    first = vidcl("train", *arguments(store, {"output": "run"}))
    before = (tmp_path / "run" / "results.json").read_bytes()
    assert vidcl("train", *arguments(store, {"output": "run", "train.workers": 3})) == first
    assert vidcl("train", "run/config.yaml") == first
    assert "seed: 0 -> 1" in vidcl("train", *arguments(store, {"output": "run", "seed": 1}), fails=True)
    assert "not a run" in vidcl("train", *arguments(store, {"output": "videos"}), fails=True)
    shutil.copy(image_store / "clips.h5", tmp_path / "other.h5")
    (tmp_path / "other.h5").replace(store / "clips.h5")
    assert "has changed" in vidcl("train", *arguments(store, {"output": "run"}), fails=True)
    assert (tmp_path / "run" / "results.json").read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"memory.size": 5}, "The least is 6"),
        ({"data.tasks": 7}, "6 classes"),
        ({"data.root": "nowhere"}, "No prepared data at nowhere"),
        ({"train.epocs": 1}, "train.epochs"),
    ],
)
def test_a_refused_run_leaves_nothing_behind(vidcl, video_store, tmp_path, changes, cause):
    assert cause in vidcl("train", *arguments(video_store, changes), fails=True)
    assert not list(tmp_path.iterdir())


def test_divergence_stops_the_run_and_keeps_the_checkpoint(vidcl, video_store, tmp_path, monkeypatch):
    real = Training.take_step

    def poisoned(training, plan):
        if (training.task.index, training.done) == (1, 2):
            training.task.network.head.bias.data[0] = float("nan")
        return real(training, plan)

    command = "train", *arguments(video_store, {"output": "run", "train.checkpoint_seconds": 0})
    with monkeypatch.context() as patch:
        patch.setattr(Training, "take_step", poisoned)
        assert "task 2, epoch 1, step 3" in vidcl(*command, fails=True)
    vidcl(*command)
    resumed = json.loads((tmp_path / "run" / "results.json").read_text())
    _, unbroken = run(tiny_config(video_store))
    assert (resumed["readouts"], resumed["feature_drift"]) == (unbroken["readouts"], unbroken["feature_drift"])


def test_a_task_file_sets_the_tasks_and_its_leak_is_counted(shapes, tmp_path):
    def clip(label, group, number):
        name = f"v_{label}_g0{group}_c0{number}"
        shutil.copy(shapes / "videos" / label / f"v_{label}_g0{group + number}_c01.mp4", tmp_path / f"{name}.mp4")
        return name

    order = [["RedBar", "BlueBar"], ["Absent"], ["RedDisc"]]
    tasks = {
        split: [{label: [clip(label, *at) for at in clips if label != "Absent"] for label in task} for task in order]
        for split, clips in {"train": [(1, 1)], "test": [(1, 2), (1, 3), (4, 1)]}.items()
    }
    (tmp_path / "tasks.pkl").write_bytes(pickle.dumps(tasks))
    prepare(ucf101.read(tmp_path, tmp_path / "tasks.pkl"), tmp_path / "store")
    _, results = run(tiny_config(tmp_path / "store", {"data.tasks": None, "output": str(tmp_path / "run")}))
    assert (results["classes"], results["task_sizes"]) == (["RedBar", "BlueBar", "RedDisc"], [2, 1])
    assert results["split"] == "vCLIMB tasks.pkl"
    assert results["data"]["shared_with_train"] == {"source_videos": 3, "test_clips": 6}
    assert results["memory_holds_all_clips"]


def test_the_version_is_printed(vidcl):
    assert vidcl("--version") == f"vidcl {__version__}\n"


def test_joint_learns_every_class_at_once(video_store, tmp_path):
    _, results = run(tiny_config(video_store, {"method": "joint", "output": str(tmp_path)}))
    assert (results["task_sizes"], results["forgetting"], results["memory_bytes"]) == ([6], 0, 0)


def test_tensorboard_gets_losses_and_accuracies(video_store, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    _, results = run(tiny_config(video_store, {"train.tensorboard": True, "output": str(tmp_path)}))
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert len(logged.Scalars("train/loss")) == 3
    assert logged.Scalars("accuracy/nme")[-1].value == pytest.approx(results["final_accuracy"])
