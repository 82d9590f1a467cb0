import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import TAILS, start

from vidcl.features.lanes import Lanes

pytestmark = pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="needs OpenMP")


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_lanes_run_together_on_a_thread_each_and_leave_the_program_its_own(two_threads):
    together, threads = threading.Barrier(2, timeout=60), []

    def job():
        together.wait()
        threads.append(torch.get_num_threads())

    Lanes(torch.device("cpu")).run([job, job, lambda: threads.append(torch.get_num_threads())])
    assert threads == [1, 1, 2]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_a_failure_in_a_lane_reaches_the_caller(two_threads):
    with pytest.raises(ZeroDivisionError):
        Lanes(torch.device("cpu")).run([lambda: None, lambda: 1 / 0])


def test_each_clip_gets_its_own_features_from_the_lanes(video_store, two_threads, encoded, monkeypatch):
    monkeypatch.setenv("VIDCL_CACHE_SIZE", "0")
    monkeypatch.setattr("vidcl.features.feeds.CPU_CLIPS", 4)
    (learner, scenario), (other, _) = (start(video_store, TAILS["adapter"]) for _ in range(2))
    together = learner.embedder.features(scenario.test[:7])
    assert (learner.embedder.batch_size, sorted(encoded)) == (4, [1, 2, 2, 2])
    alone = torch.cat([other.embedder.features(scenario.test[n : n + 1]) for n in range(7)])
    assert torch.allclose(together, alone, atol=1e-5)
