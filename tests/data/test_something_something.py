import json

import pytest
from folders import touch

from vidcl import InputError
from vidcl.data.sources import something_something

UP, POUR = "Moving [something] up", "Pouring [something] into [something], but missing"
FILES = {
    "labels.json": {"Pouring something into something, but missing": "10", "Moving something up": "9"},
    "train.json": [{"id": "7", "label": "moving a pen up", "template": UP}, {"id": 12, "template": POUR}],
    "validation.json": [{"id": "30", "template": POUR}] * 2,
}


def read(folder, changes=None, prefix=""):
    touch(folder, "videos/7.webm", "videos/30/0001.jpg")
    (folder / "labels").mkdir()
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / "labels" / (prefix + name)).write_text(text, encoding="utf-8-sig")
    return something_something.read(folder / "videos", folder)


@pytest.mark.parametrize("prefix", ["", "something-something-v2-"])
def test_templates_are_the_classes_in_their_official_order(tmp_path, prefix):
    manifest = read(tmp_path, prefix=prefix)
    assert manifest.classes == list(FILES["labels.json"])[::-1]
    rows = [(manifest.classes.index(row.label), row.split, row.path and row.path.name) for row in manifest.rows]
    assert rows == [(0, "train", "7.webm"), (1, "train", None), (1, "val", "30")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"validation.json": None}, "has no validation.json"),
        ({"train.json": '[{"id": '}, "not valid JSON"),
        ({"train.json": [{"id": "1"}]}, "`template`"),
        ({"train.json": []}, "lists no video"),
        ({"train.json": [{"id": "1", "template": "Waving"}]}, "'Waving'"),
        ({"validation.json": [{"id": "7", "template": UP}]}, "video 7 twice"),
        ({"labels.json": ["a"]}, "name to its number"),
    ],
)
def test_bad_files_are_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, changes)
