"""A method is a preset of parts: terms, a pool of data to train on, and default settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from vidcl.config import Config, build
from vidcl.config.loading import flatten, merge
from vidcl.config.scopes import OF_FRAMES, OF_TRAINING, UNLIMITED
from vidcl.errors import InputError, look_up
from vidcl.memory.bank import FeatureBank
from vidcl.memory.base import Memory
from vidcl.memory.replay import ReplayMemory
from vidcl.memory.selectors import RESERVOIR
from vidcl.models.assembly import check_model
from vidcl.models.backbones import find_backbone
from vidcl.readouts import READOUTS, Readout
from vidcl.readouts.base import ReadoutOptions
from vidcl.readouts.baselines.zero_shot import NearestName
from vidcl.terms import TERMS, Term

# What makes a method the one that it is. Naming a method in an override drops what a file says about these.
_CHOICES = frozenset(
    {"readout", "mirror_means", "model.cosine", "memory.selector", "memory.balance", "memory.frame_policy"}
)


@dataclass(frozen=True)
class Method:
    terms: tuple[str, ...]  # without any, no gradient step is taken
    # What a main batch holds: the task's clips; clips drawn from the task and the memory shuffled
    # together; or the task's clips followed by a draw from the memory.
    pool: Literal["new", "merged", "joined"] = "new"
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for the settings that a config leaves out
    memory: type[Memory] = ReplayMemory
    readouts: tuple[str, ...] = ("linear", "nme")  # those that a benchmark reports, besides `readout`
    unused: frozenset[str] = frozenset()  # settings that would do nothing, and are refused
    all_at_once: bool = False  # a benchmark gives it every task together


_HERDING = {"memory.selector": "herding", "readout": "nme"}
_RESERVOIR = {"memory.selector": RESERVOIR}
_PER_TASK = {"memory.selector": "random", "memory.balance": "task"}
_EVERY_CLIP = {"memory.size": UNLIMITED, "memory.unit": "clips"}
_PIVOT = {
    "model": {"freeze": "all", "text": True, "tail": "transformer", "cosine": True, "dropout": 0},
    "train": {"epochs": 40, "optimizer": "sgd", "lr": 0.01, "momentum": 0, "weight_decay": 0, "clip_norm": None}
    | {"schedule": "step", "milestones": [], "warmup_epochs": 0},
}


def _closed_form(defaults: Mapping[str, Any]) -> Method:
    return Method((), defaults=defaults, memory=FeatureBank, readouts=(), unused=OF_TRAINING | OF_FRAMES)


METHODS = {
    "finetune": Method(("ce",), memory=Memory, readouts=("linear",)),
    "joint": Method(("ce",), memory=Memory, readouts=("linear",), all_at_once=True),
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
    "pivot": Method(("contrastive",), "merged", flatten(_PIVOT)),
    "frozen": _closed_form({"readout": "ridge"}),
    "simplecil": _closed_form({"readout": "prototypes"} | _EVERY_CLIP),
    "ranpac": _closed_form({"readout": "ranpac"} | _EVERY_CLIP),
    "fecam": _closed_form({"readout": "fecam"} | _EVERY_CLIP),
    "zero_shot": _closed_form({"readout": "names", "model.text": True} | _EVERY_CLIP),
}


def method_of(config: Config) -> Method:
    return look_up(METHODS, config.method, "method")


def frozen_part(config: Config) -> str:
    """What of the backbone is the encoder: `none`, `all`, or everything up to the layer that is named."""
    return config.model.freeze or ("none" if method_of(config).terms else "all")


def resolve(config: Config) -> Config:
    """The config with every setting spelt out. Refuses combinations that make no sense."""
    method = method_of(config)
    defaults = {**find_backbone(config.model).defaults(), **method.defaults}
    config = build(Config, merge(merge({}, defaults), _own_settings(config, method)))
    terms = build_terms(config)
    _check_terms(config, method, terms)
    _check_readouts(config, method)
    _check_freezing(config, method)
    _check_budget(config, method)
    method.memory.check_settings(config)
    check_model(config.model, frozen_part(config))
    return build(Config, config.model_dump() | {"terms": {name: t.model_dump() for name, t in terms.items()}})


def _own_settings(config: Config, method: Method) -> dict[str, Any]:
    """What the config sets, less what a file chose for its method, if an override names one.

    Kept, a file's selector and readout would make `method=icarl` something other than iCaRL. The frames that a memory
    keeps are a budget, which stays unless the new method has its own.
    """
    settings = config.model_dump(exclude_unset=True)
    for key in config._inherited & {*_CHOICES, *method.defaults, *method.unused}:
        section, _, name = key.rpartition(".")
        (settings.get(section, {}) if section else settings).pop(name, None)
    return settings


def refuse_unused(config: Config, before: Config | None = None) -> None:
    """Refuse settings that the method never reads, where they differ from `before` or else from the defaults."""
    given, usual = flatten(config.model_dump()), flatten((before or Config()).model_dump())
    if unused := sorted(key for key in method_of(config).unused if given[key] != usual[key]):
        raise InputError(
            f"method={config.method} does not use {', '.join(unused)}. Leave that out, or choose a recipe that "
            "trains, such as ucf101_icarl_im_fast."
        )


def build_terms(config: Config) -> dict[str, Term]:
    """The method's terms, then the regularisers that it does not have already."""
    own = method_of(config).terms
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


def chosen_readouts(config: Config) -> dict[str, tuple[type[Readout], ReadoutOptions]]:
    """Each readout's class and options: the method's, the one that predicts, and those listed under `readouts`."""
    chosen = {}
    for name in (*method_of(config).readouts, config.readout, *config.readouts):
        kind = look_up(READOUTS, name, "readout")
        chosen[name] = kind, build(kind.Options, config.readouts.get(name) or {}, f"readouts.{name}.")
    return chosen


def _check_terms(config: Config, method: Method, terms: Mapping[str, Term]) -> None:
    if terms and not method.terms:
        raise InputError(
            f"method={config.method} takes no gradient step, so a regulariser has nothing to act on. "
            "Use regularizers=none."
        )
    for name, term in terms.items():
        if term.needs_memory and not method.memory.has_frames:
            raise InputError(
                f"{name} needs a memory, and method={config.method} keeps none. Use a method such as replay."
            )
        if term.classifies and term.weight == 0:
            raise InputError("The main classification loss needs a weight above 0.")


def _check_readouts(config: Config, method: Method) -> None:
    for name, (kind, _) in chosen_readouts(config).items():
        if kind.needs_examples and not method.memory.has_examples:
            raise InputError(
                f"readout={name} needs a memory, and method={config.method} keeps none. Use readout=linear."
            )
        if kind.uses_names and config.model.text and (method.terms or config.model.bottleneck):
            raise InputError(f"readout={name} compares names with the encoder's own output, so no tail may change it.")
        if issubclass(kind, NearestName) and not config.model.text:
            raise InputError(f"readout={name} needs model.text=true, and a backbone that has a text tower.")
        if kind.needs_trained_head and not method.terms:
            raise InputError(f"readout={name} needs training, and method={config.method} has none. Use readout=ridge.")
    if READOUTS[config.readout].needs_every_class and not _keeps_classes_even(config):
        raise InputError(
            f"readout={config.readout} needs an exemplar of every class, which a reservoir or a memory balanced by "
            "task does not promise. Use memory.selector=herding with memory.balance=class, or readout=linear."
        )


def _keeps_classes_even(config: Config) -> bool:
    return config.memory.selector != RESERVOIR and config.memory.balance == "class"


def _check_budget(config: Config, method: Method) -> None:
    if config.memory.is_per_class and method.memory.has_frames and not _keeps_classes_even(config):
        raise InputError(
            "memory.unit=clips_per_class cannot be kept to by a reservoir or a memory balanced by task. "
            "Use memory.selector=random with memory.balance=class, or give the total with memory.unit=clips."
        )


def _check_freezing(config: Config, method: Method) -> None:
    frozen = frozen_part(config)
    if frozen != "all" and not method.terms:
        raise InputError(f"method={config.method} trains no layer, so model.freeze can only be all.")
    if frozen == "all" and config.train.backbone_lr:
        raise InputError("train.backbone_lr has nothing to act on, since the whole backbone is frozen.")
    if frozen == "none" and config.augment.views > 1:
        raise InputError("augment.views is for a frozen encoder. Without one, every epoch draws new views.")
