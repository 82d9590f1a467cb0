"""Runs as real processes: signals, kills, a full disk, two writers and two ranks."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, TAILS, arguments, command, run_process, tiny_config

from vidcl.benchmark.run import run
from vidcl.files import sole_writer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

# Sends a signal to the process of the last rank, in the second step of the second task.
SABOTAGE = """
import os
from vidcl.engine.training import Training

real = Training.take_step

def take_step(training, plan):
    last = int(os.environ.get("RANK", 0)) == int(os.environ.get("WORLD_SIZE", 1)) - 1
    if last and (training.task.index, training.done) == (1, 1):
        os.kill(os.getpid(), {signal})
    return real(training, plan)

Training.take_step = take_step
"""


TWO_RANKS = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
TWO_RANKS += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", ROOT / "tools" / "train.py"]


def disturbed(folder, code):
    """A script that runs `code` and then the command line. As a plugin, the code would make this another run."""
    (script := folder / "disturbed.py").write_text(f"{code}\nfrom vidcl.cli import main\nmain()\n")
    return script


def run_disturbed(folder, code, words):
    return subprocess.run(
        [sys.executable, disturbed(folder, code), *words], capture_output=True, text=True, timeout=300
    )


def outcome(folder):
    model = json.loads((folder / "model" / "model.json").read_text())["current"]
    return json.loads((folder / "results.json").read_text())["accuracy_matrix"], model["files"]


@pytest.fixture(scope="module")
def unbroken(video_store, tmp_path_factory):
    return outcome(run(tiny_config(video_store, {"output": str(tmp_path_factory.mktemp("unbroken"))}))[0])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, 9])
def test_the_same_command_ends_the_same_after_a_signal(vidcl, video_store, tmp_path, unbroken, number):
    words = "train", *arguments(video_store, {"output": tmp_path / "run"})
    stopped = run_disturbed(tmp_path, SABOTAGE.format(signal=int(number)), words)
    assert stopped.returncode == (-9 if number == 9 else 128 + number)
    assert "Traceback" not in stopped.stderr
    state = load_file(next((tmp_path / "run" / "checkpoint").glob("state-*")))
    assert state.get("training/done") == (None if number == 9 else 2)
    vidcl(*words)
    assert outcome(tmp_path / "run") == unbroken


def test_a_full_disk_is_named_and_costs_nothing(vidcl, video_store, tmp_path, unbroken):
    words = "train", *arguments(video_store, {"output": tmp_path / "run"})
    stopped = run_disturbed(tmp_path, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (12000, 12000))", words)
    assert stopped.returncode == 1
    assert "free some space" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    vidcl(*words)
    assert outcome(tmp_path / "run") == unbroken


def test_a_second_writer_is_turned_away(shapes, tmp_path):
    with sole_writer(tmp_path):
        second = run_process("prepare", "folder", shapes / "videos", "--out", tmp_path)
    assert second.returncode == 1
    assert "Another vidcl process" in second.stderr


# In a sweep's run, reads standard input to its end, reports to the test through a named pipe, and waits.
WAITING_RUN = """
import sys, time

if "train" in sys.argv:
    sys.stdin.read()
    report = open({pipe!r}, "w")
    print("waiting", file=report, flush=True)
    time.sleep(200)
"""


@pytest.mark.parametrize("reaped", [True, False])
def test_a_run_ends_with_its_killed_sweep_and_needs_no_standard_input_for_that(video_store, tmp_path, reaped):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "wait.py").write_text(WAITING_RUN.format(pipe=str(tmp_path / "pipe")))
    words = "sweep", *arguments(video_store), f"--plugin={tmp_path / 'wait.py'}", "--out", tmp_path / "runs"
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        sweep = subprocess.Popen(command(*words))
        try:
            assert select.select([pipe], [], [], 120)[0], "the run waits for standard input"
            assert pipe.readline() == "waiting\n"
            sweep.kill()
            if reaped:
                sweep.wait()
            assert select.select([pipe], [], [], 120)[0], "the run has outlived its sweep"
            assert pipe.read() == ""  # the pipe closes when the run ends
        finally:
            sweep.kill()
            sweep.wait()


def test_two_ranks_equal_one_process_even_after_a_rank_is_killed(video_store, tmp_path):
    changes = {"model.backbone": "tiny_without_norm", "regularizers": "im+agem", "train.batch_size": 5}
    changes |= {"train.drop_last": False, "memory.selector": "energy", "train.lr": 0.3}
    changes |= {"data.evaluate_on": "val", "train.validate_every": 1}
    words = arguments(video_store, changes | {"output": tmp_path / "two"})
    killed = [*TWO_RANKS[:-1], disturbed(tmp_path, SABOTAGE.format(signal=9)), "train", *words]
    assert subprocess.run(killed, capture_output=True, timeout=300).returncode
    resumed = subprocess.run(TWO_RANKS + words, capture_output=True, text=True, timeout=300)
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stderr.count("Resuming after 1 of 3") == resumed.stdout.count("Results, plots") == 1
    run(tiny_config(video_store, changes | {"output": str(tmp_path / "one")}))
    (matrix, files), (expected_matrix, expected_files) = outcome(tmp_path / "two"), outcome(tmp_path / "one")
    assert (matrix, files["memory"]) == (expected_matrix, expected_files["memory"])
    two, one = (load_file(next((tmp_path / name / "model").glob("tail-*"))) for name in ("two", "one"))
    assert all(torch.allclose(two[name], one[name], atol=1e-5) for name in one)


SIGNAL_IN_SELECTION = """
import os, signal, time
import vidcl.benchmark.run
import vidcl.memory.replay

vidcl.benchmark.run.UNSAVED_SECONDS = 0

def endless(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(1000)

vidcl.memory.replay.reduce_frames = endless
"""


def test_a_signal_during_selection_stops_the_run_at_once_with_its_training_saved(
    vidcl, video_store, tmp_path, unbroken
):
    words = "train", *arguments(video_store, {"output": tmp_path / "run"})
    stopped = run_disturbed(tmp_path, SIGNAL_IN_SELECTION, words)
    assert stopped.returncode == 128 + signal.SIGTERM
    assert load_file(next((tmp_path / "run" / "checkpoint").glob("state-*")))["training/done"] == 3
    vidcl(*words)
    assert outcome(tmp_path / "run") == unbroken


def test_two_ranks_fill_one_cache_and_equal_one_process(video_store, tmp_path, encoded):
    changes = TAILS["last layers"] | {"model.backbone": "tiny_without_norm", "model.dropout": 0}
    words = arguments(video_store, changes | {"output": tmp_path / "two"})
    subprocess.run(TWO_RANKS + words, check=True, capture_output=True, timeout=300)
    run(tiny_config(video_store, changes | {"output": str(tmp_path / "one")}))
    assert not encoded
    two, one = (load_file(next((tmp_path / name / "model").glob("tail-*"))) for name in ("two", "one"))
    assert all(torch.allclose(two[name], one[name], atol=1e-5) for name in one)
