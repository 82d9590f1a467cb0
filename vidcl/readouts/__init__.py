"""Readouts turn clip features into one score a class. Add your own to READOUTS, and name it as `readout`."""

from vidcl.readouts.base import HeldOut, Readout
from vidcl.readouts.baselines.fecam import Fecam
from vidcl.readouts.baselines.prototypes import Prototypes
from vidcl.readouts.baselines.ranpac import Ranpac
from vidcl.readouts.baselines.zero_shot import NearestName
from vidcl.readouts.cues import Cues
from vidcl.readouts.linear import Linear
from vidcl.readouts.nearest_mean import NearestMean
from vidcl.readouts.ridge import Ridge

__all__ = ["READOUTS", "HeldOut", "Readout"]

READOUTS: dict[str, type[Readout]] = {
    "linear": Linear,
    "nme": NearestMean,
    "ridge": Ridge,
    "cues": Cues,
    "prototypes": Prototypes,
    "ranpac": Ranpac,
    "fecam": Fecam,
    "names": NearestName,
}
