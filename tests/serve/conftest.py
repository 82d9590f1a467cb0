import shutil
import tempfile

import pytest
from months import JANUARY, SMALL, month
from servers import serving

from vidcl import Learner


@pytest.fixture(scope="session", autouse=True)
def private_tokens(tmp_path_factory):
    """No test may read or write the user's tokens."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("state")
        patch.setattr("vidcl.serve.tokens.user_state_path", lambda name: folder)
        patch.delenv("VIDCL_TOKEN", raising=False)
        yield


@pytest.fixture(scope="session")
def january(shapes, tmp_path_factory):
    """A model of RedDisc and GreenBar, for tests that do not change it."""
    folder, learner = tmp_path_factory.mktemp("january"), Learner(overrides=SMALL)
    learner.learn(month(shapes, folder / "clips", JANUARY))
    learner.save(folder / "model")
    return folder / "model"


@pytest.fixture
def model(january, tmp_path):
    return shutil.copytree(january, tmp_path / "model")


@pytest.fixture(scope="module")
def server(january):
    with serving(january) as running:
        yield running


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where uploads wait."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder
