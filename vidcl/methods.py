"""A method is a preset of parts: terms, a pool of data to train on, and default settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from vidcl.config import Config, build
from vidcl.config.loading import merge
from vidcl.errors import InputError, look_up
from vidcl.memory.frames import FRAME_POLICIES
from vidcl.memory.selectors import RESERVOIR, SELECTORS
from vidcl.models.backbones import expected_normalisation
from vidcl.models.temporal import VIDEO_BACKBONES
from vidcl.terms import TERMS, Term


@dataclass(frozen=True)
class Method:
    terms: tuple[str, ...]
    # What a main batch holds: the task's clips; clips drawn from the task and the memory shuffled
    # together; or the task's clips followed by a draw from the memory.
    pool: Literal["new", "merged", "joined"] = "new"
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for the settings that a config leaves out
    has_memory: bool = True
    all_at_once: bool = False  # a benchmark gives it every task together

    @property
    def trains(self) -> bool:
        """False for a method that leaves the network frozen, and only fits a readout to its features."""
        return bool(self.terms)


_HERDING = {"memory.selector": "herding", "readout": "nme"}
_RESERVOIR = {"memory.selector": RESERVOIR}
_PER_TASK = {"memory.selector": "random", "memory.balance": "task"}

METHODS = {
    "finetune": Method(("ce",), has_memory=False),
    "joint": Method(("ce",), has_memory=False, all_at_once=True),
    "replay": Method(("ce",), "merged"),
    "icarl": Method(("ce", "distillation"), "merged", _HERDING),
    "icarl_mammoth": Method(("bce",), "merged", _HERDING | {"mirror_means": True}),
    "smile": Method(("ce", "distillation"), "merged", _HERDING | {"memory.frames": 1, "memory.frame_policy": "random"}),
    "bic": Method(("bic",), "merged"),
    "er": Method(("ce",), "joined", _RESERVOIR),
    "der": Method(("ce", "der"), "new", _RESERVOIR),
    "derpp": Method(("ce", "der", "replay_ce"), "new", _RESERVOIR),
    "er_ace": Method(("ace", "ace_replay"), "new", _RESERVOIR | {"model.cosine": True}),
    "refresh": Method(("ce", "der", "replay_ce", "refresh"), "new", _RESERVOIR),
    "star": Method(("ce", "star"), "joined", _RESERVOIR),
    "gem": Method(("ce", "gem"), "new", _PER_TASK),
    "agem": Method(("ce", "agem"), "new", _PER_TASK),
    "task_replay": Method(("ce",), "joined", _PER_TASK),
    "esr": Method(("ce", "fea"), "joined", _PER_TASK | {"memory.selector": "esr"}),
    # No terms, so nothing trains. It keeps features instead of frames.
    "frozen": Method((), defaults={"readout": "ridge"}, has_memory=False),
}


def resolve(config: Config) -> Config:
    """The config with every setting spelt out. Refuses combinations that make no sense."""
    method = look_up(METHODS, config.method, "method")
    defaults = {**expected_normalisation(config.model), **method.defaults}
    config = build(Config, merge(merge({}, defaults), config.model_dump(exclude_unset=True)))
    terms = build_terms(config)
    look_up({**SELECTORS, RESERVOIR: None}, config.memory.selector, "memory.selector")
    look_up(FRAME_POLICIES, config.memory.frame_policy, "memory.frame_policy")
    for problem, applies in _conflicts(config, method, terms).items():
        if applies:
            raise InputError(problem)
    return build(Config, config.model_dump() | {"terms": {name: t.model_dump() for name, t in terms.items()}})


def build_terms(config: Config) -> dict[str, Term]:
    """The method's terms, then the regularisers that it does not have already."""
    own = look_up(METHODS, config.method, "method").terms
    extras = {name: term for name, term in TERMS.items() if not term.classifies}
    classes = {name: TERMS[name] for name in own} | {
        name: look_up(extras, name, "regularizer") for name in config.regularizers
    }
    for name, options in config.terms.items():
        if name not in classes and options is not None:
            look_up(TERMS, name, "term")
            raise InputError(
                f"terms.{name} has options, but method={config.method} does not use it. "
                f"Add it to `regularizers`, or drop the options with terms.{name}=null."
            )
    return {name: build(term, config.terms.get(name) or {}, f"terms.{name}.") for name, term in classes.items()}


def _conflicts(config: Config, method: Method, terms: Mapping[str, Term]) -> dict[str, bool]:
    name, memory, model = config.method, config.memory, config.model
    needy = ", ".join(key for key, term in terms.items() if term.needs_memory)
    frozen, descriptor = not method.trains, model.temporal == "descriptor"
    reservoir = method.has_memory and memory.selector == RESERVOIR
    return {
        f"{needy} needs a memory, and method={name} keeps none. Use a method such as replay.": (
            bool(needy) and not method.has_memory
        ),
        f"readout={config.readout} needs a memory, and method={name} keeps none. Use readout=linear.": (
            config.readout != "linear" and not method.has_memory and not frozen
        ),
        "method=frozen takes no gradient step, so a regulariser has nothing to act on. Use regularizers=none.": (
            frozen and bool(terms)
        ),
        "method=frozen has one readout and counts its features by the clip. Use readout=ridge and "
        "memory.unit=clips.": frozen and (config.readout != "ridge" or memory.unit != "clips"),
        "model.temporal=descriptor is for method=frozen. To train, use model.temporal=tsn or tsm.": (
            descriptor and not frozen
        ),
        "model.temporal=descriptor needs model.segments to be 4 or more and a multiple of model.keyframes, "
        "and no model.bottleneck.": descriptor
        and (model.segments < 4 or model.segments % model.keyframes > 0 or model.bottleneck is not None),
        f"method={name} needs memory.size above 0. To train without a memory, use method=finetune.": (
            method.has_memory and memory.size == 0
        ),
        "readout=nme needs an exemplar of every class, which a reservoir or a memory balanced by task does "
        "not promise. Use memory.selector=herding with memory.balance=class, or readout=linear.": (
            config.readout == "nme" and (reservoir or memory.balance == "task")
        ),
        "A reservoir has a fixed number of slots, so it cannot keep to a budget in bytes. "
        "Use memory.unit=clips or frames, or memory.selector=random.": reservoir and memory.unit == "bytes",
        "The main classification loss needs a weight above 0.": any(
            term.classifies and term.weight == 0 for term in terms.values()
        ),
        f"{model.backbone} models time itself. Use model.temporal=tsn with it.": (
            model.backbone in VIDEO_BACKBONES and model.temporal != "tsn"
        ),
        "model.temporal=tsm needs model.segments of 2 or more.": model.temporal == "tsm" and model.segments < 2,
    }
