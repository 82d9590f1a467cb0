import base64
import json

import numpy as np
import pytest
import videos

from vidcl.data.manifest import WHOLE, Span
from vidcl.data.sources.own import read_labelled
from vidcl.data.store import Store
from vidcl.errors import InputError


def result(control="choice", target="video", **value):
    return {"from_name": control, "to_name": target, "value": value}


def choice(*labels, control="choice"):
    return result(control, choices=labels)


def frames(label, start, end):
    return result("videoLabels", timelinelabels=[label], ranges=[{"start": start, "end": end}])


def annotation(*results, **fields):
    return {"result": results, "was_cancelled": False, "ground_truth": False} | fields


def task(video, *annotations, **data):
    annotations = [each if "result" in each else annotation(each) for each in annotations]
    return {"data": {"video": video} | data, "annotations": annotations}


@pytest.fixture
def read(tmp_path):
    def read(tasks, *files):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(name.encode())
        (tmp_path / "export.json").write_text(
            json.dumps([{"id": n} | each if "data" in each else each for n, each in enumerate(tasks)])
        )
        return read_labelled(tmp_path / "export.json")

    return read


def labels(manifest):
    return {row.name: row.label for row in manifest.rows if row.found}


def spans(manifest):
    return [(row.label, *row.span[:2]) for row in manifest.rows]


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-my_café_2.mp4",
        "/data/upload/3/0a1b2c3d-my_caf%C3%A9_2.mp4",
        "/data/local-files/?d=srv/day1/my%20caf%C3%A9%20%282%29.mp4",
        "http://labels.example/data/local-files/?d=D%3A%5Cday1%5Cmy café (2).mp4",
        "https://user:secret@files.example/a/my%20cafe%CC%81%20(2).mp4?signature=secret",
        "s3://bucket/day1/my café (2).mp4",
        "/tasks/4/resolve/?fileuri=" + base64.urlsafe_b64encode("gs://bucket/my café (2).mp4".encode()).decode(),
        "C:\\clips\\MY CAFÉ (2).MP4",
        "converted/my café (2).webm",
        "<video src='https://files.example/my%20caf%C3%A9%20(2).mp4' controls></video>",
    ],
)
def test_an_address_is_matched_to_a_local_file(read, address):
    manifest = read([task(address, choice("wave"))], "clips/day1/my café (2).mp4", "clips/other.mp4")
    assert labels(manifest) == {"clips/day1/my café (2).mp4": "wave"}


def test_a_namesake_is_never_taken_for_another_file(read):
    tasks = [task(f"s3://b/{name}", choice(name[:3])) for name in ("cat/1.mp4", "dog/1.mp4", "cat/2.mp4", "x/3.mp4")]
    tasks += [task(f"/data/upload/1/{prefix * 8}-4.mp4", choice(prefix)) for prefix in "ab"]
    tasks += [task("https://user:secret@files.example/5.mp4?key=secret", choice("gone"))]
    manifest = read(tasks, "v/cat/1.mp4", "v/dog/1.mp4", "v/dog/2.mp4", "a/3.mp4", "b/3.mp4", "4.mp4")
    assert labels(manifest) == {"v/cat/1.mp4": "cat", "v/dog/1.mp4": "dog"}
    assert [count for note, count in manifest.notes.items() if "same name" in note] == [3]
    assert len(manifest.rows) == 7 and "secret" not in repr(manifest)


def test_which_annotations_count(read):
    yes, no = choice("yes"), choice("no")
    tasks = [
        task("cancelled.mp4", annotation(no, was_cancelled=True), yes),
        task("rejected.mp4", yes, annotation(no, last_action="rejected")),
        task("truth.mp4", no, annotation(yes, ground_truth=True), no),
        task("majority.mp4", yes, yes, no),
        task("tie.mp4", yes, no),
        task("predicted.mp4") | {"predictions": [annotation(no)], "drafts": [annotation(no)]},
        task("empty.mp4", annotation()),
        task("both.mp4", choice("yes", "no")),
    ]
    manifest = read(tasks, *(each["data"]["video"] for each in tasks))
    assert labels(manifest) == dict.fromkeys(["cancelled.mp4", "rejected.mp4", "truth.mp4", "majority.mp4"], "yes")
    assert sum(count for note, count in manifest.notes.items() if note.endswith("skipped")) == 4


def test_segments_in_seconds_come_from_the_newest_annotation(read):
    def segment(label, start, end):
        return result("tricks", "audio", start=start, end=end, labels=[label])

    detail = result("label", "audio", start=1.5, end=3, choices=["clean"])
    newer = annotation(segment("flip", 1.5, 3), detail, choice("sunny"), segment("fall", 4, 4), updated_at="2024-02")
    older = annotation(segment("flip", 1, 2), updated_at="2024-01")
    manifest = read([task("a.mp4", newer, older, audio="a.wav", split="Test", group=7)], "a.mp4")
    assert spans(manifest) == [("flip", 1.5, 3)]
    assert (manifest.rows[0].split, manifest.rows[0].group) == ("test", "7")
    assert manifest.notes["question that is not read: 'choice'"] == 1


def test_a_choice_is_of_the_part_that_was_played(read):
    manifest = read([task("https://files.example/a.mp4#t=2,4.5", choice("a")), task("b.mp4", choice("b"))], "a.mp4")
    assert [row.span for row in manifest.rows] == [Span(2, 4.5), WHOLE]


def test_the_config_settles_which_question_is_the_class(read, tmp_path):
    tasks = [task("a.mp4", annotation(choice("rain", control="weather"), choice("golf", control="sport")))]
    with pytest.raises(InputError, match="both 'sport' and 'weather'"):
        read(tasks, "a.mp4")
    (tmp_path / "export.xml").write_text('<View><Choices name="sport" toName="video"/></View>')
    assert labels(read(tasks)) == {"a.mp4": "golf"}


def test_json_min_gives_what_json_gives(read):
    def record(number, video, **answers):
        return {"video": video, "camera": "north", "fps": 10, "id": number, **answers, "annotator": 1}

    ranges = [frames("run", 11, 20)["value"]]
    short = [record(1, "a.mp4", pick=label) for label in ("sit", "run", "sit")] + [record(3, "c.mp4")]
    short += [record(2, "b.mp4", videoLabels=ranges), record(4, "d.mp4", pick={"choices": ["sit", "run"]})]
    full = [task("a.mp4", choice("sit")), task("b.mp4", frames("run", 11, 20), fps=10)]
    assert read(short, "a.mp4", "b.mp4", "c.mp4", "d.mp4").rows == read(full).rows
    assert spans(read(full)) == [("sit", 0, None), ("run", 1, 2)]


def test_prepare_stores_exactly_the_labelled_frames(read, vidcl, tmp_path):
    videos.write(tmp_path / "a.mp4", 60, rate=30)
    tasks = [task("a.mp4", annotation(frames("a", 1, 4), frames("b", 32, 35), frames("a", 58, 60)), split="train")]
    read([*tasks, task("a.mp4", frames("b", 8, 8), split="test")])
    vidcl("prepare", "csv", tmp_path / "export.json", "--out", tmp_path / "store", "--workers", "1")
    store = Store(tmp_path / "store")
    stored = [videos.numbers(store.decode(row, np.arange(count))) for row, count in enumerate(store.index["frames"])]
    assert stored == [[0, 1, 2, 3], [31, 32, 33, 34], [57, 58, 59], [7]]


def test_the_frame_rate_is_the_configs_and_is_not_guessed(read, tmp_path):
    videos.write(tmp_path / "a.mp4", 240, rate=30)
    videos.write(tmp_path / "slow.mp4", 20, rate=10)
    early, late = frames("a", 121, 180), frames("b", 211, 240)
    assert spans(read([task("a.mp4", annotation(early, late))])) == [("a", 4, 6), ("b", 7, 8)]
    doubtful = {
        "fit 24 frames a second as well": [task("a.mp4", early)],
        "past the end": [task("slow.mp4", frames("a", 25, 48))],
        "from 10 to 30": [task("a.mp4", late), task("slow.mp4", frames("a", 1, 5))],
    }
    for cause, tasks in doubtful.items():
        with pytest.raises(InputError, match=f"{cause}.*export.xml"):
            read(tasks)
    for setting, expected in {"": (5, 7.5), 'framerate="20.0"': (6, 9), 'frameRate="$speed"': (2, 3)}.items():
        (tmp_path / "export.xml").write_text(f'<View><Video name="video" {setting}/></View>')
        assert spans(read([task("a.mp4", early, speed=60)])) == [("a", *expected)]


def test_boxes_label_the_time_that_they_are_in_view(read):
    def box(label, *keys):
        sequence = [{"frame": abs(key), "enabled": key > 0, "time": abs(key) / 25, "x": 1} for key in keys]
        return result("box", labels=[label], sequence=sequence, framesCount=250, duration=10)

    one_by_one = annotation(box("walk", 1, 20, -50, 76, -100), box("fall", 201))
    assert spans(read([task("a.mp4", one_by_one)], "a.mp4")) == [("walk", 0, 2), ("walk", 3, 4), ("fall", 8, 10)]
    with pytest.raises(InputError, match="seem to mark objects"):
        read([task("a.mp4", annotation(box("car", 1), box("person", 20, -90)))])
    cats = annotation(*[result("label", "image", x=x, rectanglelabels=["cat"]) for x in (1, 50)])
    assert labels(read([{"data": {"image": "a.jpg"}, "annotations": [cats]}], "a.jpg")) == {"a.jpg": "cat"}


@pytest.mark.parametrize(
    ("tasks", "cause"),
    [
        ([], "no tasks"),
        ([{"video": "a.mp4", "label": "a", "start": 1}], "not a task of Label Studio"),
        ([task("a.mp4")], "1 tasks with no label"),
        ([task("elsewhere.mp4", choice("a"))], "Nothing is downloaded"),
        ([task("x" * 5000 + "\0.mp4", choice("a"))], "Nothing is downloaded"),
        ([task(None, choice("a"), text="words")], "names no video"),
        ([task("a.mp4", frames("a", "one", 2))], "task 0, ranges.0.start"),
        ([task("a.mp4", frames("a", 1, 2), fps="fast")], "frame rate 'fast'"),
        ([task("a.mp4", result(labels=["a"], start=3, end=1))], "before its start"),
        ([task("a.mp4", result(labels=["a"], start=float("nan"), end=1))], "task 0, seconds.start"),
        ([task("a.mp4", result(labels=["a"], start=None, end=1))], "task 0, seconds.start"),
        ([task("a.mp4", choice("a"), split=name) for name in ("train", "test")], "several splits"),
    ],
)
def test_bad_exports_are_refused_with_their_cause(read, tasks, cause):
    with pytest.raises(InputError, match=cause):
        read(tasks, "a.mp4")


def test_an_export_with_any_value_replaced_is_read_or_refused(read):
    def variations(value):
        yield from (None, -1, "", [], {}, [[]], 1e400)
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for changed in variations(value[key]):
                yield value | {key: changed} if isinstance(value, dict) else [*value[:key], changed, *value[key + 1 :]]

    box = result("box", labels=["a"], sequence=[{"frame": 1, "time": 0.04}], framesCount=9, duration=1)
    tasks = [task("a.mp4", each, fps=25) for each in (choice("a"), frames("a", 1, 2), box)]
    tasks.append({"video": "a.mp4", "id": 1, "label": [{"start": 1, "end": 2, "labels": ["a"]}], "annotator": 1})
    outcomes = set()
    for changed in (each for one in json.loads(json.dumps(tasks)) for each in variations(one)):
        try:
            outcomes.add(len(read([changed], "a.mp4").rows) if isinstance(changed, dict) else 1)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {1, "refused"}
