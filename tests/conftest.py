import os

os.environ["HF_HUB_OFFLINE"] = "1"  # no test may download
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the networks are tiny

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from vidcl.cli import main
from vidcl.data import generated
from vidcl.data.decoding.jobs import Settings
from vidcl.data.preparation import prepare
from vidcl.data.sources import own, ucf101
from vidcl.seeding import stream

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test may read or fill the user's feature cache."""
    os.environ["VIDCL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("VIDCL_CACHE_SIZE", None)


@pytest.fixture
def empty_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("VIDCL_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def encoded(empty_cache, monkeypatch):
    """The number of clips in each pass through an encoder, from an empty cache on."""
    from vidcl.features.cached_feed import CachedFeed

    counts, real = [], CachedFeed._encode

    def spy(feed, frames, clips):
        counts.append(clips)
        return real(feed, frames, clips)

    monkeypatch.setattr(CachedFeed, "_encode", spy)
    return counts


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Six classes of six training and two test videos, laid out like UCF-101."""
    folder = tmp_path_factory.mktemp("shapes")
    generated.generate("shapes", folder, train=6, test=2)
    return folder


@pytest.fixture(scope="session")
def video_store(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("stores") / "videos"
    prepare(ucf101.read(shapes / "videos", shapes / "splits"), out, Settings(frames=12, short_side=24)).close()
    return out


@pytest.fixture(scope="session")
def image_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for label in generated.CLASSES["shapes"]:
        for number in range(9):
            path = folder / "files" / ("train" if number < 7 else "test") / label / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(generated.draw_clip(label, stream(label, number))[0]).resize((16, 16)).save(path)
    prepare(own.read_folder(folder / "files"), folder / "images").close()
    return folder / "images"


@pytest.fixture(params=["video_store", "image_store"])
def any_store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def vidcl(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. Returns its output, or with `fails` its complaint."""
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        assert bool(stop.value.code) == fails, f"{stop.value.code}\n{printed.err}"
        return f"{printed.out}{printed.err}{stop.value.code}" if fails else printed.out

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
