"""A model behind HTTP, and the page from which it is taught (docs/serving.md). It needs the `serve` extra."""

from vidcl.serve.limits import Limits
from vidcl.serve.running import Server

__all__ = ["Limits", "Server"]
