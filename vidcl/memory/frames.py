"""Frame policies: which of a clip's stored frames an exemplar keeps."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F

from vidcl.data.clips import Clips
from vidcl.data.sampling import centre_frames
from vidcl.memory.selectors import Candidates, free_energy

# (frames available, frames to keep, random stream, the frames' features and logits on demand) -> frames
Scores = Callable[[], tuple[torch.Tensor, torch.Tensor]]
FramePolicy = Callable[[int, int, np.random.Generator, Scores], np.ndarray]


def uniform(available: int, keep: int, rng: np.random.Generator, scores: Scores) -> np.ndarray:
    return centre_frames(available, keep)


def random_frames(available: int, keep: int, rng: np.random.Generator, scores: Scores) -> np.ndarray:
    return rng.choice(available, keep, replace=False)


def lowest_energy(available: int, keep: int, rng: np.random.Generator, scores: Scores) -> np.ndarray:
    """The frames most like something learnt. In untrimmed video this passes over titles and idle scenes."""
    return free_energy(scores()[1]).argsort(stable=True)[:keep].cpu().numpy()


def diverse(available: int, keep: int, rng: np.random.Generator, scores: Scores) -> np.ndarray:
    """Greedy facility location: every frame should have a kept frame that looks like it."""
    unit = F.normalize(scores()[0], dim=1).cpu()
    similarity, covered, chosen = unit @ unit.T, torch.full((available,), -1.0), list[int]()
    for _ in range(keep):
        coverage = torch.maximum(similarity, covered).sum(1)
        coverage[chosen] = -torch.inf
        chosen.append(int(coverage.argmax()))
        covered = torch.maximum(covered, similarity[chosen[-1]])
    return np.array(chosen)


FRAME_POLICIES: dict[str, FramePolicy] = {
    "uniform": uniform,
    "random": random_frames,
    "energy": lowest_energy,
    "diverse": diverse,
}


def reduce_frames(candidates: Candidates, rng: np.random.Generator) -> Clips:
    """The candidates cut down to the frames that the memory would keep of them, in their order in time."""
    clips, embedder, keep = candidates.clips, candidates.embedder, candidates.settings.frames
    if keep == "all" or max(clips.frame_counts, default=0) <= keep:
        return clips
    policy, chosen = FRAME_POLICIES[candidates.settings.frame_policy], []
    for number, available in enumerate(clips.frame_counts):

        def scores(number: int = number) -> tuple[torch.Tensor, torch.Tensor]:
            features = embedder.frame_features(clips, number)
            return features, embedder.logits(features)[:, : candidates.seen_classes]

        chosen.append(np.sort(policy(available, keep, rng, scores)) if available > keep else np.arange(available))
    return clips.reduced(chosen)
