import numpy as np
import pytest
import videos

from vidcl.data.decoding.jobs import Job, Settings, run_job
from vidcl.data.manifest import WHOLE
from vidcl.data.source import ClipList
from vidcl.data.sources.own import read_labelled
from vidcl.errors import InputError


def element(tag, *children, **attributes):
    stated = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{tag}{stated}>{''.join(map(str, children))}</{tag}>"


def task(tag="task", **fields):
    fields = {"id": 1, "size": 50, "mode": "interpolation", "subset": "default", "start_frame": 0} | fields
    return element(tag, *(element(key, value) for key, value in fields.items()))


def project(*tasks):
    return element("project", element("tasks", *tasks))


def track(label, shown, outside=(), **attributes):
    boxes = [element("box", frame=n, outside=int(n in outside)) for n in sorted([*shown, *outside])]
    return element("track", *boxes, label=label, **attributes)


def frame(number, *tags, **attributes):
    marks = [element("tag", label=tag) for tag in tags]
    return element("image", *marks, id=number, name=f"frame_{number:06}", **attributes)


ONE_TASK = task() + element("source", "a.mp4")


@pytest.fixture
def read(tmp_path):
    videos.write(tmp_path / "a.mp4")

    def read(meta, *body, name="annotations.xml"):
        (tmp_path / name).write_text(element("annotations", element("meta", meta), *body))
        return read_labelled(tmp_path / name)

    return read


def decoded(manifest):
    """Each clip's label, and the numbers that its first and last frames show."""
    found = []
    for row in manifest.rows:
        clip = run_job(Job(row.path, [row.span]), Settings(frames=None))[0].clip
        found.append((row.label, *videos.numbers(ClipList([clip]).decode(0, np.array([0, clip.frames - 1])))))
    return found


@pytest.mark.parametrize("stamps", [None, [*range(20), *range(20, 140, 4)]])
def test_a_track_gives_exactly_the_frames_in_which_it_is_in_view(read, tmp_path, stamps):
    videos.write(tmp_path / "a.mp4", stamps=stamps)
    twice = track("walk", [*range(3, 9), *range(22, 30)], outside=[9, 30])
    manifest = read(ONE_TASK, twice, track("fall", range(29, 50)), track("walk", [5, 6]))
    assert decoded(manifest) == [("walk", 3, 8), ("walk", 22, 29), ("fall", 29, 49)]


def test_a_project_numbers_its_frames_through_each_subset(read, tmp_path):
    for name in ("b.mp4", "c.mp4"):
        videos.write(tmp_path / "videos" / name)
    tasks = project(
        task(id=1, source="a.mp4", subset="Test"),
        task(id=2, source="b.mp4", start_frame=10, size=8, frame_filter="step=5"),
        task(id=3, name="c"),
    )
    tracks = track("a", [0, 1], [2], task_id=1), track("b", [15, 20], [25], task_id=2), track("c", [60, 61], task_id=3)
    manifest = read(tasks, *tracks)
    assert decoded(manifest) == [("a", 0, 1), ("b", 15, 24), ("c", 10, 11)]
    assert [(row.path.stem, row.split) for row in manifest.rows] == [("a", "test"), ("b", "train"), ("c", "train")]


def test_tags_on_neighbouring_frames_are_one_segment(read):
    meta = task(start_frame=4, size=20, frame_filter="step=2") + element("source", "a.mp4")
    tagged = [frame(n, *["sit"] * (8 <= n <= 12), *["run"] * (n >= 40)) for n in range(4, 44, 2)]
    assert decoded(read(meta, *tagged, track("person", [4, 6]))) == [("sit", 8, 13), ("run", 40, 43)]
    assert decoded(read(ONE_TASK, element("tag", label="hit", frame=7))) == [("hit", 7, 7)]


def test_a_lone_tag_on_the_first_frame_labels_the_video(read):
    assert [(row.name, row.span) for row in read(ONE_TASK, frame(0, "wave"), frame(1)).rows] == [("a.mp4", WHOLE)]


def test_an_action_may_be_an_attribute_of_a_box(read):
    actions = ["sit"] * 5 + ["__undefined__"] * 5 + ["run"] * 5
    boxes = [element("box", element("attribute", a, name="Action"), frame=n, outside=0) for n, a in enumerate(actions)]
    assert decoded(read(ONE_TASK, element("track", *boxes, label="person"))) == [("sit", 0, 4), ("run", 10, 14)]


def test_a_job_finds_its_video_by_the_exports_name(read, tmp_path):
    job = task("job", start_frame=20, size=10), track("a", [20, 21])
    assert decoded(read(*job)) == [("a", 20, 21)]
    videos.write(tmp_path / "b.mp4", first=100)
    with pytest.raises(InputError, match="does not name its video"):
        read(*job)
    assert decoded(read(*job, name="b.xml")) == [("a", 120, 121)]


def test_an_unpacked_project_of_images_is_not_taken_for_class_folders(read, tmp_path):
    images = []
    for subset, name, tags in [("Train", "1", "a"), ("Test", "1", "b"), ("Train", "2", "ab"), ("Train", "3", "")]:
        (tmp_path / "images" / subset).mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / subset / f"{name}.jpg").write_text(subset + name)
        marks = [element("tag", label=tag) for tag in tags] + [element("box", label="thing")]
        images.append(element("image", *marks, name=f"{name}.jpg", subset=subset))
    manifest = read(project(task(id=1, mode="annotation"), task(id=2, mode="annotation")), *images)
    found = [(row.name, row.label, row.split) for row in manifest.rows]
    assert found == [("images/Train/1.jpg", "a", "train"), ("images/Test/1.jpg", "b", "test")]
    assert read_labelled(tmp_path).rows == manifest.rows


def test_a_missing_or_damaged_video_is_left_for_decoding_to_report(read, tmp_path):
    (tmp_path / "b.mp4").write_text("damaged")
    tasks = project(*(task(id=n, source=f"{name}.mp4", subset=name) for n, name in enumerate("abc")))
    manifest = read(
        tasks, *(track(label, [at, at + 1], task_id=n) for n in range(3) for label, at in [("x", 0), ("y", 9)])
    )
    assert [(row.name, row.found) for row in manifest.rows[2:]] == [("b.mp4", True), ("c.mp4", False)]


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([ONE_TASK], "leaves tags out"),
        ([ONE_TASK, track("car", range(50)), track("person", range(10, 40))], "seem to mark objects"),
        ([ONE_TASK, track("a", [50])], "frame 50 is not one of its task's"),
        ([ONE_TASK, element("tag", label="a", frame="x")], "not a frame number"),
        ([task(size=500, source="a.mp4"), track("a", [1])], "at least 500 frames"),
        ([task(mode="annotation"), track("a", [1])], "CVAT for images"),
        (["", track("a", [1])], "its video is unknown"),
        ([ONE_TASK, "<track>"], "not readable as XML"),
        ([ONE_TASK, track("&undeclared;", [1])], "not readable as XML"),
    ],
)
def test_bad_exports_are_refused_with_their_cause(read, parts, cause):
    with pytest.raises(InputError, match=cause):
        read(*parts)


@pytest.mark.parametrize("entity", ['"expanded"', 'SYSTEM "label.txt"'])
def test_entities_are_refused_before_they_are_read(tmp_path, entity):
    (tmp_path / "label.txt").write_text("private")
    (tmp_path / "a.xml").write_text(f"<!DOCTYPE annotations [<!ENTITY e {entity}>]><annotations>&e;</annotations>")
    with pytest.raises(InputError, match="has a DOCTYPE"):
        read_labelled(tmp_path / "a.xml")
