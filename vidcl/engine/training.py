"""The only training loop. Methods differ in their terms, never in this."""

import time
from collections.abc import Collection, Iterator, Mapping

import torch

from vidcl import distributed
from vidcl.data.loading import ahead
from vidcl.engine.optimizing import Optimizer, rate_factor
from vidcl.engine.planning import Plan, Planner
from vidcl.errors import InputError
from vidcl.methods import Method
from vidcl.seeding import draw_seed
from vidcl.terms import Step, Task, Term

_EPOCH = "epoch/"


def is_trainable(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and tensor.is_leaf


def loss_weights(terms: Mapping[str, Term], own: Collection[str]) -> dict[str, float]:
    """Each term's weight, after the others' discounts. `own` names the method's terms."""
    weights = {name: term.weight for name, term in terms.items()}
    for name, term in terms.items():
        for other in own:
            if other != name and (term.discount == "whole" or (term.discount == "ce" and terms[other].classifies)):
                weights[other] *= 1 - term.weight
    return weights


class Training:
    """One task's optimisation, which can stop after any step and go on from `state()`."""

    def __init__(self, task: Task, method: Method, terms: Mapping[str, Term]) -> None:
        self.task, self.settings, self.done = task, task.config.train, 0
        self._terms, self._weights = terms, loss_weights(terms, terms.keys() & method.terms)
        self.planner = Planner(task, method, list(self._terms.values()))
        self._optimizer = Optimizer(self.settings, task.device)
        self._optimizer.adopt(self._trainable())
        self._scaler = torch.amp.GradScaler(task.device.type, enabled=task.network.tail.dtype == torch.float16)
        self._generator = torch.Generator(task.device)
        self._losses: list[torch.Tensor] = []
        self._epoch_losses: dict[str, list[torch.Tensor]] = {}  # of each step so far, by the name in the log
        self._clock = time.monotonic()

    def _trainable(self) -> dict[str, torch.Tensor]:
        """The network's weights and the terms' own parameters. A term may add to either at any step."""
        weights: dict[str, torch.Tensor] = dict(self.task.weights)
        for name, term in self._terms.items():
            weights |= {f"terms.{name}.{key}": value for key, value in term.state.items() if is_trainable(value)}
        return weights

    def take_seconds(self) -> float:
        """The time since the last call, or since training began."""
        before, self._clock = self._clock, time.monotonic()
        return self._clock - before

    def steps(self) -> Iterator[int]:
        """Train, yielding the number of clips in each step's main batch."""
        for plan in ahead(self.planner.plans(self.done)):
            step = self.take_step(plan)
            self.done += 1
            yield len(step.main.labels)

    def take_step(self, plan: Plan) -> Step:
        task, terms = self.task, self._terms.values()
        self._generator.manual_seed(draw_seed(task.rng("device", *plan.position)))
        scale = self._scaler.scale(torch.ones((), device=task.device)) if self._scaler.is_enabled() else None
        step = Step(task, plan.position, plan.draws, self._generator, scale)
        for term in terms:
            term.before_step(step)
        loss = step.main.logits.new_zeros(())
        if plan.position[1] == 0:
            self._epoch_losses = {}
        for name, term in self._terms.items():
            if (value := term.loss(step)) is not None:
                loss = loss + self._weights[name] * value
                self._note(f"loss/{name}", value)
        self._note("train/loss", loss)
        self._scaler.scale(loss).backward()
        trainable = self._trainable()
        self._optimizer.adopt(trainable)
        own = [
            weight.grad for name, weight in trainable.items() if name.startswith("terms.") and weight.grad is not None
        ]
        distributed.average([*step.gradients, *own])
        self._scaler.unscale_(self._optimizer.inner)
        for term in terms:
            term.add_gradient(step)
        for term in terms:
            term.project_gradient(step)
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(trainable.values(), self.settings.clip_norm)
        self._optimizer.scale_rates(rate_factor(self.settings, self.done, self.planner.per_epoch, self.planner.total))
        self._scaler.step(self._optimizer.inner)
        self._scaler.update()
        for term in terms:
            term.after_update(step)
        self._optimizer.inner.zero_grad()
        task.memory.advance(plan.slots, step.main.logits)
        self._losses.append(loss.detach())
        return step

    def _note(self, name: str, loss: torch.Tensor) -> None:
        self._epoch_losses.setdefault(name, []).append(torch.as_tensor(loss).detach().reshape(()))

    def _noted(self) -> dict[str, torch.Tensor]:
        device = self.task.device
        return {name: torch.stack([loss.to(device) for loss in losses]) for name, losses in self._epoch_losses.items()}

    def epoch_summary(self) -> dict[str, float]:
        """The epoch's mean loss, each term's before its weight, and the learning rates of the last step."""
        means = {name: float(losses.float().mean()) for name, losses in self._noted().items()}
        rate, backbone_rate = (group["lr"] for group in self._optimizer.inner.param_groups)
        return means | {"train/lr": rate} | ({"train/backbone_lr": backbone_rate} if self.settings.backbone_lr else {})

    def recent_loss(self) -> float | None:
        """The mean loss since the last call. This waits for the device, so it is called now and then."""
        if not self._losses:
            return None
        losses, self._losses = torch.stack(self._losses).cpu(), []
        weights = torch.stack([weight.data.sum() for weight in self.task.weights.values()])
        if losses.isfinite().all() and weights.isfinite().all():
            return float(losses.mean())
        good = int(losses.isfinite().cumprod(0).sum())
        epoch, step = divmod(min(self.done - len(losses) + good, self.done - 1), self.planner.per_epoch)
        raise InputError(
            f"Training diverged at task {self.task.index + 1}, epoch {epoch + 1}, step {step + 1}: the loss or "
            "the weights are not finite. What was last saved is intact. Lower train.lr, or a term's weight."
        )

    def state(self) -> dict[str, torch.Tensor]:
        state = {"done": torch.tensor(self.done)} | self._optimizer.state()
        state |= {_EPOCH + name: losses for name, losses in self._noted().items()}
        if scaler := self._scaler.state_dict():
            state["scaler"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]], dtype=torch.float64)
        return state

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        self.done = int(state["done"])
        self._optimizer.restore(state)
        self._epoch_losses = {key.removeprefix(_EPOCH): list(state[key]) for key in state if key.startswith(_EPOCH)}
        if "scaler" in state:
            scale, streak = state["scaler"].tolist()
            self._scaler.load_state_dict(self._scaler.state_dict() | {"scale": scale, "_growth_tracker": int(streak)})
