"""The parts of a model's state. Each saves itself, and follows when classes are renamed, merged or dropped."""

import copy
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from vidcl.config import Config
from vidcl.encoders.encoder import Encoder
from vidcl.engine.training import is_trainable
from vidcl.errors import InputError
from vidcl.methods import build_terms, chosen_readouts
from vidcl.models.network import ClipNetwork
from vidcl.readouts import Readout
from vidcl.terms import Term

Tensors = Mapping[str, torch.Tensor]


class Part(Protocol):
    def state_dict(self) -> Tensors: ...

    def load_state_dict(self, state: Tensors) -> None: ...

    def remap(self, old_to_new: np.ndarray) -> None:
        """`old_to_new` has each class's new number. Classes that share one are merged, and -1 drops a class."""


def prefixed(sections: Mapping[str, Tensors]) -> dict[str, torch.Tensor]:
    return {f"{prefix}/{name}": tensor for prefix, part in sections.items() for name, tensor in part.items()}


def section(tensors: Tensors, prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(f"{prefix}/"): t for name, t in tensors.items() if name.startswith(f"{prefix}/")}


class Names:
    """What a text tower makes of the classes' names. Each name is read once."""

    def __init__(self) -> None:
        self._vectors: dict[int, torch.Tensor] = {}  # by label

    def of(self, classes: Sequence[str], encoder: Encoder | None) -> torch.Tensor | None:
        if encoder is None or encoder.text_tower is None:
            return None
        for label, name in enumerate(classes):
            if label not in self._vectors:
                # `BodyWeightSquats` and `body_weight_squats` are read as three words.
                words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).lower()
                self._vectors[label] = encoder.embed_text([words])[0]
        return self._stacked()

    def read_again(self, label: int) -> None:
        self._vectors.pop(label, None)

    def _stacked(self) -> torch.Tensor:
        return torch.stack([self._vectors[label] for label in range(len(self._vectors))])

    def state_dict(self) -> Tensors:
        return {"vectors": self._stacked()} if self._vectors else {}

    def load_state_dict(self, state: Tensors) -> None:
        self._vectors = dict(enumerate(state.get("vectors", ())))

    def remap(self, old_to_new: np.ndarray) -> None:
        """As in the ledger, merged classes take the name of the earliest."""
        latest_first = sorted(self._vectors.items(), key=lambda item: -item[0])
        self._vectors = {int(old_to_new[old]): vector for old, vector in latest_first if old_to_new[old] >= 0}


class NetworkPart:
    """The head, and which weights a term has frozen. The tail's weights are large, and get a file of their own."""

    def __init__(self, network: ClipNetwork) -> None:
        self.network = network

    def state_dict(self) -> Tensors:
        trained = {name: torch.tensor(weight.requires_grad) for name, weight in self.network.named_parameters()}
        return prefixed({"head": self.network.head.state_dict(), "trained": trained})

    def load_state_dict(self, state: Tensors) -> None:
        self.network.head.grow(len(state["head/weight"]), torch.Generator())
        self.network.head.load_state_dict(section(state, "head"))
        for name, trained in section(state, "trained").items():
            self.network.get_parameter(name).requires_grad_(bool(trained))

    def remap(self, old_to_new: np.ndarray) -> None:
        self.network.head.remap(old_to_new)


class Readouts:
    """The readouts that the config chooses. They are derived from the memory, so a remap only empties them."""

    def __init__(self, config: Config, network: ClipNetwork, device: torch.device) -> None:
        self._config, self._head, self._device = config, network.head, device
        self.all = self._unfitted()

    def _unfitted(self) -> dict[str, Readout]:
        return {name: kind(options, self._head) for name, (kind, options) in chosen_readouts(self._config).items()}

    @property
    def chosen(self) -> Readout:
        """The one that `readout` names, whether or not it has been fitted."""
        return self.all[self._config.readout]

    @property
    def ready(self) -> dict[str, Readout]:
        return {name: readout for name, readout in self.all.items() if readout.is_ready}

    @property
    def main(self) -> Readout:
        """The readout that predicts. Until the first task has ended, that is the head."""
        ready = self.ready
        if not (ready and self._head.seen_classes):
            raise InputError("This model has not learnt any class yet.")
        return ready[self._config.readout] if self._config.readout in ready else next(iter(ready.values()))

    def state_dict(self) -> Tensors:
        return prefixed({name: readout.tensors() for name, readout in self.all.items()})

    def load_state_dict(self, state: Tensors) -> None:
        for name, readout in self.all.items():
            for key, tensor in section(state, name).items():
                readout.register_buffer(key, tensor.to(self._device, copy=True))  # aligned, so that it rounds as before

    def remap(self, old_to_new: np.ndarray) -> None:
        self.all = self._unfitted()


class Terms:
    """The terms' state. The terms themselves are built on first use, so that predicting needs no user's plugin."""

    def __init__(self, config: Config, device: torch.device) -> None:
        self._config, self._device = config, device
        self.states: dict[str, dict[str, torch.Tensor]] = {}

    @cached_property
    def _built(self) -> dict[str, Term]:
        terms = build_terms(self._config)
        for name, term in terms.items():
            term.state.update(self.states.get(name, {}))
            self.states[name] = term.state
        return terms

    @cached_property
    def active(self) -> dict[str, Term]:
        """Those with a weight above 0."""
        return {name: term for name, term in self._built.items() if term.weight > 0}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Terms":
        """Only the state is copied, as it would be by saving and loading."""
        twin = Terms(copy.deepcopy(self._config, memo), self._device)
        twin.load_state_dict({name: tensor.detach().clone() for name, tensor in self.state_dict().items()})
        return twin

    def state_dict(self) -> Tensors:
        tensors = prefixed(self.states)
        return {f"{'trained' if is_trainable(tensor) else 'kept'}/{key}": tensor for key, tensor in tensors.items()}

    def load_state_dict(self, state: Tensors) -> None:
        for key, tensor in state.items():
            kind, term, name = key.split("/", 2)
            placed = tensor.to(self._device)
            self.states.setdefault(term, {})[name] = nn.Parameter(placed) if kind == "trained" else placed

    def remap(self, old_to_new: np.ndarray) -> None:
        for term in self._built.values():
            term.remap(old_to_new)
