"""Encode a data set once with the default recipe, for the scripts that measure the tools for labels.

python tools/benchmarks/clip_features.py DATA ucf101.pt

DATA is what `vidcl learn` takes. It needs train and test splits, and groups.
"""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from scipy import stats

from vidcl import Learner
from vidcl.api import intake
from vidcl.data.sources.own import read_labelled
from vidcl.encoders.encoder import FeatureBlocks
from vidcl.engine.judging import judge_on_groups
from vidcl.engine.parts import Names
from vidcl.features.examples import Examples
from vidcl.features.subsets import subset
from vidcl.models.head import Head
from vidcl.readouts import Cues, HeldOut
from vidcl.readouts.calibration import Evidence
from vidcl.readouts.neighbours import Neighbours

FALSE_ALARMS = 0.05
Features = Annotated[Path, typer.Argument(help="A file that clip_features.py wrote.")]
Named = Annotated[bool, typer.Option("--names/--no-names", help="Whether the model may read the classes' names.")]
Draws = Annotated[int, typer.Option(min=2)]


@dataclass
class Sides:
    train: Examples
    test: Examples

    @classmethod
    def load(cls, path: Path, named: bool) -> "Sides":
        saved = torch.load(path)
        groups, blocks = saved["groups"].numpy(), FeatureBlocks(**saved["blocks"])
        examples = Examples(saved["features"], saved["labels"], groups, len(saved["names"]), blocks)
        examples = replace(examples, names=saved["names"] if named else None)
        return cls(subset(examples, saved["train"]), subset(examples, ~saved["train"]))


def take(examples: Examples, rows: np.ndarray) -> Examples:
    return subset(examples, torch.from_numpy(np.isin(np.arange(len(examples)), rows)))


def few_of_each_class(examples: Examples, clips: int, rng: np.random.Generator) -> np.ndarray:
    labels = examples.labels.numpy()
    return np.concatenate([rng.permutation(np.flatnonzero(labels == label))[:clips] for label in np.unique(labels)])


def of_classes(examples: Examples, known: torch.Tensor) -> Examples:
    """The examples of some classes, which are given in order and numbered anew."""
    own = subset(examples, torch.isin(examples.labels, known))
    names = None if own.names is None else own.names[known]
    return replace(own, labels=torch.searchsorted(known, own.labels), classes=len(known), names=names)


def new_readout() -> Cues:
    return Cues(Cues.Options(), Head(1, cosine=False))


def accuracy(readout: Cues, examples: Examples) -> float:
    return 100 * float((readout(examples.features).argmax(1) == examples.labels).double().mean())


def flagged(readout: Cues, held_out: HeldOut, examples: Examples, features: torch.Tensor) -> torch.Tensor:
    """A mask of the clips that a model would call unknown. None is blank, so a stored clip stands in for those."""
    neighbours = Neighbours(examples.features, examples.features[:1], examples.blocks)
    calibration = judge_on_groups(held_out, examples, neighbours, readout.usual_temperature).calibration
    threshold = calibration.threshold(FALSE_ALARMS)
    energies = calibration.energy(Evidence(readout(features), neighbours(features)))
    return energies > (torch.inf if threshold is None else threshold)


def interval(values: Any, sign: str = "") -> str:
    """The mean, and the half-width of its 95% interval."""
    return f"{np.mean(values):{sign}.1f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}"


def main(data: Path, out: Path) -> None:
    state, manifest, skipped = Learner().state, read_labelled(data), intake.Skipped()
    rows, features = intake.encoded(state, intake.of_splits(manifest.rows, "train", "test"), skipped)
    if skipped:
        raise SystemExit(f"Not readable: {skipped}")
    saved = {
        "features": features,
        "labels": torch.tensor([manifest.classes.index(row.label) for row in rows]),
        "groups": torch.from_numpy(np.unique([row.group for row in rows], return_inverse=True)[1]),
        "train": torch.tensor([row.split == "train" for row in rows]),
        "names": Names().of(manifest.classes, state.fixtures.encoder),
        "blocks": asdict(state.network.tail.blocks),
    }
    torch.save(saved, out)


if __name__ == "__main__":
    typer.run(main)
