"""Which settings only some methods read."""

from vidcl.config.schema import Config

UNLIMITED = 10**9  # as `memory.size`, for a method whose statistics are those of all training clips
_DEFAULTS = Config().identity()

# Read only by a method that takes gradient steps.
OF_TRAINING = frozenset(
    {"model.dropout", "model.head", "model.cosine", "model.tail", "model.tail_width", "augment.flip", "augment.views"}
    | {f"train.{key}" for key in _DEFAULTS["train"] if key != "precision"}
)
# Read by any memory, and only by a memory of frames.
OF_BUDGET = frozenset({"memory.size", "memory.unit"})
OF_FRAMES = frozenset({"mirror_means"} | {f"memory.{key}" for key in _DEFAULTS["memory"]}) - OF_BUDGET
