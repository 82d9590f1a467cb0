from types import SimpleNamespace

import numpy as np
import pytest
from support import learn, start

from vidcl import InputError
from vidcl.benchmark.class_order import class_order
from vidcl.benchmark.tasks import task_sizes
from vidcl.config import load_config
from vidcl.config.schema import DataConfig


def order(names, present=None, seed=0, fixed=0, **settings):
    store = SimpleNamespace(classes=list(names), meta={"fixed_classes": fixed})
    return class_order(store, np.array(present or range(len(names))), DataConfig(**settings), seed).tolist()


def test_a_seed_draws_the_published_order_also_on_a_partial_copy():
    assert order(range(101), seed=1000, class_order="seed")[:6] == [37, 97, 56, 55, 33, 84]
    assert order(range(101), [33, 37, 56], seed=1000, class_order="seed") == [37, 56, 33]
    assert order(range(110), fixed=10, class_order="seed")[:10] == list(range(10))


def test_an_order_can_be_listed_by_name_or_by_number():
    assert order("abc", class_order=["c", "a", "b"]) == order("abc", class_order=[2, 0, 1]) == [2, 0, 1]
    assert order("abc", [0, 1], class_order=["c", "b", "a"]) == order("abc", class_order=[1, 0], classes=2) == [1, 0]
    assert order("123", class_order=["3", "1", "2"]) == [2, 0, 1]


@pytest.mark.parametrize(
    ("classes", "settings", "cause"),
    [
        ("abc", {"class_order": ["a", "b"]}, "such as 'c'"),
        ("abc", {"class_order": ["a", "b", "a"]}, "'a' twice"),
        ("abc", {"class_order": ["a", "b", "d"]}, "Unknown class"),
        ("abc", {"class_order": [1, 2, 3]}, "0 to 2"),
        ("123", {"class_order": [1, 2, 3]}, "in quotes"),
        ("abc", {"class_order": "seed", "class_order_seed": 1}, "both"),
    ],
)
def test_a_bad_order_is_refused(classes, settings, cause):
    with pytest.raises(InputError, match=cause):
        order(classes, **settings)


@pytest.mark.parametrize(
    ("data", "classes", "first", "steps"),
    [("ucf101", 101, 51, (10, 5, 2)), ("hmdb51", 51, 26, (5, 1)), ("ssv2", 174, 84, (10, 5))],
)
def test_the_tcd_configs_have_the_steps_that_they_are_named_for(data, classes, first, steps):
    for step in steps:
        settings = load_config(f"protocols/tcd/{data}_{step}").data
        assert task_sizes(classes, settings.tasks, settings.first_task) == [first] + [step] * (
            (classes - first) // step
        )


@pytest.mark.parametrize(("size", "kept"), [(2, 2), (9, 7)])
def test_a_budget_for_each_class_grows_with_the_classes(image_store, size, kept):
    state, scenario = start(image_store, {"memory.unit": "clips_per_class", "memory.size": size})
    for task in (1, 2, 3):
        assert np.bincount(learn(state, scenario, task).memory.clips.labels).tolist() == [kept] * 2 * task
