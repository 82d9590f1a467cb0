import pytest
import torch
from support import learn, start, weights

from vidcl import InputError, hardware
from vidcl.config.schema import TrainConfig
from vidcl.engine import footprint
from vidcl.engine.learning import check_task
from vidcl.engine.optimizing import rate_factor


def test_a_task_smaller_than_a_batch_still_trains(video_store):
    steps = []
    learn(*start(video_store, {"train.batch_size": 50}), 1, lambda training, clips: steps.append(clips))
    assert steps == [12]


def test_a_last_batch_of_one_image_trains_through_batch_norm(image_store):
    steps = []
    learner, scenario = start(image_store, {"method": "finetune", "train.batch_size": 13, "model.bottleneck": 4})
    learn(learner, scenario, 1, lambda training, clips: steps.append(clips))
    assert steps == [13, 1]


def test_scores_are_available_before_the_first_task_ends(video_store):
    learner, scenario = start(video_store)
    shapes = []
    learn(
        learner,
        scenario,
        1,
        lambda *_: shapes.append(learner.readouts.main(learner.embedder.features(scenario.test)).shape),
    )
    assert shapes == [(12, 2)] * 3
    assert torch.equal(weights(learner), weights(learn(*start(video_store), 1)))


def test_the_seed_decides_the_run_and_the_callers_generator_is_left_alone(video_store):
    before = torch.get_rng_state()
    first, again, other = (weights(learn(*start(video_store, {"seed": seed}), 1)) for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_nearest_means_are_those_of_the_stored_exemplars(video_store):
    learner = learn(*start(video_store))
    unit = torch.nn.functional.normalize(learner.embedder.features(learner.memory.clips))
    mean = unit[learner.memory.clips.labels == 4].mean(0)
    assert torch.allclose(learner.readouts.main.means[4], mean / mean.norm(), atol=1e-6)


def test_learning_rate_schedules():
    stepped, cosine = TrainConfig(lr=1, milestones=[35, 45]), TrainConfig(lr=1, schedule="cosine")
    assert [rate_factor(stepped, 2 * epoch + 1, 2, 100) for epoch in (34, 35, 45)] == pytest.approx([1, 0.1, 0.01])
    assert [rate_factor(cosine, done, 2, 100) for done in (0, 50, 100)] == pytest.approx([1, 0.5, 0])
    warming = TrainConfig(warmup_epochs=2)
    assert [rate_factor(warming, done, 2, 100) for done in range(5)] == [0.25, 0.5, 0.75, 1, 1]


def test_a_batch_that_cannot_fit_is_refused_with_one_that_can(video_store, monkeypatch):
    changes = {"model.size": 512, "model.segments": 16, "train.batch_size": 32}
    monkeypatch.setattr(footprint, "memory_capacity", lambda device: 3e9)
    learner, scenario = start(video_store, changes)
    with pytest.raises(InputError, match=r"Use train.batch_size=\d+ or less") as refusal:
        check_task(learner, scenario.train)
    fitting = int(str(refusal.value).split("=")[-1].split()[0])
    check_task(start(video_store, changes | {"train.batch_size": fitting})[0], scenario.train)
    parts = int(str(refusal.value).split()[-1].rstrip("."))
    check_task(start(video_store, changes | {"train.accumulate": parts})[0], scenario.train)


def test_a_cpu_that_would_emulate_bf16_gets_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert hardware.choose_precision("auto", torch.device("cpu")) == "fp32"


def test_a_compiled_step_equals_an_eager_one_and_serves_every_task(image_store, monkeypatch):
    graphs, real = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=backend, fullgraph=True))
    changes = {"method": "derpp", "regularizers": "im", "model.head": "growing", "data.tasks": 6}
    compiled = weights(learn(*start(image_store, changes | {"train.compile": True})))
    assert 1 <= len(graphs) <= 2  # the full batch, and one for any other size
    assert torch.allclose(compiled, weights(learn(*start(image_store, changes))), atol=1e-5)


@pytest.mark.parametrize("method", ["er", "derpp", "er_ace", "star", "agem", "esr", "icarl", "refresh"])
def test_a_step_never_reads_a_tensor_back(image_store, method):
    """On a GPU, each such read would stall the host until the device had caught up."""
    learner, scenario = start(image_store, {"method": method, "regularizers": "im", "train.epochs": 2})
    learn(learner, scenario, 1)
    profile = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])

    def on_step(training, _):
        if training.done in (1, 3):
            profile.start() if training.done == 1 else profile.stop()

    learn(learner, scenario, 2, on_step)
    called = {event.name for event in profile.events() if not (event.cpu_parent and "aten::" in event.cpu_parent.name)}
    assert any("conv" in name for name in called)
    assert not called & {"aten::item", "aten::nonzero", "aten::is_nonzero", "aten::masked_select"}
