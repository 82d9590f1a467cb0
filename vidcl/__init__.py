"""Video class-incremental learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vidcl.errors import InputError

if TYPE_CHECKING:
    from vidcl.api import Learner
    from vidcl.data.reading import read_clip

__version__ = "0.1.0"
__all__ = ["InputError", "Learner", "read_clip"]

# Imported on first use, so that `vidcl --help` and the decoding workers start without torch.
_LAZY = {"Learner": "vidcl.api", "read_clip": "vidcl.data.reading"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'vidcl' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
