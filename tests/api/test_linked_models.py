"""Model folders whose files are links, as git-annex, DVC, the Hugging Face cache and `cp -s` make them."""

import os
import shutil
import stat
import sys

import pytest
import torch
from support import ROOT

from vidcl import InputError, Learner
from vidcl.data.store import Store

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and named pipes")
SAVED = ROOT / "tests" / "formats" / "v1"


@pytest.fixture
def original(tmp_path):
    folder = shutil.copytree(SAVED / "run" / "model", tmp_path / "original")
    (folder / ".lock").write_text("not to be emptied")
    return folder


@pytest.fixture
def linked(original, tmp_path):
    (tmp_path / "linked").mkdir()
    for path in original.iterdir():
        (tmp_path / "linked" / path.name).symlink_to(f"../original/{path.name}")
    return tmp_path / "linked"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def scores(model):
    return Learner.load(model).state.scores(Store(SAVED / "store").split("test"))


def test_a_model_of_links_predicts_learns_and_undoes_without_touching_their_targets(vidcl, original, linked, shapes):
    before = contents(original)
    assert torch.equal(scores(linked), scores(original))
    vidcl("learn", linked, shapes / "videos", "memory.size=99")
    assert len(Learner.load(linked).classes) == 6
    vidcl("undo", linked)
    assert torch.equal(scores(linked), scores(original))
    assert contents(original) == before


def test_a_model_saved_from_links_outlives_their_targets(original, linked, tmp_path):
    expected, learner = scores(original), Learner.load(linked)
    shutil.rmtree(original)
    learner.save(tmp_path / "copy")
    assert not any(path.is_symlink() for path in (tmp_path / "copy").iterdir())
    assert torch.equal(scores(tmp_path / "copy"), expected)


def test_read_only_targets_do_not_make_a_saved_model_read_only(original, linked, tmp_path):
    for path in original.iterdir():
        path.chmod(0o444)
    Learner.load(linked).save(tmp_path / "copy")
    assert all(path.stat().st_mode & stat.S_IWUSR for path in (tmp_path / "copy").iterdir())


def make_huge(path):
    path.touch()
    os.truncate(path, 2**41)  # sparse, so it takes no space


@pytest.mark.parametrize("pattern", ["model.json", "memory-*"])
@pytest.mark.parametrize(
    ("make_target", "complaint"),
    [
        (lambda path: None, "is a link to .*, which is missing"),
        (lambda path: os.mkfifo(path), "not a regular file"),
        (lambda path: path.mkdir(), "not a regular file"),
        (lambda path: path.touch(), "it is empty"),
        (make_huge, "larger than the limit"),
        (lambda path: path.write_text('{"password": "private"}'), "fails its checksum|not in the format"),
    ],
)
def test_a_link_to_anything_else_is_refused(original, linked, pattern, make_target, complaint):
    target = next(original.glob(pattern))
    target.unlink()
    make_target(target)
    with pytest.raises(InputError, match=complaint) as refusal:
        Learner.load(linked)
    assert "password" not in str(refusal.value)
