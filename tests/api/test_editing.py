import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from months import FEBRUARY, JANUARY, SMALL, month
from support import ROOT, tiny_config

from vidcl import InputError, Learner, model_folder, read_clip
from vidcl.benchmark.run import run
from vidcl.data import generated
from vidcl.seeding import stream

CLASSES = JANUARY + FEBRUARY
QUICK = SMALL | {"model.segments": 8}


@pytest.fixture(scope="module")
def learnt(shapes, tmp_path_factory):
    """A model of two updates, and the folder with their data."""
    folder, learner = tmp_path_factory.mktemp("editing"), Learner(overrides=QUICK)
    for name, classes in {"january": JANUARY, "february": FEBRUARY}.items():
        learner.learn(month(shapes, folder / name, classes, slice(4)))
        learner.save(folder / "model")
    return folder


@pytest.fixture
def model(learnt, tmp_path):
    return shutil.copytree(learnt / "model", tmp_path / "model")


@pytest.fixture(scope="module")
def probes(shapes):
    return [read_clip(path) for path in sorted(shapes.glob("videos/*/*g08*"))]


def verdicts(learner, probes):
    """Every class's probability, and the energy, for each probe."""
    return [{e["label"]: e["score"] for e in p.top} | {"": p.energy} for p in learner.predict(probes, top_k=9)]


def assert_equal_models(edited, direct, probes):
    for own, expected in zip(verdicts(edited, probes), verdicts(direct, probes), strict=True):
        assert own == pytest.approx(expected, abs=2e-3)
    assert {(c.id, c.label) for c in edited.clips()} == {(c.id, c.label) for c in direct.clips()}
    assert set(edited.state.pictures.digests) == set(direct.state.pictures.digests)


def all_bytes(*folders):
    return b"".join(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*")) if path.is_file())


PHOTOS = [generated.draw_clip(CLASSES[number % 4], stream("photo", number))[0] for number in range(12)]
NAMES = st.sampled_from("abcd")
EDITS = st.one_of(
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.sampled_from(["relabel", "learn again"]), st.integers(0, 11), NAMES),
    st.tuples(st.just("forget clip"), st.integers(0, 11), st.none()),
    st.tuples(st.just("forget class"), NAMES, st.none()),
)


@pytest.fixture(scope="module")
def blank():
    return Learner(overrides=QUICK).state


def taught(blank, labels):
    learner = Learner.__new__(Learner)
    learner._begin(blank, {})
    learner.learn([(PHOTOS[number], label, f"group {number}") for number, label in labels.items()])
    return learner


@settings(max_examples=8)
@given(st.lists(EDITS, min_size=1, max_size=4))
def test_any_edits_give_the_model_that_never_saw_the_mistakes(blank, edits):
    labels = {number: "abc"[number % 3] for number in range(12)}
    learner = taught(blank, labels)
    for kind, subject, name in edits:
        of_class = {number for number, label in labels.items() if label == subject}
        if kind == "rename" and of_class and name != subject:
            learner.rename(subject, name)
            labels |= dict.fromkeys(of_class, name)
        elif kind == "forget class" and 0 < len(of_class) < len(labels):
            learner.forget(classes=subject)
            labels = {number: label for number, label in labels.items() if label != subject}
        elif kind == "forget clip" and subject in labels and len(labels) > 1:
            learner.forget(clips=f"group {subject}")
            del labels[subject]
        elif kind == "relabel" and subject in labels:
            learner.relabel(f"group {subject}", name)
            labels[subject] = name
        elif kind == "learn again":
            learner.learn([(PHOTOS[subject], name, f"group {subject}")], relabel=True)
            labels[subject] = name
    assert_equal_models(learner, taught(blank, labels), PHOTOS[:4])


def test_the_commands_mend_a_model_and_undo_goes_back_through_them(vidcl, model, learnt, probes, tmp_path):
    steps = [verdicts(Learner.load(model), probes)]
    mended = shutil.copytree(learnt / "february", tmp_path / "mended")
    shutil.move(min((mended / "RedBar").iterdir()), mended / "BlueDisc")
    assert "--relabel" in vidcl("learn", model, mended, fails=True)
    commands = {
        ("learn", model, mended, "--relabel"): "1 clips relabelled",
        ("rename", model, "reddisc", "red disc"): "Renamed a class of 4 clips",
        ("rename", model, "GreenBar", "REDBAR"): "Merged a class of 4 clips",
        ("relabel", model, "odd", "--clips", "v_RedDisc_g01*"): "Relabelled 1 clips",
    }
    for words, report in commands.items():
        assert report in vidcl(*words)
        steps.append(verdicts(Learner.load(model), probes))
    assert Learner.load(model).classes == ["RedBar", "red disc", "BlueDisc", "odd"]
    assert [step.action for step in Learner.load(model).steps] == 3 * ["learn"] + 2 * ["rename"] + ["relabel"]
    assert "The last 5 updates can be undone" in vidcl("inspect", model)
    vidcl("undo", model)
    assert verdicts(Learner.load(model), probes) == steps[3]
    assert "can undo only 4" in vidcl("undo", model, "--steps", 5, fails=True)
    vidcl("undo", model, "--steps", 3)
    assert verdicts(Learner.load(model), probes) == steps[0]


def test_the_history_is_bounded(model, monkeypatch):
    monkeypatch.setattr(model_folder, "HISTORY", 2)
    learner = Learner.load(model)
    for name in CLASSES:
        learner.rename(name, name[::-1])
        learner.save(model)
    assert [record["classes"].count("RedBar") for record in model_folder.read_manifest(model)["history"]] == [1, 1]
    assert "RedDisc" not in (model / "model.json").read_text()


def traces(learner, clip):
    """Bytes that a model or the cache would hold of a clip."""
    state, digest = learner.state, int(clip.id, 16)
    row, stored = state.memory.digests.tolist().index(digest), state.stored_clips
    source, number = stored.locate(stored.column("digest").tolist().index(digest))
    return {
        "features": state.memory.stored_features(state.embedder)[row].half().numpy().tobytes()[:64],
        "pictures": source.blobs(number)[0][-200:],
        "digest": digest.to_bytes(8, "little"),
        "name": clip.name.rpartition("/")[2].encode(),
        "group": clip.group.encode(),
    }


def test_nothing_of_a_forgotten_clip_is_left(vidcl, shapes, tmp_path, empty_cache, monkeypatch):
    words = [f"{key}={'null' if value is None else value}" for key, value in QUICK.items()]
    vidcl("learn", "model", month(shapes, tmp_path / "january", JANUARY, slice(3)), *words)
    vidcl("rename", "model", "GreenBar", "bar")
    vidcl("upgrade", "model", "model.size=48")
    learner, model = Learner.load("model"), tmp_path / "model"
    clip, other = learner.clips()[:2]
    wanted = traces(learner, clip)
    assert all(trace in all_bytes(model) for trace in wanted.values())
    assert len(list(empty_cache.rglob(f"{clip.id}*"))) == 2
    with monkeypatch.context() as patch:  # as if it were killed before it had deleted anything
        patch.setattr(model_folder, "sweep", lambda folder: None)
        assert clip.path in vidcl("forget", model, "--clips", clip.path)
    assert "No clip of this model matches" in vidcl("forget", model, "--clips", clip.path, fails=True)
    assert [kind for kind, trace in wanted.items() if trace in all_bytes(model, empty_cache)] == []
    assert not list(empty_cache.rglob(f"{clip.id}*"))
    assert all(trace in all_bytes(model) for trace in traces(learner, other).values())
    assert "no update to undo" in vidcl("undo", model, fails=True)
    vidcl("forget", model, "--class", "RedDisc")
    assert b"RedDisc" not in all_bytes(model)


def test_clips_are_found_by_file_copy_folder_group_name_id_or_pattern(vidcl, model, learnt, tmp_path):
    listed = [json.loads(line) for line in vidcl("inspect", model, "--json").splitlines()]
    first, learner = listed[0], Learner.load(model)
    assert first["path"] == str(min((learnt / "february" / "BlueDisc").iterdir()))
    assert f"{first['id']}  BlueDisc  {first['path']}" in vidcl("inspect", model, "--clips")
    shutil.copy(first["path"], tmp_path / "copy [1].mp4")
    counts = dict.fromkeys([first["path"], "copy [1].mp4", first["name"], first["id"], first["group"]], 1)
    counts |= {learnt / "february": 8, "*_g01_*": 4, f"{learnt}/jan*/Red*": 4}
    for spec, count in counts.items():
        assert len(learner.forget(clips=spec, dry_run=True).clips) == count, spec
    before = all_bytes(model)
    assert "would forget 4 clips" in vidcl("forget", model, "--class", "redbar", "--dry-run")
    assert "Did you mean 'RedBar'" in vidcl("forget", model, "--class", "RedBer", fails=True)
    assert "matches 'gone'" in vidcl("forget", model, "--clips", first["id"], "--clips", "gone", fails=True)
    assert "Delete its folder instead" in vidcl("forget", model, "--clips", "*", fails=True)
    assert "nothing to forget" in vidcl("forget", model, fails=True)
    assert "cannot be empty" in vidcl("rename", model, "RedBar", " ", fails=True)
    assert all_bytes(model) == before
    assert "not a vidcl model" in vidcl("forget", "mistyped", "--class", "RedBar", fails=True)
    assert not (tmp_path / "mistyped").exists()


def test_segments_are_forgotten_by_their_file_wherever_it_is_now(model, shapes, tmp_path):
    shutil.copy(max((shapes / "videos" / "BlueBar").iterdir()), tmp_path / "long.mp4")
    (tmp_path / "list.csv").write_text("path,label,start,end\nlong.mp4,a,0,1\nlong.mp4,b,1,2\n")
    learner = Learner.load(model)
    learner.learn(tmp_path / "list.csv")
    assert len(learner.forget(clips=tmp_path / "long.mp4", dry_run=True).clips) == 2
    moved = (tmp_path / "long.mp4").rename(tmp_path / "moved.mp4")
    assert len(learner.forget(clips=tmp_path / "long.mp4", dry_run=True).clips) == 2
    edit = learner.forget(clips=moved)
    assert ([(c.start, c.end) for c in edit.clips], edit.removed_classes) == ([(0, 1), (1, 2)], ["a", "b"])


def test_a_shared_copy_predicts_alike_without_pictures_or_names(vidcl, model, probes, tmp_path):
    learner = Learner.load(model)
    private = traces(learner, learner.clips()[0])
    vidcl("share", model, "copy")
    assert [kind for kind, trace in private.items() if trace in all_bytes(tmp_path / "copy")] == ["features", "digest"]
    copy = Learner.load("copy")
    assert verdicts(copy, probes) == verdicts(learner, probes)
    assert not copy.learn([(probes[0], "more")]).first_pictures
    assert "holds a model already" in vidcl("share", model, "copy", fails=True)
    vidcl("forget", model, "--pictures")
    assert not list(model.glob("pictures-*"))
    assert "memory.pictures=500MB" in vidcl("upgrade", model, fails=True)


def test_a_trained_model_says_that_a_trace_stays_and_can_be_retrained(vidcl, video_store, shapes, tmp_path):
    model = run(tiny_config(video_store, {"output": "run", "method": "derpp", "memory.size": 99}))[0] / "model"
    learner, file = Learner.load(model), min((shapes / "videos" / "RedBar").iterdir())
    assert learner.learn([(file, "odd")], relabel=True).trace
    assert [clip.label for clip in learner.clips() if clip.path == str(file)] == ["odd"]
    assert "still carry a trace" in vidcl("forget", model, "--clips", file)
    assert file.stem.encode() not in all_bytes(model)
    weights = Learner.load(model).state.network.tail.state_dict()
    assert "carry no trace" in vidcl("forget", model, "--class", "RedBar", "--retrain")
    retrained = Learner.load(model)
    assert (len(retrained.classes), len(retrained.clips())) == (5, 30)
    assert not all(map(torch.equal, weights.values(), retrained.state.network.tail.state_dict().values()))
    assert len(list(model.glob("tail-*"))) == 1
    with pytest.raises(InputError, match="needs its pictures"):
        retrained.share(tmp_path / "copy")


@pytest.mark.parametrize("name", ["frozen", "run/model"])
def test_a_released_model_can_be_edited(vidcl, tmp_path, name):
    shutil.copytree(ROOT / "tests" / "formats" / "v1" / name, "model")
    clips = [json.loads(line) for line in vidcl("inspect", "model", "--json").splitlines()]
    assert f"names of {len(clips)} clips" in vidcl("forget", "model", "--clips", "*.mp4", fails=True)
    vidcl("rename", "model", clips[0]["label"], "first")
    vidcl("forget", "model", "--class", clips[-1]["label"])
    left = {clip["id"] for clip in clips if clip["label"] != clips[-1]["label"]}
    assert {clip.id for clip in Learner.load("model").clips()} == left
    assert np.isfinite(Learner.load("model").predict(PHOTOS[0])[0].score)
