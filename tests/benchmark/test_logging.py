import json
import re
import sys
from types import SimpleNamespace

import pytest
from support import ROOT, arguments, tiny_config

from vidcl.benchmark.loggers import LOGGERS
from vidcl.benchmark.run import run
from vidcl.engine.training import Training

TUNING = {"data.evaluate_on": "val", "data.tasks": 2, "train.epochs": 3, "train.milestones": [2], "regularizers": "im"}


def entries(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def validated(image_store, tmp_path_factory):
    output = str(tmp_path_factory.mktemp("run"))
    return run(tiny_config(image_store, TUNING | {"train.validate_every": 2, "output": output}))


def test_the_log_has_each_terms_loss_the_rate_and_validation(validated):
    folder, results = validated
    log = entries(folder)
    assert [(entry["task"], entry["epoch"]) for entry in log] == [(t, e) for t in (1, 2) for e in (1, 2, 3, None)]
    assert [entry["train/lr"] for entry in log[4:7]] == pytest.approx([0.03, 0.03, 0.003])
    assert ["val/loss" in entry for entry in log[4:7]] == [False, True, True]
    assert not {"loss/distillation", "val/accuracy_old"} & log[2].keys()
    last = log[6]
    assert last["train/loss"] == pytest.approx((last["loss/ce"] + last["loss/im"]) / 2 + last["loss/distillation"])
    by_task = results["readouts"]["linear"]["accuracy_matrix"][-1]
    assert [last["val/accuracy_old"], last["val/accuracy_new"]] == pytest.approx(by_task)
    assert log[7]["accuracy/nme"] == results["final_accuracy"]


def test_neither_validation_nor_a_restart_changes_the_log(validated, image_store, tmp_path, monkeypatch):
    real = Training.take_step

    def interrupted(training, plan):
        if plan.position == (1, 1):
            training.task.config.train.checkpoint_seconds = 1e9  # so the last checkpoint is within this epoch
        if plan.position == (2, 1):
            raise KeyboardInterrupt
        return real(training, plan)

    config = tiny_config(image_store, TUNING | {"train.checkpoint_seconds": 0, "output": str(tmp_path)})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "take_step", interrupted)
        run(config)
    assert len(entries(tmp_path)) == 2
    run(config.model_copy(update={"train": config.train.model_copy(update={"checkpoint_seconds": 300})}))
    unbroken = [{key: entry[key] for key in entry if not key.startswith("val/")} for entry in entries(validated[0])]
    assert entries(tmp_path) == unbroken


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"train.validate_every": 1}, "data.evaluate_on=val"), ({"train.loggers": "x"}, "logger 'x'")],
)
def test_validation_on_test_clips_and_unknown_loggers_are_refused(vidcl, image_store, tmp_path, changes, cause):
    assert cause in vidcl("train", *arguments(image_store, changes), fails=True)
    assert not list(tmp_path.iterdir())


def test_the_logger_example_works_as_printed(vidcl, image_store, tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8").partition("## Loggers")[2]
    (tmp_path / "tracking.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    calls = []
    tracker = SimpleNamespace(log=calls.append, finish=lambda: calls.append("finished"))
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(init=lambda **_: tracker))
    monkeypatch.setitem(LOGGERS, "wandb", None)
    changes = {"train.loggers": "wandb", "data.tasks": 1, "output": "run"}
    vidcl("train", *arguments(image_store, changes), "--plugin=tracking.py")
    assert calls == [*entries(tmp_path / "run"), "finished"]
