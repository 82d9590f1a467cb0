"""`audit`, `suggest` and `learn --unlabelled`, from files. What they choose is tested in tests/readouts."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from months import SMALL, SMALL_WORDS
from PIL import Image
from support import tiny_config

from vidcl import InputError, Learner
from vidcl.seeding import stream

KINDS = ["=ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew"]
TINTS = {"red": (90, -60, -60)}  # a kind that is like none of those
QUICK = {"memory.pictures": 0, "model.segments": 4, "model.keyframes": 1}


def draw(folder, kinds, numbers, by_class=True):
    """Pictures of coarse blocks. Those of a kind share a pattern."""
    for kind in kinds:
        for number in numbers:
            blocks = stream(kind).uniform(30, 225, (8, 8, 3)) + stream(kind, number).normal(0, 35, (8, 8, 3))
            blocks += TINTS.get(kind, 0)
            path = folder / kind / f"{number}.png" if by_class else folder / f"{kind}_{'abcdefghijklmnop'[number]}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(blocks.clip(0, 255).astype(np.uint8)).resize((32, 32), Image.Resampling.NEAREST).save(path)
    return folder


def grouped(folder):
    """The pictures as (clip, label, group), each a recording of its own."""
    return [(path, path.parent.name, f"{path.parent.name} {path.stem}") for path in sorted(folder.glob("*/*"))]


def new_learner():
    return Learner(overrides=SMALL | QUICK)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`model` has learnt `data`, in which `cedar/wrong.png` is a birch and `elm/copy.bmp` is `birch/0.png`."""
    folder = tmp_path_factory.mktemp("labels")
    data = draw(folder / "data", KINDS[:4], range(8))
    (data / "birch" / "7.png").rename(data / "cedar" / "wrong.png")
    Image.open(data / "birch" / "0.png").save(data / "elm" / "copy.bmp")
    Image.open(data / "cedar" / "0.png").save(data / "cedar" / "again.bmp")
    (learner := new_learner()).learn(grouped(data))
    learner.save(folder / "model")
    return folder


def test_audit_ranks_every_clip_and_its_findings_can_be_mended(folder):
    learner = Learner.load(folder / "model")
    weights = learner.state.readouts.main.weight
    findings = learner.audit()
    assert learner.state.readouts.main.weight is weights
    assert {finding.id for finding in findings} == {clip.id for clip in learner.clips()}
    copy, original, wrong = learner.audit(3)
    assert (Path(copy.path).name, copy.label, copy.suggested, copy.copy_of.id) == (
        "copy.bmp",
        "elm",
        "birch",
        original.id,
    )
    assert (Path(wrong.path).name, wrong.label, wrong.suggested, wrong.copy_of) == ("wrong.png", "cedar", "birch", None)
    assert wrong.held_out and wrong.score > 0.5
    learner.relabel([copy.id, wrong.id], "birch")
    assert not [each for each in learner.audit() if each.is_contradicted or each.suggested != each.label]


def test_the_audit_command(vidcl, folder):
    report = vidcl("audit", folder / "model")
    assert "Checked 34 clips: 2 have a near copy under another label, and 1 more" in report
    assert "wrong.png: labelled 'cedar', looks like 'birch'" in report
    assert report.count("again.bmp") == 1
    assert len(vidcl("audit", folder / "model", "--count", 7).splitlines()) == 1 + 7
    ranked = [json.loads(line) for line in vidcl("audit", folder / "model", "--json").splitlines()]
    assert len(ranked) == 34 and ranked[0]["copy_of"]["label"] == ranked[0]["suggested"] == "birch"


def test_a_trained_model_is_audited_on_its_memory_and_one_without_clips_is_refused(folder, image_store):
    learner = Learner(tiny_config(image_store, {"model.head": "growing"}))
    with pytest.raises(InputError, match="no labelled clips"):
        learner.audit()
    with pytest.raises(InputError, match="not learnt any class"):
        learner.suggest(folder / "data")
    learner.learn(folder / "data")
    findings = learner.audit()
    assert len(findings) == 12 and not any(finding.held_out for finding in findings)
    forgetful = Learner(tiny_config(image_store, {"method": "finetune", "model.head": "growing"}))
    forgetful.learn(folder / "data")
    with pytest.raises(InputError, match="keeps no clips"):
        forgetful.audit()
    assert len(forgetful.suggest(image_store.parent / "files" / "test", count=3)) == 3


def test_suggest_leaves_out_what_is_known_and_clusters_a_new_class(folder, tmp_path, capsys):
    pool = draw(tmp_path / "pool", [*KINDS[:4], *TINTS], range(8, 14), by_class=False)
    shutil.copy(folder / "data" / "elm" / "1.png", pool / "learnt.png")
    shutil.copy(pool / "elm_i.png", pool / "twice.png")
    (pool / "broken.mp4").write_bytes(b"no video")
    learner = Learner.load(folder / "model")
    everything = learner.suggest(pool, count=99)
    assert "broken.mp4" in capsys.readouterr().err
    assert len(everything) == 30 and learner.suggest(pool, count=5) == everything[:5]
    first, (prediction,) = everything[0], learner.predict(everything[0].path)
    assert (first.label, first.score) == (prediction.label, pytest.approx(prediction.score, abs=1e-3))
    clusters = {(each.cluster, Path(each.path).name[:3]) for each in everything if each.cluster}
    assert clusters == {(1, "red")} and everything[0].cluster == 1
    assert learner.suggest(folder / "data", frame_folders=False) == []
    with pytest.raises(InputError, match="No clip of the pool could be read"):
        learner.suggest(pool / "broken.mp4")


def test_a_filled_in_list_of_suggestions_is_learnt(vidcl, folder, tmp_path):
    shutil.copytree(folder / "model", "model")
    draw(tmp_path / "-pool, é", ["=ash", "red"], range(8, 12), by_class=False)
    (tmp_path / "lists").mkdir()
    assert "New class 1? 4 unknown clips" in vidcl("suggest", "model", "./-pool, é", "--csv", "lists/next.csv")
    assert "may hold labels" in vidcl("suggest", "model", "./-pool, é", "--csv", "lists/next.csv", fails=True)
    assert "'label' is empty" in vidcl("learn", "model", "lists/next.csv", fails=True)
    header, *rows = csv.reader(Path("lists/next.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {guess for *_, guess in rows} == {"'=ash", "new class 1"}
    with Path("lists/next.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([path, Path(path).stem[:-2], guess] for path, _, guess in rows[1:])])
    assert "Learnt 7 clips. model has 5 classes." in vidcl("learn", "model", "lists/next.csv")
    (tmp_path / "-pool, é" / "empty.mp4").touch()
    printed = vidcl("suggest", "model", "./-pool, é", "--json", fails=True)
    assert Path(json.loads(printed.splitlines()[0])["path"]).name == Path(rows[0][0]).name
    assert "7 clips that are learnt already" in printed and "empty.mp4: an empty file" in printed


def test_a_pool_changes_the_model_until_it_is_forgotten(tmp_path):
    pool, learner = draw(tmp_path / "pool", KINDS, range(2, 10), by_class=False), new_learner()
    learner.learn(grouped(draw(tmp_path / "data", KINDS, range(2))))
    without = learner.state.readouts.main.weight
    update = learner.learn(unlabelled=pool)
    assert update.unlabelled == 64 and not [sentence for sentence in update.advice if "not used" in sentence]
    assert not torch.allclose(learner.state.readouts.main.weight, without, atol=1e-3)
    learner.forget(clips=pool)
    assert torch.equal(learner.state.readouts.main.weight, without)


def test_learn_says_why_it_leaves_a_pool_aside(vidcl, tmp_path):
    data, pool = draw(tmp_path / "data", KINDS, range(1)), draw(tmp_path / "pool", ["oak"], range(1, 6), by_class=False)
    report = vidcl("learn", "model", data, "--unlabelled", pool, *SMALL_WORDS)
    assert "kept, but not used for now: it has too few clips like those of" in report
