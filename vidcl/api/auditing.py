"""Finding the learnt clips whose labels are likeliest to be wrong, and those that are near copies of each other."""

from dataclasses import dataclass

from vidcl.data.origins import LearntClip, place
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.readouts import Cues, Readout, Ridge
from vidcl.readouts.doubts import doubt_labels


@dataclass(frozen=True)
class Finding:
    """What the other clips say of one learnt clip."""

    id: str  # names the clip in `relabel` and `forget`
    path: str
    label: str
    suggested: str  # the likeliest class. It is `label` where the other clips bear that out.
    score: float  # from 0 to 1: the estimated probability that the clip is of another class
    held_out: bool  # whether it was judged by a model that saw nothing of its recording
    start: float | None = None  # seconds, for a segment
    end: float | None = None
    copy_of: LearntClip | None = None  # a near copy; by preference one with another label

    @property
    def place(self) -> str:
        return place(self.path, self.start, self.end)

    @property
    def is_contradicted(self) -> bool:
        """Whether a near copy has another label."""
        return self.copy_of is not None and self.copy_of.label != self.label


def audit(state: State, count: int | None) -> list[Finding]:
    """A finding for each clip in the memory: first the copies with differing labels, then the rest by `score`."""
    if count is not None and count < 1:
        raise InputError("count must be at least 1.")
    if not state.memory.has_examples:
        raise InputError(f"A model of method={state.config.method} keeps no clips, so it has no labels to check.")
    if not len(state.memory.digests):
        raise InputError("This model holds no labelled clips to check.")
    examples, trained = state.examples(), bool(state.method.terms)
    assert examples is not None and examples.digests is not None
    doubts = doubt_labels(_unfitted_readout(state), examples)
    clips = [
        LearntClip.of(digest, state.classes[label], state.ledger.origins)
        for digest, label in zip(examples.digests.tolist(), examples.labels.tolist(), strict=True)
    ]
    findings = []
    for row in doubts.order[:count].tolist():
        clip, copy = clips[row], int(doubts.copy[row])
        findings.append(
            Finding(
                clip.id,
                clip.path,
                label=state.classes[examples.labels[row]],
                suggested=state.classes[doubts.suggested[row]],
                score=float(doubts.doubt[row]),
                held_out=bool(doubts.held_out[row]) and not trained,
                start=clip.start,
                end=clip.end,
                copy_of=clips[copy] if copy >= 0 else None,
            )
        )
    return findings


def _unfitted_readout(state: State) -> Readout:
    """The model's own kind if it holds out every recording. A trained head has learnt the wrong labels by heart."""
    chosen, head = state.readouts.chosen, state.network.head
    if state.method.terms or not isinstance(chosen, Cues | Ridge):
        return Ridge(Ridge.Options(), head)
    return type(chosen)(chosen.options, head)
