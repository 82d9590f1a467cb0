"""What every command that changes a model does around the change."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vidcl.api.learner import Learner


@contextmanager
def changing(model: Path, open_learner: Callable[[], "Learner"]) -> Iterator["Learner"]:
    """Hold the folder's lock, and give the learner a scratch folder on the model's own disk."""
    from vidcl import model_folder
    from vidcl.files import sole_writer
    from vidcl.leases import check_held

    scratch = model / ".scratch"
    with sole_writer(model):
        from vidcl.api.staging import FOLDER

        if model_folder.is_model(model):
            model_folder.sweep(model)  # a `forget` may have been killed before it had deleted everything
        learner = open_learner()
        learner.state.fixtures.scratch.use(scratch)

        def tidy(but: str = "") -> None:
            check_held(scratch)
            for path in scratch.iterdir():
                if path.is_symlink() or not path.is_dir():
                    path.unlink(missing_ok=True)
                elif path.name != but:
                    shutil.rmtree(path, ignore_errors=True)

        tidy(but=FOLDER)  # of what a killed command left, only the encoded clips are of use
        try:
            yield learner
            tidy()
        finally:
            tidy(but=FOLDER)
            if not any(scratch.iterdir()):
                scratch.rmdir()


def existing(model: Path, plugins: list[Path] | None) -> Callable[[], "Learner"]:
    """How to open a model that must be there. It is checked now, since locking would make a mistyped folder."""
    from vidcl import model_folder
    from vidcl.cli.options import run_plugins

    model_folder.read_manifest(model)
    run_plugins(plugins)

    def load() -> "Learner":
        from vidcl.api.learner import Learner

        return Learner.load(model)

    return load
