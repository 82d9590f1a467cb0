"""Each method's step with its loading, beside a bare PyTorch step on the same network."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.nn.functional as F
from inputs import CLASSES, Size
from measuring import Table, Timing, timed

from vidcl.benchmark.run import open_store
from vidcl.benchmark.tasks import Scenario, build_scenario
from vidcl.config import Config, load_config
from vidcl.encoders.backbone import output_width
from vidcl.engine.learning import learn_task
from vidcl.engine.state import State
from vidcl.engine.training import Training
from vidcl.hardware import DTYPES, choose_device, choose_precision
from vidcl.memory.selectors import SELECTORS, Candidates
from vidcl.methods import METHODS, resolve
from vidcl.models.backbones import find_backbone
from vidcl.seeding import stream
from vidcl.terms.information import InformationMaximization

WARM_UP = 6 if torch.cuda.is_available() else 1  # graphs are captured in the first steps


class _Enough(Exception):
    pass


def _now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def _median_of(work: Callable[[], object], repeats: int, device: torch.device) -> Timing:
    with timed() as timing:
        times = []
        for _ in range(WARM_UP + repeats):
            started = _now(device)
            work()
            times.append(_now(device) - started)
    return Timing(statistics.median(times[WARM_UP:]), timing.peak_bytes)


def bare_step(config: Config, frames: int, precision: str, repeats: int) -> Timing:
    """Forward, backward and SGD on a tensor that is already there. fp32 is PyTorch as it comes."""
    device, plain = choose_device(config.train.device), precision == "fp32"
    backbone = find_backbone(config.model).architecture({})
    width = output_width(backbone)
    layout = torch.contiguous_format if plain else torch.channels_last
    network = torch.nn.Sequential(backbone, torch.nn.Linear(width, 10)).to(device, memory_format=layout)  # type: ignore[call-overload]
    pixels = torch.randn(frames, 3, config.model.size, config.model.size, device=device).contiguous(
        memory_format=layout
    )
    optimizer, labels = torch.optim.SGD(network.parameters(), 1e-3, 0.9), torch.zeros(frames, device=device).long()

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, DTYPES[precision], enabled=not plain):
            loss = F.cross_entropy(network(pixels), labels)
        loss.backward()
        optimizer.step()

    return _median_of(step, repeats, device)


def _after_first_task(config: Config) -> tuple[State, Scenario]:
    state, scenario = State(config), build_scenario(open_store(config), config.data)
    state.grow_head(CLASSES if config.model.head == "fixed" else 0)
    learn_task(state, scenario.train_clips(0), scenario.names_of(0))
    return state, scenario


def method_step(state: State, scenario: Scenario, repeats: int) -> Timing:
    """A step of the second task, when there is a memory. It leaves the state in the middle of it."""
    stamps = []

    def on_step(training: Training, clips: int) -> None:
        if training.done in (WARM_UP, WARM_UP + repeats):
            stamps.append(_now(state.device))
        if len(stamps) == 2:
            raise _Enough

    state.config.train.epochs = 10 * repeats
    with timed() as timing, suppress(_Enough):
        learn_task(state, scenario.train_clips(1), scenario.names_of(1), on_step)
    return Timing((stamps[1] - stamps[0]) / repeats, timing.peak_bytes)


def _compare(table: Table, size: Size, name: str, settings: dict[str, Any], frames: int, repeats: int) -> Timing:
    """Bare steps of `frames` frames; returns that of the precision which vidcl would choose."""
    config = load_config(name, settings)
    precision = choose_precision("auto", choose_device(config.train.device))
    plain = fast = bare_step(config, frames, "fp32", max(repeats // 3, 1))
    table.add(f"bare fp32 step, {config.model.backbone}, {frames} frames", size.name, plain)
    if precision != "fp32":
        fast = bare_step(config, frames, precision, repeats)
        table.add(f"bare {precision} step", size.name, fast, f"{plain.seconds / fast.seconds:.2f}x fp32")
    return fast


def images(table: Table, size: Size, repeats: int) -> None:
    settings = size.image_settings | {"data.root": str(size.image_store), "data.tasks": 2, "train.epochs": 1}
    settings |= {"memory.size": 64, "train.drop_last": True}
    bare = _compare(table, size, "paper/cifar100_er", settings, 64, repeats)
    for name in (name for name, method in METHODS.items() if method.terms and not method.all_at_once):
        short = {"terms.refresh.samples": 2} if name == "refresh" else {}
        config = resolve(load_config("paper/cifar100_er", settings | short | {"method": name}))
        timing = method_step(*_after_first_task(config), repeats)
        table.add(f"step of {name}, images", size.name, timing, f"{timing.seconds / bare.seconds:.2f} bare steps")


def clips(table: Table, size: Size, repeats: int) -> None:
    settings = size.clip_settings
    bare = _compare(table, size, "ucf101_icarl_im", settings, 64, repeats)
    state, scenario = _after_first_task(resolve(load_config("ucf101_icarl_im", settings)))
    device, new = state.device, scenario.train_clips(1)
    timing = _median_of(lambda: state.scores(new), 1, device)
    table.add(f"evaluate {len(new)} clips", size.name, timing)
    selections = {}
    for name, select in SELECTORS.items():
        candidates = Candidates(new, state.embedder, len(state.classes), state.config.memory)
        with timed() as selections[name]:
            select(candidates, 2, stream(0))
    step = method_step(state, scenario, repeats)
    table.add("step of icarl + im, clips", size.name, step, f"{bare.seconds / step.seconds:.0%} of the bare rate")
    task = 50 * len(new) / 8 * step.seconds
    for name, timing in selections.items():
        table.add(f"select by {name}", size.name, timing, f"{timing.seconds / task:.2%} of 50 epochs on those clips")
    logits, rows = torch.randn(8, 101, device=device, requires_grad=True), torch.ones(8, device=device).bool()
    timing = _median_of(lambda: InformationMaximization().penalty(logits, rows).backward(), 50, device)
    table.add("IM, forward and backward", size.name, timing, f"{timing.seconds / step.seconds:.3%} of that step")


def run(table: Table, size: Size) -> None:
    repeats = 30 if torch.cuda.is_available() else {"small": 10, "large": 3}[size.name]
    images(table, size, repeats)
    clips(table, size, repeats)
