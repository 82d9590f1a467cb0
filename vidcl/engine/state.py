"""Everything that a model is."""

import copy
from dataclasses import dataclass, replace

import torch

from vidcl.config import Config
from vidcl.data.augmentation import Augmenter
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader
from vidcl.encoders.backbone import Blueprint
from vidcl.encoders.encoder import Encoder
from vidcl.engine.judging import Judgement
from vidcl.engine.ledger import Ledger
from vidcl.engine.parts import Names, NetworkPart, Part, Readouts, Terms
from vidcl.engine.training import Training
from vidcl.features.cache import DiskCache
from vidcl.features.cached_feed import CachedFeed
from vidcl.features.embedding import Embedder
from vidcl.features.examples import Examples
from vidcl.features.feeds import Feed, PixelFeed
from vidcl.features.nonsense import Nonsense
from vidcl.hardware import DTYPES, choose_device, choose_precision, float_type
from vidcl.memory.bank import FeatureBank
from vidcl.memory.base import Scratch
from vidcl.memory.pictures import Pictures
from vidcl.memory.unlabelled import Unlabelled
from vidcl.methods import Method, frozen_part, method_of
from vidcl.models.assembly import divide
from vidcl.models.backbones import find_backbone, new_backbone
from vidcl.models.network import ClipNetwork
from vidcl.readouts.calibration import Evidence
from vidcl.readouts.neighbours import Neighbours
from vidcl.seeding import draw_seed, stream


@dataclass
class Fixtures:
    """What no task changes. Copies of a state share it."""

    device: torch.device
    precision: str
    encoder: Encoder | None
    blueprint: Blueprint
    feed: Feed
    scratch: Scratch
    encoder_file: dict[str, str] | None = None  # its entry in a model folder, once it has been in one


def _build(config: Config, blueprint: Blueprint | None, scratch: Scratch) -> tuple[Fixtures, ClipNetwork]:
    backbone, device = find_backbone(config.model), choose_device(config.train.device)
    precision = choose_precision(config.train.precision, device, backbone.trusts_cpu_bf16, backbone.has_int8)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(draw_seed(stream(config.seed, "initial weights")))
        if blueprint is None:
            module, blueprint = new_backbone(backbone)
        else:
            module = backbone.architecture(blueprint)
        encoder, tail = divide(module, config.model, frozen_part(config))
    network = ClipNetwork(config.model, tail)
    network.place(device, float_type(DTYPES[precision]))
    loader = Loader(config.model.segments, Augmenter(config.augment, config.model.size), device, config.train.workers)
    feed: Feed = PixelFeed(loader)
    if encoder:
        feed = CachedFeed(loader, encoder, DTYPES[precision], config.augment.views, DiskCache.from_environment())
    return Fixtures(device, precision, encoder, blueprint, feed, scratch), network


def _rebuild(config: Config, like: "State", scratch: Scratch) -> tuple[Fixtures, ClipNetwork]:
    """As `_build`, with the encoder and the feed of `like`."""
    network = ClipNetwork(config.model, copy.deepcopy(like.network.tail))
    network.place(like.device, like.network.tail.dtype)
    return replace(like.fixtures, scratch=scratch), network


def fixtures_fit(state: "State", config: Config) -> bool:
    """Whether `config` has the settings that the state's fixtures were built from."""

    def settings(own: Config) -> tuple[object, ...]:
        return own.model, own.augment, frozen_part(own), own.train.device, own.train.precision, own.train.workers

    return settings(state.config) == settings(config)


class State:
    """A frozen encoder, a trainable network, and the parts that change as tasks are learnt."""

    def __init__(
        self,
        config: Config,
        blueprint: Blueprint | None = None,
        scratch: Scratch | None = None,
        like: "State | None" = None,
    ) -> None:
        """`config` is resolved. With the `blueprint` of a saved model, the state awaits that model's weights.

        With `like`, whose fixtures must fit, it shares that state's encoder and awaits only the other weights.
        """
        self.config, scratch = config, scratch or Scratch()
        self.fixtures, self.network = _rebuild(config, like, scratch) if like else _build(config, blueprint, scratch)
        self.embedder = Embedder(self.network, self.fixtures.feed)
        self.ledger, self.names, self.nonsense = Ledger(), Names(), Nonsense()
        self.memory = self.method.memory(config, self.fixtures.scratch, self.device)
        self.pictures, self.unlabelled = Pictures(self.fixtures.scratch), Unlabelled()
        self.readouts = Readouts(config, self.network, self.device)
        self.terms = Terms(config, self.device)
        self.judgement = Judgement()
        self.neighbours: Neighbours | None = None  # derived from the memory when first needed
        self.training: Training | None = None
        self.paused: dict[str, torch.Tensor] | None = None  # the training of a task that was saved half done
        self.attachments: dict[str, torch.Tensor] = {}  # a caller's tensors, saved with the state

    @property
    def parts(self) -> dict[str, Part]:
        return {
            "ledger": self.ledger,
            "names": self.names,
            "nonsense": self.nonsense,
            "network": NetworkPart(self.network),
            "memory": self.memory,
            "unlabelled": self.unlabelled,
            "readouts": self.readouts,
            "terms": self.terms,
        }

    @property
    def method(self) -> Method:
        return method_of(self.config)

    @property
    def device(self) -> torch.device:
        return self.fixtures.device

    @property
    def classes(self) -> list[str]:
        return self.ledger.classes

    @property
    def stored_clips(self) -> Clips:
        """Those whose frames the model holds: a trained model's exemplars, or a closed-form model's pictures."""
        return self.memory.clips + self.pictures.clips

    def copy(self) -> "State":
        """A state that can learn, or fail to, while this one goes on predicting."""
        shared = {id(item): item for item in (self.fixtures, self.fixtures.feed, self.fixtures.scratch)}
        return copy.deepcopy(self, shared | {id(self.neighbours): None})

    def grow_head(self, outputs: int) -> None:
        seed = draw_seed(stream(self.config.seed, "head", outputs))
        self.network.head.grow(outputs, torch.Generator().manual_seed(seed), self.config.model.head == "fixed")

    @torch.no_grad()
    def scores(self, clips: Clips) -> torch.Tensor:
        """[N, classes], before calibration."""
        return self.readouts.main(self.embedder.features(clips))

    @torch.no_grad()
    def evidence_of(self, features: torch.Tensor, with_distances: bool) -> Evidence:
        """Scores on the CPU, and if asked and possible each clip's distance to the nearest stored one."""
        readout, features = self.readouts.main, features.to(self.device)
        neighbours = self.stored_neighbours() if with_distances else None
        distances = torch.cat([neighbours(part) for part in features.cpu().split(1024)]) if neighbours else None
        return Evidence(readout(features).cpu(), distances)

    def examples(self, to_refit: bool = False) -> Examples | None:
        """What the readouts are fitted to. None for a model without a memory.

        Those `to_refit` the model's own readouts are quicker to fit to, and may get held-out scores for only a sample.
        """
        examples: Examples | None
        if to_refit and isinstance(self.memory, FeatureBank):
            half = all(readout.takes_half for readout in self.readouts.all.values())
            examples = self.memory.examples_to_refit(self.embedder, len(self.classes), half)
        elif (examples := self.memory.examples(self.embedder, len(self.classes))) is None:
            return None
        return replace(examples, names=self.names.of(self.classes, self.fixtures.encoder), digests=self.memory.digests)

    def stored_neighbours(self) -> Neighbours | None:
        if self.neighbours is None:
            memory = self.memory
            stored = memory.features if isinstance(memory, FeatureBank) else memory.stored_features(self.embedder)
            if stored is not None and len(stored):
                self.neighbours = Neighbours(stored, self.nonsense.features(self.embedder), self.network.tail.blocks)
        return self.neighbours
