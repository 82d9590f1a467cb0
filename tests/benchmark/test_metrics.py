import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcl.benchmark.metrics import score, summarise
from vidcl.benchmark.tasks import build_scenario, task_sizes
from vidcl.config.schema import DataConfig
from vidcl.data.store import Store


def test_each_papers_metric():
    metrics = summarise([[90], [80, 85], [70, 75, 95]], [11, 10, 10])
    expected = {"vclimb_acc": 79.677, "vclimb_bwf": 15.238, "acc": 80, "avalanche_forgetting": 15, "bwt": -15}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    metrics = summarise([[60], [80, 85], [70, 75, 95]], [11, 10, 10])
    assert (metrics["avalanche_forgetting"], metrics["forgetting_rate"]) == (0, 10)
    metrics = summarise([[60], [70, 80]], [1, 1])
    assert (metrics["forgetting_rate"], metrics["mammoth_forgetting"]) == (-10, 0)
    assert summarise([[50]], [4])["vclimb_bwf"] == 0


def test_class_means_against_pooled_accuracy():
    metrics = score([[2], [1, 50], [4, 40, 4]], totals=[10, 100, 10], sizes=[1, 1, 1])["metrics"]
    assert (metrics["mca"], metrics["amca"], metrics["pooled_accuracy"]) == pytest.approx((40, 30, 40))
    assert metrics["average_incremental_accuracy"] == pytest.approx((20 + 5100 / 110 + 40) / 3)


def test_published_task_sizes():
    assert task_sizes(101, 10) == [11] + [10] * 9
    assert task_sizes(101, 20) == [6] + [5] * 19
    assert task_sizes(101, 11, first=51) == [51] + [5] * 10


@given(st.integers(1, 400), st.integers(1, 40))
def test_tasks_are_even_and_cover_every_class(extra, tasks):
    sizes = task_sizes(tasks + extra, tasks)
    assert (sum(sizes), len(sizes)) == (tasks + extra, tasks)
    assert max(sizes) - min(sizes) <= 1


def test_class_order_has_its_own_seed_and_keeps_labels_right(video_store):
    store = Store(video_store)
    plain, shuffled = (build_scenario(store, DataConfig(tasks=2, class_order_seed=seed)) for seed in (None, 1))
    assert plain.classes == store.classes != shuffled.classes
    for clips in (shuffled.train, shuffled.test):
        assert [name.split("_")[1] for name in clips.names] == [shuffled.classes[label] for label in clips.labels]


def test_validation_comes_from_the_training_split(video_store):
    store = Store(video_store)
    scenario = build_scenario(store, DataConfig(tasks=2, evaluate_on="val"))
    assert sorted(scenario.train.names + scenario.test.names) == sorted(store.split("train").names)
    assert scenario.description["shared_with_train"] == {"source_videos": 0, "test_clips": 0}
