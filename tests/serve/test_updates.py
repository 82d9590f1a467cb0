import io
import os
import shutil
import threading
import weakref
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import support
from months import month
from PIL import Image
from servers import clips_of, send, serving, teach, until

from vidcl import Learner
from vidcl.files import sole_writer
from vidcl.progress import tracking


def version(server):
    return server.client.get("/model").json()["version"]


def classes(server):
    return server.client.get("/model").json()["classes"]


def change(server, route, **body):
    return server.client.post(f"/review/{route}", json=body)


def encoder(server):
    return server.service.keeper.current.learner.state.fixtures.encoder


def test_updates_by_others_lose_no_request_and_keep_no_second_encoder(model, shapes):
    clip, other, done = clips_of(shapes, "BlueDisc")[5], Learner.load(model), threading.Event()
    with serving(model) as server, ThreadPoolExecutor(3) as clients:
        expected, first = {version(server): other.predict(clip)[0]}, weakref.ref(encoder(server))

        def ask():
            answers = [send(server.guest, clip)]
            while not done.wait(0.05):
                answers.append(send(server.guest, clip))
            return [*answers, send(server.guest, clip)]

        def save():
            other.save(model)
            expected[until(lambda: version(server) not in expected and version(server))] = other.predict(clip)[0]

        asking = [clients.submit(ask) for _ in range(3)]
        try:
            other.learn([(file, "BlueDisc") for file in clips_of(shapes, "BlueDisc")[:3]])
            save()
            assert encoder(server) is first()
            other.upgrade(overrides={"model.segments": 16})
            save()
        finally:
            done.set()
        answers = [answer.raise_for_status().json() for each in asking for answer in each.result()]
        until(lambda: first() is None)
    assert len({answer["version"] for answer in answers}) > 1 and answers[-1]["label"] == "BlueDisc"
    for answer in answers:
        own = expected[answer["version"]]
        assert (answer["label"], answer["score"]) == (own.label, pytest.approx(own.score, abs=1e-4))


def test_a_damaged_folder_leaves_the_loaded_model_answering(model, shapes):
    manifest, clip = (model / "model.json").read_bytes(), clips_of(shapes, "RedDisc")[0]
    with serving(model) as server:
        (model / "model.json").write_bytes(manifest[:100])
        until(lambda: server.guest.get("/health").json()["status"] == "stale")
        assert send(server.guest, clip).json()["label"] == "RedDisc"
        assert "is damaged" in server.client.get("/review/overview").json()["detail"]
        (model / "model.json").write_bytes(manifest)
        until(lambda: server.guest.get("/health").json()["status"] == "ok")
        with sole_writer(model):
            assert "Another vidcl process" in change(server, "rename", old="RedDisc", new="Ball").json()["detail"]
        shutil.rmtree(model)
        assert change(server, "rename", old="RedDisc", new="Ball").status_code == 409
        assert not model.exists()


def test_teaching_editing_and_undoing_reach_the_folder(model, shapes):
    blue = clips_of(shapes, "BlueDisc")
    with serving(model, false_alarms=0.2) as server:
        first = version(server)
        (damaged := model.parent / "damaged.mp4").write_bytes(b"no video")
        assert "damaged.mp4: " in teach(server.client, [blue[0], damaged], "blue").json()["detail"]
        assert teach(server.client, blue[:3], ["one", "two"]).status_code == 400
        assert version(server) == first
        assert teach(server.client, blue[:3], "blue").json()["new_classes"] == ["blue"]
        assert send(server.guest, blue[5]).json()["label"] == "blue"
        learnt = server.client.get("/review/clips", params={"label": "blue"}).json()
        assert {clip["path"] for clip in learnt} == {file.name for file in blue[:3]}
        change(server, "rename", old="blue", new="a/b <i>").raise_for_status()
        change(server, "relabel", labels={learnt[0]["id"]: "greenbar"}).raise_for_status()
        overview = server.client.get("/review/overview").json()
        assert {each["name"]: each["clips"] for each in overview["classes"]} == {
            "GreenBar": 7,
            "RedDisc": 6,
            "a/b <i>": 2,
        }
        assert [step["action"] for step in overview["steps"]] == ["learn", "learn", "rename", "relabel"]
        assert learnt[0]["id"] == server.client.get("/review/audit").json()[0]["id"]
        assert "has changed since" in change(server, "undo", version=first).json()["detail"]
        for _ in range(2):
            change(server, "undo", version=version(server)).raise_for_status()
        assert "cannot learn a class from its name" in change(server, "classes", name="waving").json()["detail"]
        assert server.guest.get("/model").json()["false_alarms"] == 0.2
    saved = Learner.load(model)
    assert (saved.classes, saved.config.false_alarms) == (["GreenBar", "RedDisc", "blue"], 0.05)


def test_forgetting_shows_first_what_goes_and_leaves_nothing(model, january, shapes, temporary, empty_cache):
    file = clips_of(shapes, "BlueDisc")[0]
    with serving(model) as server:
        teach(server.client, [file], "blue").raise_for_status()
        (clip,) = server.client.get("/review/clips", params={"label": "blue"}).json()
        pictures = f"/review/clips/{clip['id']}/pictures"
        strip = server.client.get(pictures).json()
        shown = np.asarray(Image.open(io.BytesIO(b64decode(strip["jpeg"]))))
        assert shown.shape == (strip["frames"] * 64, 80, 3) and shown[32, 40].argmax() == 2
        for not_an_id in ("*", str(january.parent / "clips"), file.name):
            assert change(server, "forget", clips=[not_an_id], version=version(server)).status_code == 404
            assert change(server, "relabel", labels={not_an_id: "RedDisc"}).status_code == 404
        plan = change(server, "forget", clips=[clip["id"]]).json()
        assert (plan["edit"]["clips"], plan["edit"]["removed_classes"]) == ([clip], ["blue"])
        assert change(server, "forget", clips=[clip["id"]], version="another").status_code == 409
        assert "blue" in classes(server) and list(empty_cache.rglob(f"{clip['id']}*"))

        earlier = weakref.ref(server.service.keeper.current.learner.state)
        change(server, "forget", clips=[clip["id"]], version=plan["version"]).raise_for_status()
        assert "blue" not in classes(server) and server.client.get(pictures).json() is None
        assert change(server, "undo", version=version(server)).status_code == 409
        until(lambda: earlier() is None)
        assert not server.service.keeper.current.learner.state.fixtures.feed._shelf._resident
        if psutil.LINUX:  # a deleted file lives on for as long as it is open
            targets = lambda: [os.path.realpath(each) for each in os.scandir("/proc/self/fd")]  # noqa: E731
            until(lambda: not [path for path in targets() if str(model) in path and path.endswith("(deleted)")])
        assert not list(empty_cache.rglob(f"{clip['id']}*"))
        left = [path for folder in (temporary, model) for path in folder.rglob("*") if path.is_file()]
        assert not [path for path in left if path.is_relative_to(temporary) or file.stem.encode() in path.read_bytes()]


def test_the_pool_is_reached_only_through_the_ids_of_suggestions(model, shapes, tmp_path):
    pool = month(shapes, tmp_path / "pool", ["BlueDisc", "RedDisc"], slice(5, 8))
    (pool / "damaged.mp4").write_bytes(b"no video")
    with serving(model, pool=pool) as server:
        suggested = lambda: server.client.get("/review/suggestions").json().get("suggestions")  # noqa: E731
        found = until(suggested)
        assert len(found) == 5 and str(tmp_path) not in str(found)  # one is learnt already
        blue = [each["id"] for each in found if each["path"].startswith("BlueDisc")]
        assert server.client.get(f"/review/pool/{blue[0]}/pictures").json()["frames"] == 16
        for path in (found[0]["path"], str(pool / found[0]["path"])):
            assert change(server, "pool/learn", labels={path: "blue"}).status_code == 404
        assert change(server, "pool/learn", labels=dict.fromkeys(blue, "blue")).json()["clips"] == 3
        assert {each["label"] for each in until(suggested)} == {"RedDisc"}
        assert server.client.get(f"/review/pool/{blue[0]}/pictures").status_code == 404


def test_stopping_interrupts_a_long_survey_and_a_long_change(model, shapes, tmp_path, monkeypatch, caplog):
    def endless(*_, **__):
        with tracking("Encoding", 10**9) as advance:
            while not threading.Event().wait(0.01):
                advance(1)

    monkeypatch.setattr(Learner, "suggest", endless)
    monkeypatch.setattr(Learner, "learn", endless)
    monkeypatch.setattr("vidcl.serve.looking.SURVEY_WAIT_SECONDS", 0.05)
    monkeypatch.setattr("vidcl.serve.running.GRACE_SECONDS", 0)
    before = sorted(model.iterdir())
    with serving(model, pool=tmp_path) as server, ThreadPoolExecutor() as clients:
        teaching = clients.submit(teach, server.client, clips_of(shapes, "BlueDisc")[:1], "blue")
        for route in ("suggestions", "status"):
            progress = until(lambda route=route: server.client.get(f"/review/{route}").json()["progress"])
            assert progress["total"] == 10**9
        server.stop()
        assert teaching.result().json() == {"detail": "The server is stopping."}
    assert not [each for each in threading.enumerate() if each.name.startswith(("vidcl-suggesting", "vidcl-changing"))]
    assert sorted(model.iterdir()) == before and "Traceback" not in caplog.text


def test_a_trained_model_is_served_and_taught_too(shapes, tmp_path):
    settings = {key: value for key, value in support.TINY.items() if key != "data.tasks"} | {"memory.size": 12}
    learner = Learner(support.EMPTY, settings)
    learner.learn(month(shapes, tmp_path / "clips", ["RedDisc", "GreenBar"], slice(2)))
    learner.save(tmp_path / "model")
    blue = clips_of(shapes, "BlueDisc")
    with serving(tmp_path / "model") as server:
        teach(server.client, blue[:2], "blue").raise_for_status()
        seen = send(server.client, blue[-1], "/review/look").json()
        exemplar = server.client.get("/review/overview").json()["classes"][-1]["exemplars"][0]
        assert server.client.get(f"/review/clips/{exemplar['id']}/pictures").json()["frames"]
    assert seen["score"] == pytest.approx(Learner.load(tmp_path / "model").predict(blue[-1])[0].score, abs=1e-4)
    assert "unknown" not in seen and len(seen["nearest"]) == 4
