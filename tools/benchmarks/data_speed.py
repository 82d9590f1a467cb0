"""Preparation, loading, and opening a large store."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from inputs import Size, image_store
from measuring import Table, timed, timed_command

from vidcl.config.schema import AugmentConfig
from vidcl.data.augmentation import Augmenter
from vidcl.data.decoding.pool import usable_cores
from vidcl.data.loading import Loader
from vidcl.data.preparation import prepare
from vidcl.data.sources.finding import is_video
from vidcl.data.sources.own import read_folder
from vidcl.data.splitting import Draw
from vidcl.data.store import Store
from vidcl.features.feeds import PixelFeed
from vidcl.seeding import stream


def megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:.1f} MB"


def preparation(table: Table, name: str, videos: Path, out: Path) -> None:
    with timed() as timing:
        prepare(read_folder(videos), out / "from-python", draw=Draw())
    table.add("prepare, Python", name, timing)
    ours = timed_command("prepare", "folder", videos, "--out", out / "from-command")
    table.add("prepare, command", name, ours, megabytes(out / "from-command"))
    if not shutil.which("ffmpeg"):
        return

    def extract(numbered: tuple[int, Path]) -> None:
        (folder := out / "jpeg" / str(numbered[0])).mkdir(parents=True)
        command = ["ffmpeg", "-v", "error", "-threads", "1", "-i", numbered[1].absolute(), "-threads", "1", "-q:v", "2"]
        subprocess.run([*map(str, command), "%06d.jpg"], cwd=folder, check=True, stdin=subprocess.DEVNULL)

    with timed() as timing, ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(extract, enumerate(filter(is_video, videos.rglob("*")))))
    note = f"{megabytes(out / 'jpeg')}; {timing.seconds / ours.seconds:.1f}x the command"
    table.add("JPEG frames with ffmpeg, one process a core", name, timing, note)
    shutil.rmtree(out / "jpeg")


def loading(table: Table, name: str, store: Path) -> None:
    """Reading, decoding and augmenting 8 frames to 224 px. CPU time counts every thread."""
    clips, threads = Store(store).split("train"), torch.get_num_threads()
    clips = clips[np.arange(400) % len(clips)]
    torch.set_num_threads(1)
    feed = PixelFeed(Loader(8, Augmenter(AugmentConfig(), 224), torch.device("cpu"), workers=1))
    started = time.process_time()
    with timed() as timing:
        count = sum(len(batch.labels) for batch in feed.batches(clips, 8, stream(0)))
    table.add("load 400 clips", name, timing, f"{count / (time.process_time() - started):.0f} clips a second a core")
    torch.set_num_threads(threads)


def run(table: Table, size: Size) -> None:
    preparation(table, size.name, size.videos, size.folder)
    loading(table, size.name, size.video_store)
    count = {"small": 25_000, "large": 250_000}[size.name]
    many = image_store(size.folder / "many", 400, count, side=2)
    with timed() as timing:
        Store(many).split("train")
    table.add(f"open a store of {count} clips", size.name, timing)
