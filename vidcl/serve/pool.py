"""The folder of unlabelled clips that the page asks about. A client knows its files only by random ids."""

import secrets
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from vidcl.api.suggesting import Suggestion
from vidcl.serve.keeper import Served
from vidcl.serve.limits import Refusal
from vidcl.serve.tasks import Runner, Task


class _Survey(NamedTuple):
    version: str
    clips: int
    task: Task[list[Suggestion]]


class Pool:
    """Going through a large folder takes minutes, so it runs in the background while the page asks again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runner = Runner("suggesting")
        self._survey: _Survey | None = None
        self._ids: dict[Path, str] = {}  # only what was suggested can be asked for

    def survey(self, served: Served, count: int) -> Task[list[Suggestion]]:
        """The task that chooses at least `count` clips for this version of the model. It replaces any other."""
        survey = self._survey
        if not survey or survey.version != served.version or survey.clips < count:
            self.drop_survey()
            task = self._runner.start(lambda: served.learner.suggest(self.folder, count))
            survey = self._survey = _Survey(served.version, count, task)
        return survey.task

    def drop_survey(self) -> None:
        if survey := self._survey:
            survey.task.is_wanted, self._survey = False, None

    def described(self, suggestion: Suggestion) -> dict[str, Any]:
        path = Path(suggestion.path)
        own = self._ids.setdefault(path, secrets.token_hex(8))
        return asdict(suggestion) | {"id": own, "path": str(path.relative_to(self.folder))}

    def path(self, wanted: str) -> Path:
        for path, own in list(self._ids.items()):
            if own == wanted:
                return path
        raise Refusal(404, "The pool has no clip of this id. Ask for suggestions again.")

    def retire(self, ids: Collection[str]) -> None:
        """These clips are the model's now. If it forgets them, they must not be on show here."""
        self._ids = {path: own for path, own in self._ids.items() if own not in ids}

    def close(self) -> None:
        self._runner.close()
