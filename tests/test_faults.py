"""Each command is hit at seeded random moments, and must then finish as if nothing had happened.

VIDCL_FAULTS=70 makes this the long campaign, of more than 200 kills. VIDCL_SMALL_DISK names the folder of
an empty file system of about 64 MB, such as a tmpfs, which is then really filled.
"""

import json
import multiprocessing
import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import support

from vidcl import model_folder
from vidcl.data.store import Store
from vidcl.seeding import stream

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")
TRIALS = int(os.environ.get("VIDCL_FAULTS", 2))
SMALL_DISK = os.environ.get("VIDCL_SMALL_DISK")
# Forked from a server that has imported everything, so that a fault lands in the work, not in the start-up.
HEAVY = ["vidcl.cli", "vidcl.api", "vidcl.benchmark.run", "vidcl.benchmark.plots", "timm", "torch._dynamo"]
FROZEN = [
    "--config=learn_light",
    "model.backbone=test_vit",
    "model.pretrained=false",
    "model.size=32",
    "model.segments=8",
]
PLUGIN = """
import resource, sys
from vidcl.data import preparation
preparation.PART_SECONDS = 0.05
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
from vidcl.cli import main
main({words!r})
"""


def launch(words, file_limit=-1):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(HEAVY)
    source = PLUGIN.format(limit=file_limit, words=[str(word) for word in words])
    process = context.Process(target=exec, args=(source, {}))
    process.start()
    return process


def finish(words):
    process = launch(words)
    process.join(200)
    assert process.exitcode == 0


def files_of(model):
    record = model_folder.read_manifest(model)["current"]
    return [model_folder.checked_file(model, entry).name for entry in record["files"].values()]


def results_in(folder):
    found = sorted(folder.rglob("results.json"))
    return [(json.loads(path.read_text())["readouts"], files_of(path.parent / "model")) for path in found]


EDITS = {
    "rename": ["RedBar", "RedDisc"],
    "relabel": ["RedDisc", "--clips=*RedBar_g01*"],
    "forget": ["--class=RedBar"],
    "upgrade": ["model.size=48"],
    "undo": [],
}
LONG_CAMPAIGN = pytest.mark.skipif(TRIALS <= 2, reason="part of the long campaign")
JOBS = ["prepare", "train", "learn", "sweep", "forget", "upgrade"]


@pytest.fixture(scope="module", params=JOBS + [pytest.param(e, marks=LONG_CAMPAIGN) for e in EDITS if e not in JOBS])
def job(request, shapes, video_store, tmp_path_factory):
    """A command, how to reset its folder, what it leaves there, and what an unbroken run takes and gives."""
    base = tmp_path_factory.mktemp(request.param)
    out, earlier = Path(SMALL_DISK or base) / "out", base / "earlier"
    earlier.mkdir()
    training = {"regularizers": "im+si", "train.epochs": 2, "train.checkpoint_seconds": 0.05}
    words, outcome = {
        "prepare": (["prepare", "folder", shapes / "videos", "--out", out], lambda: Store(out).fingerprint),
        "train": (["train", *support.arguments(video_store, training | {"output": out})], lambda: results_in(out)),
        "learn": (["learn", out, shapes / "videos"], lambda: files_of(out)),
        "sweep": (["sweep", *support.arguments(video_store, {"seed": "0,1"}), "--out", out], lambda: results_in(out)),
        **{edit: ([edit, out, *own], lambda: files_of(out)) for edit, own in EDITS.items()},
    }[request.param]
    changes_a_model = request.param in ("learn", *EDITS)
    for name in ("RedBar", "RedDisc")[: 1 + (request.param in EDITS)]:
        shutil.copytree(shapes / "videos" / name, base / name / name)
        finish(["learn", earlier, base / name, *FROZEN] if changes_a_model else ["--help"])

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(earlier, out)

    reset()
    started = time.monotonic()
    finish(words)
    seconds, expected = time.monotonic() - started, outcome()

    def recovers():
        if changes_a_model:  # before the rerun, it is the old model or the new one
            assert outcome() in (files_of(earlier), expected)
        if request.param not in EDITS or outcome() != expected:
            finish(words)
        elif request.param == "forget":  # it has landed, so the rerun is refused, but deletes what was left
            launch(words).join(200)
        if request.param == "forget":
            assert not any(b"RedBar" in path.read_bytes() for path in out.rglob("*") if path.is_file())
        return outcome() == expected

    # Each of a sweep's runs imports torch, and the edits share most of their code.
    trials = TRIALS // 6 if request.param == "sweep" else TRIALS // 3 if request.param in EDITS else TRIALS
    return words, reset, recovers, seconds, trials, out


def hit(job, fault, trials, choose_victim=lambda process: process):
    """Repeat until `trials` faults have landed on a live process."""
    words, reset, recovers, seconds, *_ = job
    rng, landed = stream(words[0], int(fault)), 0
    for _ in range(4 * trials + 8):
        if landed < trials:
            reset()
            process = launch(words)
            process.join(rng.uniform(0.02, 0.95) * seconds)
            family = []
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(process.pid)
                family = parent.children(recursive=True)
                if process.is_alive() and (victim := choose_victim(parent)):
                    victim.send_signal(fault)
                    landed += 1
            process.join(200)
            for child in family:  # nothing may outlive the command
                with suppress(psutil.NoSuchProcess):
                    deadline = time.monotonic() + 30
                    while child.status() != psutil.STATUS_ZOMBIE:
                        assert time.monotonic() < deadline
                        time.sleep(0.02)
            assert recovers()
    print(f"{words[0]}: survived {landed} x {fault.name}")
    return landed


def test_a_kill(job):
    trials = max(job[4], 1)
    assert hit(job, signal.SIGKILL, trials) == trials


@pytest.mark.parametrize("fault", [signal.SIGINT, signal.SIGTERM], ids=lambda fault: fault.name)
def test_a_request_to_stop(job, fault):
    if not job[4]:
        pytest.skip("part of the long campaign")
    assert hit(job, fault, max(job[4] // 12, 1))


def test_a_killed_decoding_worker(job):
    if job[0][0] not in ("prepare", "learn"):
        pytest.skip("it starts no decoding worker")
    assert hit(job, signal.SIGKILL, max(job[4] // 12, 1), lambda process: next(iter(process.children()), None))


def test_a_disk_that_fills_up(job):
    """A limit on the size of a file makes each kind of write fail in turn, the smallest first."""
    words, reset, recovers, _, trials, _ = job
    if words[0] == "sweep":
        pytest.skip("its writes are those of train")
    failures = 0
    for limit in (300, 3_000, 12_000, 25_000, 60_000, 300_000, 1_500_000)[:: 1 if trials > 2 else 3]:
        reset()
        process = launch(words, limit)
        process.join(200)
        failures += process.exitcode != 0
        assert process.exitcode in (0, 1)
        assert recovers()
    print(f"{words[0]}: survived {failures} x file size limit")
    assert failures


def test_an_export_that_does_not_fit_is_an_error_and_keeps_the_earlier_file(video_store, tmp_path):
    finish(["train", *support.arguments(video_store, {"output": tmp_path / "run"})])
    (earlier := tmp_path / "model.pt2").write_bytes(b"earlier")
    words = ["export", tmp_path / "run" / "model", earlier, f"--plugin={support.__file__}"]
    process = launch(words, 3_000)
    process.join(200)
    assert process.exitcode == 1
    assert {path.name for path in tmp_path.iterdir()} == {"run", "model.pt2"}
    assert earlier.read_bytes() == b"earlier"
    finish(words)


@pytest.mark.skipif(not SMALL_DISK, reason="needs VIDCL_SMALL_DISK")
def test_a_disk_that_is_really_full(job):
    """The free space is raised step by step, so that the disk fills during one write after another."""
    words, reset, recovers, _, _, out = job
    ballast, page, failures = out.parent / "ballast", 4096, 0
    assert shutil.disk_usage(out.parent).total < 2**30
    reset()
    before = shutil.disk_usage(out).used
    finish(words)
    needed = max((shutil.disk_usage(out).used - before) // page, 16)  # an edit may free more than it takes
    for pages in np.unique(np.linspace(0, 2 * needed, 8 if words[0] == "sweep" else 40, dtype=int)):
        reset()
        ballast.write_bytes(bytes(shutil.disk_usage(out).free - pages * page))
        process = launch(words)
        process.join(200)
        ballast.unlink()
        failures += process.exitcode != 0
        assert process.exitcode in (0, 1)
        assert recovers()
    print(f"{words[0]}: survived {failures} x full disk")
    assert failures
