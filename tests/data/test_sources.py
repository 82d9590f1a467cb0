import hashlib
import io
import json
import os
import pickle
import tarfile
from collections import Counter

import numpy as np
import pytest
from folders import touch
from hypothesis import given
from hypothesis import strategies as st
from support import noise

from vidcl import InputError
from vidcl.data.manifest import Span
from vidcl.data.sources import activitynet, cifar, downloads, hmdb51, kinetics, own, tiny_imagenet, ucf101


def listing(manifest):
    return [(row.label, row.split, row.path and row.path.name) for row in manifest.rows]


def test_ucf_lists_as_people_have_them(tmp_path):
    touch(tmp_path, "v/handstandpushups/v_HandStandPushups_g08_c01.MP4", "v/v_Yo_g01_c02.avi", "v/._v_Yo_g09_c01.avi")
    (tmp_path / "classInd.txt").write_bytes(b"1 Yo\r\n2 HandstandPushups\r\n")
    train = b"\xef\xbb\xbfHandstandPushups\\v_HandStandPushups_g08_c01.avi 2\r\n\r\nYo/v_Yo_g09_c01.avi 1 \r\n"
    (tmp_path / "trainlist02.txt").write_bytes(train)
    (tmp_path / "testlist02.txt").write_bytes(b"Yo/v_Yo_g01_c02.avi")
    manifest = ucf101.read(tmp_path / "v", tmp_path, split=2)
    assert (manifest.classes, manifest.split_name) == (["Yo", "HandstandPushups"], "official split 2")
    assert listing(manifest) == [
        ("HandstandPushups", "train", "v_HandStandPushups_g08_c01.MP4"),
        ("Yo", "train", None),
        ("Yo", "test", "v_Yo_g01_c02.avi"),
    ]
    with pytest.raises(InputError, match="trainlist01.txt: no such file"):
        ucf101.read(tmp_path / "v", tmp_path)


TASKS = {"train": [{"B": ["v_B_g01_c01"], "C": []}, {"A": ["v_A_g01_c01"]}], "test": [{"B": ["v_B_g01_c02"]}, {}]}


def test_a_task_file_fixes_the_class_order(tmp_path):
    (tmp_path / "tasks.pkl").write_bytes(pickle.dumps(TASKS))
    manifest = ucf101.read(tmp_path, tmp_path / "tasks.pkl")
    assert (manifest.classes, manifest.tasks) == (["B", "C", "A"], [2, 1])
    assert manifest.rows[0].group == manifest.rows[2].group != manifest.rows[1].group


def test_a_task_file_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "tasks.pkl").write_bytes(pickle.dumps({"train": [Payload()]}))
    with pytest.raises(InputError, match="asks to run code"):
        ucf101.read(tmp_path, tmp_path / "tasks.pkl")
    assert not (tmp_path / "ran").exists()


def anet(subset, *segments):
    return {"subset": subset, "annotations": [{"label": label, "segment": [a, b]} for label, a, b in segments]}


DATABASE = {
    "aaaaaaaaaaa": anet("training", ("Run", 1, 2), ("Run", 3, 3), ("Run", 4, 4.1), ("Run", 5, 99)),
    "v_bbbbbbbbb": anet("validation", ("Run", 0, 1), ("Jump", 1, 2)),
    "ccccccccccc": anet("testing"),
}


def test_activitynet_trimmed_and_untrimmed(tmp_path):
    touch(tmp_path, "aaaaaaaaaaa.mkv", "v_v_bbbbbbbbb.webm")
    (tmp_path / "a.json").write_text(json.dumps({"database": DATABASE}))
    trimmed, untrimmed = (activitynet.read(tmp_path, tmp_path / "a.json", whole) for whole in (False, True))
    assert [row.span[:2] for row in trimmed.rows] == [(1, 2), (5, 99), (0, 1), (1, 2)]
    assert listing(trimmed)[2] == ("Run", "val", "v_v_bbbbbbbbb.webm")
    assert sorted(trimmed.notes.values()) == [1, 1]
    assert listing(untrimmed) == [("Run", "train", "aaaaaaaaaaa.mkv")]
    assert untrimmed.notes == {"videos with several labels, skipped": 1}


def test_activitynet_task_file(tmp_path):
    item = {"filename": "v_aaaaaaaaaaa", "t_start": "0.5", "t_end": "2.0", "fps": "30.0"}
    (tmp_path / "t.pkl").write_bytes(pickle.dumps({"train": [{"Run": [item]}], "val": [{"Run": []}]}))
    assert [row.span for row in activitynet.read(tmp_path, tmp_path / "t.pkl").rows] == [Span(0.5, 2)]


def test_kinetics_cut_and_uncut_copies(tmp_path):
    touch(tmp_path, "x/-abcdefghij_000417_000427.mp4", "bbbbbbbbbbb.mp4")
    rows = "a b,-abcdefghij,417,427,train\nc,bbbbbbbbbbb,3,13,validate\n"
    (tmp_path / "k.csv").write_text("label,youtube_id,time_start,time_end,split\n" + rows)
    manifest = kinetics.read(tmp_path, [tmp_path / "k.csv"])
    assert [(row.split, row.span) for row in manifest.rows] == [("train", Span()), ("val", Span(3, 13, True))]
    assert all(row.found for row in manifest.rows)


def test_hmdb_split_files(tmp_path):
    names = [f"My_film_(2)_run_f_nm_np1_ba_goo_{number}.avi" for number in range(3)]
    touch(tmp_path, *(f"run/{name}" for name in names))
    (tmp_path / "run_test_split1.txt").write_text("".join(f"{name} {n} \r\n" for n, name in enumerate(names)))
    manifest = hmdb51.read(tmp_path, tmp_path)
    assert listing(manifest) == [("run", "train", names[1]), ("run", "test", names[2])]
    assert {row.group for row in manifest.rows} == {"My_film_(2)_run"}


def test_class_folders(tmp_path):
    touch(tmp_path, "Caf\u0065\u0301/1.MP4", "猫 x/1.MP4", "猫 x/._1.MP4", "猫 x/Thumbs.db", ".DS_Store", "猫 x/a.txt")
    touch(tmp_path, "猫 x/clip/f1.jpg", "猫 x/clip/f2.jpg", "猫 x/day/a.mp4", "猫 x/day/b.mp4", "__MACOSX/c/1.mp4")
    manifest = own.read_folder(tmp_path)
    assert manifest.classes == ["Café", "猫 x"]
    assert [row.name for row in manifest.rows][1:] == ["猫 x/1.MP4", "猫 x/clip", "猫 x/day/a.mp4", "猫 x/day/b.mp4"]
    assert sorted(Counter(row.group for row in manifest.rows).values()) == [1, 1, 1, 2]
    assert len(own.read_folder(tmp_path, frame_folders=False).rows) == 6


CLEAN_CSV = "path,label,split,start,end\nv/a.mp4,NA,train,1.5,2\nv/b.mp4,007,test,,\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        "My clips;;\n\n Path ;LABEL;Split;Start;End;\nv\\a.mp4;NA;Train;1,5;2,0;\n;;;;;\nv/b.mp4; 007 ;test\n",
        'label\tpath\tend\tstart\tsplit\tnote\n"NA"\tv/a.mp4\t0:02\t0:00:01.5\ttraining\t"a\nb"\n007\tv/b.mp4\t\t\ttest\t\n',
        CLEAN_CSV + CLEAN_CSV,
    ],
)
def test_a_spreadsheets_csv_reads_like_a_clean_one(tmp_path, text):
    touch(tmp_path, "v/a.mp4", "v/b.mp4")
    (tmp_path / "clean.csv").write_text(CLEAN_CSV)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    clean = own.read_csv(tmp_path / "clean.csv")
    assert (clean.classes, clean.rows[0].span) == (["007", "NA"], Span(1.5, 2))
    assert own.read_csv(tmp_path / "saved.csv").rows == clean.rows


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"what,which\na,b", "no header row with the columns path, label"),
        (b"path,label\na.mp4,", "line 2: 'label' is empty"),
        (b"path,label,start\na.mp4,x,1,5", "more cells"),
        (b'path,label,start\na.mp4,x,"1,500"', "decimals or thousands"),
        (b"path,label,start,end\na.mp4,x,5,2", "before the start"),
        (b"path,label,split\na.mp4,x,dev", "'dev' is not train"),
        (b"path,label\na.mp4,x\na.mp4,y", "another label"),
        ("path,label\na.mp4,é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        own.read_csv(tmp_path / "list.csv")


def cifar_archive(path, name, binary=False):
    layout, pixels = cifar.LAYOUTS[name], noise(2, 32, 32).transpose(0, 3, 1, 2).reshape(2, -1)
    names = [f"{name}_b", f"{name}_a"]
    if binary:
        table = np.column_stack([np.full((2, layout.label_bytes - 1), 7), [1, 0], pixels]).astype(np.uint8)
        files = {f"{batch}.bin": table.tobytes() for batch in layout.batches}
        files[layout.meta[1]] = "\n".join(names).encode()
    else:
        files = dict.fromkeys(layout.batches, pickle.dumps({"data": pixels, f"{layout.prefix}labels": [1, 0]}, 2))
        files[layout.meta[0]] = pickle.dumps({f"{layout.prefix}label_names": names}, 2)
    with tarfile.open(path, "w:gz") as tar:
        for file, data in files.items():
            member = tarfile.TarInfo(f"{name}/{file}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("binary", [False, True])
def test_cifar_archives(tmp_path, binary):
    archives = [cifar_archive(tmp_path / f"{name}.tgz", name, binary) for name in cifar.LAYOUTS]
    manifest = cifar.read("cifar110", archives, tmp_path)
    assert (manifest.classes, manifest.fixed_classes) == (["cifar10_b", "cifar10_a", "cifar100_b", "cifar100_a"], 2)
    assert Counter(row.split for row in manifest.rows) == {"train": 12, "test": 4}
    assert manifest.rows[-1].label == "cifar100_b"
    assert (manifest.rows[-1].pixels == noise(2, 32, 32)[1]).all()
    with pytest.raises(InputError, match="not a whole, official cifar10 archive"):
        cifar.read("cifar10", archives[1:], tmp_path)


def test_a_download_is_kept_only_if_it_is_whole(tmp_path):
    (tmp_path / "set.tgz").write_bytes(b"content")
    url, folder = (tmp_path / "set.tgz").as_uri(), tmp_path / "downloads"
    for address, md5, cause in [(url, "0", "checksum"), (url + "x", "0", "pass --archive")]:
        with pytest.raises(InputError, match=cause):
            downloads.download(address, md5, folder)
    assert not list(folder.iterdir())
    assert downloads.download(url, hashlib.md5(b"content").hexdigest(), folder).read_bytes() == b"content"


def test_tiny_imagenet_layout(tmp_path):
    touch(tmp_path, "train/n2/images/n2_0.JPEG", "train/n2/n2_boxes.txt", "train/n1/images/n1_0.JPEG")
    touch(tmp_path, "val/images/val_0.JPEG", "test/images/test_0.JPEG")
    (tmp_path / "wnids.txt").write_text("n2\nn1\n")
    (tmp_path / "val" / "val_annotations.txt").write_text("val_0.JPEG\tn1\t0\t1\t2\t3\n")
    expected = [("n2", "train", "n2_0.JPEG"), ("n1", "train", "n1_0.JPEG"), ("n1", "val", "val_0.JPEG")]
    assert listing(tiny_imagenet.read(tmp_path)) == expected


PARSERS = {
    "list.csv": (CLEAN_CSV.encode(), lambda path: own.read_csv(path)),
    "tasks.pkl": (pickle.dumps(TASKS, 3), lambda path: ucf101.read(path.parent, path)),
    "a.json": (json.dumps({"database": DATABASE}).encode(), lambda path: activitynet.read(path.parent, path)),
    "a_test_split1.txt": (b"a.avi 1\nb.avi 2\n", lambda path: hmdb51.read(path.parent, path.parent)),
}


@pytest.mark.parametrize("name", PARSERS)
@given(edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3)), max_size=4))
def test_a_mangled_list_is_read_or_refused_clearly(tmp_path_factory, name, edits):
    data, parse = PARSERS[name]
    for place, removed, added in edits:
        data = data[: place % len(data)] + added + data[place % len(data) + removed :]
    path = tmp_path_factory.mktemp("mangled") / name
    path.write_bytes(data)
    try:
        manifest = parse(path)
    except InputError as error:
        assert name in str(error)
    else:
        assert {row.label for row in manifest.rows} <= set(manifest.classes)
