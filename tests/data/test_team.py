"""Decoding processes that are kept from job to job."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import videos

from vidcl.data.decoding.jobs import Job, Settings, run_job
from vidcl.data.decoding.pool import Team
from vidcl.data.source import ClipList


def children():
    return set(psutil.Process().children())


def test_threads_share_a_team_whose_processes_are_kept(tmp_path):
    jobs = [Job(videos.write(tmp_path / f"{first}.mp4", 4, first=first)) for first in range(6)]
    settings, others = Settings(frames=1, lossless=True), children()
    with Team(2) as team, ThreadPoolExecutor(6) as threads:
        team.start()
        started = children() - others
        outcomes = list(threads.map(lambda job: team.submit(job, settings).result(), jobs))
        assert len(started) == 2
        assert children() - others == started
    assert not children() - others
    assert outcomes == [run_job(job, settings) for job in jobs]
    shown = [videos.numbers(ClipList([each.clip]).decode(0, np.arange(1)))[0] for (each,) in outcomes]
    assert shown == list(range(2, 8))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_closing_ends_a_running_job_and_cancels_the_waiting_ones(tmp_path):
    os.mkfifo(tmp_path / "slow.mp4")
    team = Team(1)
    running, waiting = (team.submit(Job(tmp_path / "slow.mp4"), Settings()) for _ in range(2))
    while not running.running():
        os.sched_yield()
    team.close()
    assert running.result()[0].cause == "decoding was stopped"
    assert waiting.cancelled()
