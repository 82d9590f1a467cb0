"""Where a run reports its losses and accuracies as it goes. Add your own to LOGGERS, and name it in `train.loggers`."""

import json
from pathlib import Path
from typing import NamedTuple

from vidcl.config import Config
from vidcl.errors import import_extra, look_up
from vidcl.files import write_bytes

LOG = "log.jsonl"


class Entry(NamedTuple):
    """What was measured at the end of an epoch, or of a task."""

    task: int  # from 1
    epoch: int | None  # from 1 within the task; None at the task's end
    step: int  # the steps taken since the run began
    values: dict[str, float]  # by names such as `train/loss`


class Logger:
    """Override `log`. It is made each time that the run starts or resumes, and under torchrun in one process only."""

    def __init__(self, folder: Path, config: Config) -> None:
        self.folder, self.config = folder, config

    def log(self, entry: Entry) -> None:
        """A resumed run sends again the entries that came after its checkpoint."""
        raise NotImplementedError

    def close(self) -> None:
        """Runs however the run ends, short of a kill."""


class PlainFile(Logger):
    """One JSON object a line. Every run has it."""

    def __init__(self, folder: Path, config: Config, entries: int) -> None:
        """Keeps the first `entries` lines, which are those that the checkpoint knows of."""
        super().__init__(folder, config)
        self._path = folder / LOG
        # A stranger's link may lead to one of the kernel's endless streams, which pass for empty files.
        has_lines = self._path.is_file() and self._path.stat().st_size
        lines = self._path.read_bytes().splitlines(keepends=True) if has_lines else []
        write_bytes(self._path, b"".join(line for line in lines[:entries] if line.endswith(b"\n")))

    def log(self, entry: Entry) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            print(json.dumps({"task": entry.task, "epoch": entry.epoch, "step": entry.step} | entry.values), file=file)


class TensorBoard(Logger):
    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__(folder, config)
        self._writer = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter(str(folder / "tensorboard"))

    def log(self, entry: Entry) -> None:
        for name, value in entry.values.items():
            self._writer.add_scalar(name, value, entry.step if entry.epoch else entry.task)

    def close(self) -> None:
        self._writer.close()


LOGGERS: dict[str, type[Logger]] = {"tensorboard": TensorBoard}


def chosen_loggers(config: Config) -> list[type[Logger]]:
    """Those that the config names. An unknown one, or one whose library is missing, is refused."""
    names = dict.fromkeys([*config.train.loggers, *["tensorboard"] * config.train.tensorboard])
    if "tensorboard" in names:
        import_extra("torch.utils.tensorboard", "tensorboard")
    return [look_up(LOGGERS, name, "logger") for name in names]
