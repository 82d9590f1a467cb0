"""Loss terms and gradient rules. Add your own to TERMS, and name it under `regularizers`."""

from vidcl.terms import classification, distillation, importance, information, perturbation, projection
from vidcl.terms.base import Term
from vidcl.terms.bias_correction import BiasCorrection
from vidcl.terms.context import Step, Task, View
from vidcl.terms.contrastive import NameContrast
from vidcl.terms.energy import FreeEnergyAlignment

__all__ = ["TERMS", "Step", "Task", "Term", "View"]

TERMS: dict[str, type[Term]] = {
    "ce": classification.CrossEntropy,
    "replay_ce": classification.ReplayCrossEntropy,
    "ace": classification.AsymmetricCrossEntropy,
    "ace_replay": classification.AceReplay,
    "tc": classification.TemporalConsistency,
    "distillation": distillation.SigmoidDistillation,
    "bce": distillation.BinaryTargets,
    "der": distillation.LogitReplay,
    "bic": BiasCorrection,
    "contrastive": NameContrast,
    "im": information.InformationMaximization,
    "em": information.EntropyMinimization,
    "fea": FreeEnergyAlignment,
    "ewc": importance.ElasticWeightConsolidation,
    "mas": importance.MemoryAwareSynapses,
    "si": importance.SynapticIntelligence,
    "refresh": perturbation.Refresh,
    "star": perturbation.Star,
    "gem": projection.Gem,
    "agem": projection.AveragedGem,
}
