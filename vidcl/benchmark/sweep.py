"""Running many configs, each in its own process, so that one that fails costs only itself."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
import yaml

from vidcl.benchmark.plugins import own_code
from vidcl.benchmark.run import open_store
from vidcl.benchmark.run_folder import IDENTITY, RESULTS, check_owner, default_folder
from vidcl.benchmark.signals import SWEEP_PID, deferred_signals
from vidcl.config import Config
from vidcl.data.decoding.pool import usable_cores
from vidcl.errors import InputError, Stopped
from vidcl.files import write_text
from vidcl.methods import refuse_unused, resolve
from vidcl.progress import say, tracking


def plan(configs: Sequence[Config], parent: Path, plugins: Sequence[Path] = ()) -> dict[Path, Config]:
    """Each distinct run's folder. Every config is checked here, before the first run starts."""
    runs, fingerprints = dict[Path, Config](), dict[str, str]()
    for config in map(resolve, configs):
        if config.data.root not in fingerprints:
            fingerprints[config.data.root] = open_store(config).fingerprint
        fingerprint, code = fingerprints[config.data.root], own_code(config, plugins)
        folder = default_folder(config, fingerprint, code, Path(config.output or parent))
        if (folder / IDENTITY).is_file():
            check_owner(folder, config, fingerprint, code)
        else:
            refuse_unused(config)
        runs[folder] = config.model_copy(update={"output": str(folder)})
    return runs


def environments(jobs: int | None) -> list[dict[str, str]]:
    """One entry for each run at a time: the GPUs in turn, and an equal share of the cores."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = (listed.split(",") if listed else list(map(str, range(64))))[: torch.cuda.device_count()]
    count = jobs or len(gpus) or 1
    threads = {"OMP_NUM_THREADS": str(max(usable_cores() // count, 1))} if count > 1 else {}
    return [threads | ({"CUDA_VISIBLE_DEVICES": gpus[n % len(gpus)]} if gpus else {}) for n in range(count)]


def _log_of(folder: Path) -> Path:
    return folder.parent / "logs" / f"{folder.name}.log"


def _start(folder: Path, config: Config, environment: dict[str, str], plugins: Sequence[Path]) -> subprocess.Popen:
    log = _log_of(folder)
    log.parent.mkdir(parents=True, exist_ok=True)
    write_text(log.with_suffix(".yaml"), yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    command = [sys.executable, "-m", "vidcl", "train", str(log.with_suffix(".yaml").absolute())]
    command += [f"--plugin={plugin}" for plugin in plugins]
    environment = os.environ | environment | {SWEEP_PID: str(os.getpid())}
    with log.open("ab") as output:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, env=environment
        )


def run_all(runs: dict[Path, Config], jobs: int | None = None, plugins: Sequence[Path] = ()) -> None:
    waiting = [folder for folder in runs if not (folder / RESULTS).is_file()]
    say(f"{len(runs)} runs, of which {len(runs) - len(waiting)} have finished.")
    slots, failed, outdated = environments(jobs), [], []
    code = {folder: own_code(runs[folder], plugins).keys() for folder in waiting}
    running: dict[int, tuple[Path, subprocess.Popen]] = {}
    with deferred_signals() as signal, tracking("Runs", len(runs), len(runs) - len(waiting)) as advance:
        try:
            while (waiting or running) and not signal():
                for slot in (slot for slot in range(len(slots)) if slot not in running and waiting):
                    folder = waiting.pop(0)
                    if own_code(runs[folder], plugins).keys() == code[folder]:
                        running[slot] = folder, _start(folder, runs[folder], slots[slot], plugins)
                    else:  # the run would load the new code, in a folder that is named for the old
                        outdated.append(folder)
                time.sleep(0.1)
                for slot, (folder, process) in list(running.items()):
                    if process.poll() is not None:
                        del running[slot]
                        advance(1)
                        if process.returncode:
                            failed.append(folder)
        finally:
            for _, process in running.values():
                with suppress(OSError):
                    process.terminate()  # each takes a checkpoint first
            for _, process in running.values():
                process.wait()
        if signal():
            raise Stopped(signal())
    if outdated:
        raise InputError(
            f"A plugin was edited during the sweep, so {len(outdated)} runs were not started. Undo the edit to go on "
            "with this sweep, or run the same command for a sweep of the new code."
        )
    if failed:
        lines = [f"{_log_of(folder)}: {_last_line(_log_of(folder))}" for folder in failed]
        raise InputError("\n  ".join([f"{len(failed)} of {len(runs)} runs failed:", *lines]))


def _last_line(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
