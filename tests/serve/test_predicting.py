import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPResponse
from urllib.parse import urlsplit

import psutil
import pytest
import videos
from PIL import Image
from servers import PATIENCE, clips_of, send, until

from vidcl import Learner
from vidcl.data.decoding.jobs import Job, Settings, run_job
from vidcl.serve import Limits


@pytest.fixture(scope="module")
def learner(january):
    return Learner.load(january)


@pytest.fixture
def clip(shapes):
    return clips_of(shapes, "RedDisc")[-1]


@pytest.fixture
def limit(server, monkeypatch):
    def change(**limits):
        for part in (server.service.reception, server.service.predictor):
            monkeypatch.setattr(part, "_limits", replace(Limits(), **limits))

    return change


def begun(server, *headers, body=b""):
    """A connection on which a request to predict has been started, and not finished."""
    address = urlsplit(server.url)
    connection = socket.create_connection((address.hostname, address.port), PATIENCE)
    connection.sendall("\r\n".join(["POST /predict HTTP/1.1", "Host: localhost", *headers, "", ""]).encode() + body)
    return closing(connection)


def reply_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def hold_the_encoder(server, until_waiting):
    predictor = server.service.predictor
    predictor._runner.start(lambda: until(lambda: len(predictor._questions) == until_waiting))


def assert_same(answer, prediction):
    assert (answer["label"], answer["unknown"]) == (prediction.label, prediction.unknown)
    assert answer["energy"] == pytest.approx(prediction.energy, abs=1e-3)
    assert answer["top"] == [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in prediction.top]


def test_any_way_of_sending_a_file_gives_the_answer_of_predict(server, learner, clip, tmp_path):
    Image.fromarray(videos.numbered(3)).save(picture := tmp_path / "still.png")
    for file in (clip, picture):
        (expected,), content = learner.predict(file), file.read_bytes()
        assert_same(named := send(server.guest, file).json(), expected)
        assert_same(send(server.guest, ("blob", content)).json(), expected)
        assert_same(server.guest.post("/predict", content=content).json(), expected)
        assert named["path"] == file.name
    assert send(server.guest, ("../../Köln 1.MP4", clip.read_bytes())).json()["path"] == "Köln 1.MP4"


def test_health_model_and_openapi_describe_the_server_and_name_no_path(server, january):
    health, model, openapi = (server.guest.get(path) for path in ("/health", "/model", "/openapi.json"))
    assert health.json() == {"status": "ok", "version": model.json()["version"], "waiting": 0}
    assert (model.json()["classes"], model.json()["clips"]) == (["GreenBar", "RedDisc"], 12)
    assert "multipart/form-data" in openapi.json()["paths"]["/predict"]["post"]["requestBody"]["content"]
    assert str(january.parent) not in model.text + openapi.text
    assert {server.client.get(path).status_code for path in ("/docs", "/redoc")} == {404}


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answer(server, learner, shapes, monkeypatch):
    files = [*clips_of(shapes, "RedDisc")[:3], *clips_of(shapes, "GreenBar")[:3]]
    expected, sizes, real = learner.predict(files, nearest=2), [], Learner.predict

    def counting(self, clips, *others, **options):
        sizes.append(len(clips))
        return real(self, clips, *others, **options)

    monkeypatch.setattr(Learner, "predict", counting)
    hold_the_encoder(server, until_waiting=len(files))
    with ThreadPoolExecutor(len(files)) as clients:
        answers = list(clients.map(lambda n: send(server.client, files[n], top_k=1 + n % 2, nearest=n % 3), range(6)))
    assert sizes == [len(files)]
    for number, (answer, own) in enumerate(zip((each.json() for each in answers), expected, strict=True)):
        assert_same(answer, replace(own, top=own.top[: 1 + number % 2]))
        assert [each["id"] for each in answer.get("nearest", [])] == [each.id for each in own.nearest[: number % 3]]


def test_a_clip_that_fails_in_the_model_fails_no_other_request(server, shapes, monkeypatch, caplog):
    files, real = clips_of(shapes, "RedDisc")[:3], Learner.predict
    faulty = run_job(Job(files[1]), Settings(1))[0].clip.digest

    def failing(self, clips, *others, **options):
        if faulty in [clip.digest for clip in clips]:
            raise RuntimeError("a secret cause")
        return real(self, clips, *others, **options)

    monkeypatch.setattr(Learner, "predict", failing)
    hold_the_encoder(server, until_waiting=len(files))
    with ThreadPoolExecutor(len(files)) as clients:
        answers = list(clients.map(lambda file: send(server.guest, file), files))
    assert [answer.status_code for answer in answers] == [200, 500, 200]
    assert "a secret cause" in caplog.text and "secret" not in answers[1].text


def test_damaged_files_are_refused_by_name_and_leave_nothing(server, clip, temporary):
    content = clip.read_bytes()
    playlist = f"ffconcat version 1.0\nfile '{clip}'\n".encode()
    damaged = {"cut.mp4": content[:900], "text.mp4": b"hello", "empty.mp4": b"", "no.png": content, "a.txt": playlist}
    for name, bad in damaged.items():
        answer = send(server.guest, (name, bad))
        assert answer.status_code == 422 and answer.json()["detail"].startswith(f"{name}: ")
        assert str(temporary) not in answer.text
    assert send(server.guest, clip).json()["label"] == "RedDisc"
    assert not list(temporary.iterdir())


def test_it_goes_on_when_its_decoding_processes_die(server, clip):
    for worker in server.service.predictor._team._workers:
        psutil.Process(worker.start().pid).kill()
    assert send(server.guest, clip).json()["label"] == "RedDisc"


def test_a_request_cannot_name_a_file_for_the_server_to_read(server, clip):
    forms = [{field: (None, str(clip))} for field in ("file", "path", "url")]
    answers = [server.guest.post("/predict", files=form) for form in forms]
    answers += [server.guest.post("/predict", json={"path": str(clip)}), server.guest.post(f"/predict?file={clip}")]
    assert [answer.status_code for answer in answers] == [400, 400, 400, 415, 400]
    assert all("opens no path" in answer.text for answer in answers)


def test_malformed_requests_get_a_sentence(server, clip):
    assert "top_k: " in send(server.guest, clip, top_k=0).json()["detail"]
    assert "Too many files" in server.guest.post("/predict", files=[("file", ("a.mp4", b"1"))] * 2).json()["detail"]
    broken = server.guest.post("/predict", content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"})
    assert broken.status_code == 400
    assert server.client.post("/review/rename", json={"old": "a" * 2**20, "new": "b"}).status_code == 413


def test_a_large_upload_is_refused_before_it_has_arrived(server, limit, temporary):
    limit(upload_bytes=5000)
    with begun(server, "Content-Length: 5001") as connection:
        assert reply_on(connection) == (413, '{"detail": "The upload is larger than the limit of 0.005 MB."}')
    with begun(server, "Transfer-Encoding: chunked", body=b"2000\r\n" + bytes(0x2000) + b"\r\n") as connection:
        assert reply_on(connection)[0] == 413
    assert send(server.guest, ("large.mp4", bytes(3_000_000))).status_code == 413
    assert not list(temporary.iterdir())


def test_long_and_slow_videos_are_refused(server, clip, limit):
    limit(clip_seconds=1.5)
    assert "it lasts 2.0 s, and the limit is 1.5 s" in send(server.guest, clip).json()["detail"]
    limit(decoding_seconds=0)
    assert "takes longer than the limit" in send(server.guest, clip).json()["detail"]


def test_a_full_queue_refuses_at_once_and_recovers(server, clip, limit, temporary, caplog):
    limit(queue=1)
    with begun(server, "Content-Length: 100", body=b"1"):
        until(lambda: server.guest.get("/health").json()["waiting"])
        answer = send(server.guest, clip)
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
    until(lambda: not server.guest.get("/health").json()["waiting"])
    assert send(server.guest, clip).status_code == 200
    assert not list(temporary.iterdir())
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_stalled_upload_loses_its_place(server, limit):
    limit(silence_seconds=0.05)
    with begun(server, "Content-Length: 100", body=b"1") as connection:
        assert reply_on(connection)[0] == 408
    assert server.guest.get("/health").json()["waiting"] == 0
