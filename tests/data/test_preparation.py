import json
import shutil

import pytest
import videos
from support import arguments

from vidcl.data import preparation
from vidcl.data.store import Store
from vidcl.files import LOCK_NAME


@pytest.fixture
def copy(shapes, tmp_path):
    return shutil.copytree(shapes, tmp_path / "copy")


def ucf(folder, out="store"):
    return "prepare", "ucf101", "--videos", folder / "videos", "--splits", folder / "splits", "--out", out


def test_a_partial_copy_is_prepared_reported_and_completed_later(vidcl, shapes, copy, tmp_path):
    shutil.rmtree(copy / "videos" / "BlueBar")
    next((copy / "videos" / "RedBar").glob("*g01*")).unlink()
    printed = vidcl(*ucf(copy))
    assert "not found: 7 train, 2 test; 1 classes wholly" in printed
    assert "RedBar lacks 1 train" in printed
    assert Store(tmp_path / "store").summary()["partial"]
    vidcl(*ucf(shapes))
    vidcl(*ucf(shapes, "fresh"))
    assert Store(tmp_path / "store").fingerprint == Store(tmp_path / "fresh").fingerprint


def test_a_finished_store_is_never_shrunk_or_replaced(vidcl, copy, tmp_path):
    vidcl(*ucf(copy))
    before = (tmp_path / "store" / "clips.h5").read_bytes()
    assert "other settings" in vidcl(*ucf(copy), "--frames", "all", fails=True)
    shutil.rmtree(copy / "videos" / "BlueBar")
    assert "would drop" in vidcl(*ucf(copy), fails=True)
    assert "holds other files" in vidcl(*ucf(copy, copy), fails=True)
    assert (tmp_path / "store" / "clips.h5").read_bytes() == before


def test_an_unreadable_video_is_named_and_the_rest_are_stored(vidcl, copy, tmp_path):
    next((copy / "videos" / "RedBar").glob("*g01*")).write_text("not a video")
    assert "v_RedBar_g01_c01: not a readable video" in vidcl(*ucf(copy), "--frames", 3, fails=True)
    assert Store(tmp_path / "store").index["frames"].tolist() == [3] * 47
    assert "v_RedBar_g01_c01" in vidcl("inspect", "store", "--sheet", "sheet.png")
    assert (tmp_path / "sheet.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_is_written_when_no_video_is_found(vidcl, copy, tmp_path):
    shutil.rmtree(copy / "videos")
    (copy / "videos").mkdir()
    assert "None of the 48 listed clips" in vidcl(*ucf(copy), fails=True)
    assert not (tmp_path / "store").exists()


def test_an_interrupted_preparation_resumes(vidcl, shapes, tmp_path, monkeypatch):
    real, asked = preparation.run_jobs, []

    def interrupted(jobs, *settings):
        asked.append(len(jobs))
        yield from real(jobs[:20], *settings)
        if len(jobs) > 20:
            raise KeyboardInterrupt

    vidcl(*ucf(shapes, "unbroken"))
    monkeypatch.setattr(preparation, "run_jobs", interrupted)
    monkeypatch.setattr(preparation, "PART_SECONDS", 0)
    vidcl(*ucf(shapes), fails=True)
    assert "did not finish" in vidcl("inspect", "store", fails=True)
    min((tmp_path / "store" / "parts").iterdir()).write_bytes(b"damaged")
    vidcl(*ucf(shapes), fails=True)
    vidcl(*ucf(shapes))
    assert asked == [48, 29, 9]
    assert Store(tmp_path / "store").fingerprint == Store(tmp_path / "unbroken").fingerprint
    assert {path.name for path in (tmp_path / "store").iterdir()} <= {"clips.h5", LOCK_NAME}


def test_small_images_are_stored_without_loss(image_store):
    from PIL import Image

    store = Store(image_store)
    original = Image.open(image_store.parent / "files" / store.names[5])
    assert store.coded(5).blobs == [original.tobytes()]


@pytest.mark.parametrize(("flags", "clips"), [((), 8), (("--untrimmed",), 4)])
def test_activitynet_from_videos_to_results(vidcl, tmp_path, flags, clips):
    database = {}
    for number in range(4):
        videos.write(tmp_path / "videos" / f"v_{number:011d}.mp4", first=50 * number)
        notes = [{"label": "ab"[number % 2], "segment": segment} for segment in ([0, 1], [1, 2.5])]
        database[f"{number:011d}"] = {"subset": ["training", "validation"][number // 2], "annotations": notes}
    (tmp_path / "a.json").write_text(json.dumps({"database": database}))
    vidcl("prepare", "activitynet", "--videos", "videos", "--annotations", "a.json", "--out", "store", *flags)
    vidcl("train", *arguments(tmp_path / "store", {"data.tasks": 2, "output": "run"}))
    data = json.loads((tmp_path / "run" / "results.json").read_text())["data"]
    assert data["train_clips"] + data["test_clips"] == clips
    assert data["split"].endswith("untrimmed") == bool(flags)
    assert data["evaluated_on"].startswith("val")
