"""Whether a class can be seen in a still picture, by the clips that the model holds of it."""

import numpy as np

from vidcl.api.events.changes import looks
from vidcl.data.decoding.playing import Sample
from vidcl.data.sampling import spread_frames
from vidcl.engine.state import State

CLIPS_A_CLASS = 12
# In clips of held poses, about half of the frames show no change; in clips of actions, hardly any.
RESTING_SHARE = 0.25


def may_be_still(state: State, label: int) -> bool:
    """False if its clips all move. A model that holds no pictures of the class cannot rule it out."""
    stored, ledger = state.stored_clips, state.ledger
    own = np.flatnonzero(np.isin(stored.column("digest"), ledger.digests[ledger.labels == label]))
    if not len(own):
        return True
    return any(_rests(stored.decode(number)) for number in own[spread_frames(len(own), CLIPS_A_CLASS)].tolist())


def _rests(frames: np.ndarray) -> bool:
    _, *later = looks(Sample(tick, pixels) for tick, pixels in enumerate(frames))
    return sum(not look.moved for look in later) >= RESTING_SHARE * len(later)
