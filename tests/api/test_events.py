"""Finding, scoring and learning events, with a small real model."""

import csv
import json
import os
import signal
import subprocess
from dataclasses import asdict
from functools import cache

import av
import cameras
import numpy as np
import pytest
import torch
from months import SMALL, SMALL_WORDS, month
from support import command, tiny_config

from vidcl import InputError, Learner
from vidcl.api.events import detection
from vidcl.api.events.encoding import WindowEncoder
from vidcl.data import generated
from vidcl.data.clips import Clips
from vidcl.data.codecs import encode
from vidcl.data.decoding import playing
from vidcl.data.decoding.playing import Sample
from vidcl.data.source import ClipList
from vidcl.seeding import stream

KNOWN = ["RedDisc", "GreenBar", "BlueDisc"]
BLANK = [np.zeros((generated.HEIGHT, generated.WIDTH, 3), np.uint8)] * 24
EVENTS = [("RedDisc", 2, 4), ("GreenBar", 4, 6), ("BlueDisc", 10, 12)]


@cache
def clip(label, number=1):
    """Two seconds, from the training side of `shapes`."""
    return generated.draw_clip(label, stream(f"{label}/v_{label}_g{number:02d}_c01.mp4"))


def noise():
    return list(stream("static").integers(0, 256, (24, generated.HEIGHT, generated.WIDTH, 3), np.uint8))


@pytest.fixture(scope="module")
def model(shapes, tmp_path_factory):
    learner = Learner(overrides=SMALL)
    learner.learn(month(shapes, tmp_path_factory.mktemp("clips"), KNOWN))
    learner.save(folder := tmp_path_factory.mktemp("events") / "model")
    return folder


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "day.ts"
    generated.write_video(path, [*BLANK, *clip("RedDisc"), *clip("GreenBar"), *noise(), *BLANK, *clip("BlueDisc")])
    return path


def spans(events):
    return [(event.label, event.start, event.end) for event in events]


def segments(path, rows, header="path,label,start,end"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def test_events_are_found_and_blank_and_unknown_stretches_give_none(model, recording):
    learner = Learner.load(model)
    events = list(learner.detect(recording))
    assert spans(events) == EVENTS
    assert all(0.5 <= event.score <= 1 for event in events)
    assert not list(learner.detect(recording, min_length=2.5))
    assert not list(learner.detect(recording, threshold=1))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_gives_the_events_of_the_file_that_it_carries(model, recording, tmp_path):
    learner = Learner.load(model)
    with cameras.pipe(tmp_path / "pipe", recording.read_bytes()) as pipe:
        assert spans(learner.detect(pipe)) == EVENTS


@pytest.mark.skipif(os.name == "nt", reason="sends a signal")
def test_events_on_standard_input_come_before_its_end_and_a_signal_stops_the_watching(model, recording):
    words = command("detect", model, "-", "--json")
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(recording.read_bytes())
        process.stdin.flush()
        first = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
        assert not process.stderr.read()
    assert (first["label"], first["start"], first["end"]) == EVENTS[0]


def test_the_event_under_way_is_given_before_an_error(model, recording, monkeypatch):
    def damaged(*given):
        yield from (sample for sample in playing.sample_file(*given) if sample.tick < 8 * 7)
        raise InputError("damaged")

    monkeypatch.setattr(detection, "sample_file", damaged)
    events = []
    with pytest.raises(InputError, match="day.ts: damaged"):
        events.extend(Learner.load(model).detect(recording))
    assert spans(events) == EVENTS[:2]


def test_a_still_stretch_is_encoded_once_and_a_model_of_photos_knows_it(model, tmp_path, encoded):
    generated.write_video(tmp_path / "still.mp4", [*BLANK * 2, *clip("RedDisc")[:1] * 12 * 15, *BLANK * 2])
    assert not list(Learner.load(model).detect(tmp_path / "still.mp4"))
    assert encoded == [1]
    learner = Learner(overrides=SMALL)
    learner.learn([(clip(label, number)[0], label) for label in KNOWN for number in range(1, 7)])
    assert spans(learner.detect(tmp_path / "still.mp4")) == [("RedDisc", pytest.approx(4, abs=0.5), 19)]


def test_a_still_picture_is_no_event_of_a_class_whose_clips_all_move(tmp_path):
    learner, frames = Learner(overrides=SMALL), clip("Left")
    learner.learn([(np.stack(frames), "disc"), (BLANK[0], "background")])
    generated.write_video(tmp_path / "a.mp4", frames[:1] * 48)
    assert not list(learner.detect(tmp_path / "a.mp4", threshold=0))
    learner.learn([(np.stack(frames[:1] * 24), "disc")])
    assert spans(learner.detect(tmp_path / "a.mp4")) == [("disc", 0, 4)]


def test_a_model_that_cannot_tell_unknown_clips_says_so_and_finds_nothing_in_a_still_picture(tmp_path, capsys):
    learner = Learner(overrides=SMALL)
    learner.learn([(np.stack(clip("RedDisc")), "RedDisc")])
    generated.write_video(tmp_path / "a.mp4", [*clip("GreenBar")[:1] * 60, *clip("RedDisc")])
    assert spans(learner.detect(tmp_path / "a.mp4")) == [("RedDisc", 5, 7)]
    assert "cannot tell unknown clips" in capsys.readouterr().err


@pytest.mark.parametrize("changes", [{}, {"model.freeze": "all", "model.tail": "temporal"}, None])
def test_shared_work_gives_the_features_of_a_clip(video_store, rng, changes):
    own = {"model.segments": 8, "augment.crop": "multiscale"}
    state = (Learner(overrides=SMALL) if changes is None else Learner(tiny_config(video_store, own | changes))).state
    frames = rng.integers(0, 256, (40, 40, 50, 3), np.uint8)
    encoder, samples = WindowEncoder(state), [Sample(tick, pixels) for tick, pixels in enumerate(frames)]
    for window in (slice(0, 32), slice(8, 40), slice(35, 40)):
        alone = state.embedder.features(Clips.of(ClipList([encode(frames[window], "raw")])))
        assert torch.allclose(encoder.features([samples[window]]), alone, atol=1e-5)


def test_an_encoder_of_single_frames_sees_each_once(video_store, rng, encoded):
    encoder = WindowEncoder(Learner(tiny_config(video_store, {"model.freeze": "all", "model.segments": 8})).state)
    samples = [Sample(tick, pixels) for tick, pixels in enumerate(rng.integers(0, 256, (48, 16, 16, 3), np.uint8))]
    for start in (0, 8, 16):
        encoder.features([samples[start : start + 32]])
    assert encoded == [8, 2, 2]


def test_each_output_has_the_events_and_keeps_a_label_as_text(vidcl, model, recording, tmp_path):
    learner, label = Learner.load(model), '=1+1, "<b>" --> &'
    learner.rename("GreenBar", label)
    learner.save(tmp_path / "odd")
    expected = [asdict(event) for event in learner.detect(recording)]
    assert list(map(json.loads, vidcl("detect", "odd", recording, "--json").splitlines())) == expected
    assert vidcl("detect", "odd", recording).startswith("00:00:02.0 - 00:00:04.0  ")

    (tmp_path / "a.vtt").write_text(vidcl("detect", "odd", recording, "--vtt"))
    with av.open(str(tmp_path / "a.vtt")) as subtitles:
        cues = [(packet.pts, packet.duration, bytes(packet)) for packet in subtitles.demux() if packet.size]
    assert cues[1:] == [(4000, 2000, b'=1+1, "&lt;b&gt;" --&gt; &amp;'), (10000, 2000, b"BlueDisc")]

    (tmp_path / "found.csv").write_text(text := vidcl("detect", "odd", recording, "--csv"))
    assert not any(cell.startswith("=") for row in csv.reader(text.splitlines()) for cell in row)
    vidcl("learn", "new", "found.csv", *SMALL_WORDS)
    assert sorted(spans(Learner.load("new").clips())) == sorted(spans(learner.detect(recording)))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.mp4"], "missing.mp4: no such file"),
        (["."], "use `vidcl predict`"),
        (["text.mp4"], "text.mp4: not a readable video"),
        (["text.mp4", "--live"], "cannot be live"),
        (["text.mp4", "--json", "--csv"], "Choose one"),
        (["text.mp4", "--window", "nan"], "The window must be"),
        (["text.mp4", "--threshold", "50"], "from 0 to 1"),
    ],
)
def test_bad_input_is_named(vidcl, model, tmp_path, words, cause):
    (tmp_path / "text.mp4").write_text("hello")
    assert cause in vidcl("detect", model, *words, fails=True)


def test_an_address_in_the_place_of_the_model_is_not_quoted(vidcl, model):
    assert "s3cret" not in vidcl("detect", "rtsp://me:s3cret@camera.test/a", model, fails=True)


def test_events_are_scored_against_segments(vidcl, model, recording, tmp_path):
    marked = [("RedDisc", 2, 4), ("GreenBar", 4.9, 7), ("Static", 6, 8), ("BlueDisc", 10, 99), ("RedDisc", 8, 10)]
    path = segments(tmp_path / "marked.csv", [(recording, *row) for row in marked])
    scores = json.loads(vidcl("evaluate", model, path, "--events", "--json"))
    assert (scores["events"], scores["segments"], scores["other_classes"]) == (3, 4, {"Static": 1})
    assert [scores[key] for key in ("precision", "recall", "f1")] == pytest.approx([200 / 3, 50, 400 / 7])
    assert [scores["map_by_iou"][iou] for iou in ("0.3", "0.5")] == pytest.approx([250 / 3, 50])
    segments(path, [(recording, *EVENTS[0]), ("gone.mp4", *EVENTS[0])])
    complaint = vidcl("evaluate", model, path, "--events", fails=True)
    assert "F1 50.0%" in complaint
    assert "skipped gone.mp4: no such file" in complaint


def test_segments_that_were_learnt_are_left_out_with_their_events(model, recording, tmp_path):
    learner = Learner.load(model)
    learner.learn(segments(tmp_path / "learnt.csv", [(recording, "RedDisc", 2.1, 3.9)]))
    scores = learner.evaluate_events(segments(tmp_path / "all.csv", [(recording, *row) for row in EVENTS]))
    assert (scores.seen_in_training, scores.segments, scores.events, scores.f1) == (1, 2, 2, 100)
    with pytest.raises(InputError, match="new to it"):
        learner.evaluate_events(tmp_path / "learnt.csv")


def test_background_is_learnt_and_never_reported(vidcl, tmp_path):
    generated.write_video(tmp_path / "a.mp4", [f for label in ("BlueBar", "RedDisc", "BlueBar") for f in clip(label)])
    segments(tmp_path / "a.csv", [("a.mp4", "RedDisc", 2, 4)])
    assert "2 clips of unlabelled stretches" in vidcl("learn", "m", "a.csv", "--background", *SMALL_WORDS)
    assert "Learnt 0 clips" in vidcl("learn", "m", "a.csv", "--background")
    learner = Learner.load("m")
    assert sorted(spans(learner.clips())) == [("RedDisc", 2, 4), ("background", 0, 1.5), ("background", 4.5, 6)]
    assert spans(learner.detect("a.mp4")) == [("RedDisc", 2, 4)]


def test_a_timeline_of_a_long_video_takes_one_pass(model, recording, tmp_path, monkeypatch):
    passes, real = [], playing.open_video
    monkeypatch.setattr(playing, "open_video", lambda path: passes.append(path) or real(path))
    generated.write_video(tmp_path / "short.mp4", clip("GreenBar"))
    *timeline, first, second = Learner.load(model).predict([recording, tmp_path / "short.mp4"], window=1)
    assert passes == [recording]
    assert [(each.start, each.end) for each in timeline] == [(second, second + 1) for second in range(12)]
    assert [each.label for each in (timeline[2], timeline[5], timeline[11])] == KNOWN
    assert first.label == second.label == "GreenBar"
