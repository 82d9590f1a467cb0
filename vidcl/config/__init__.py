"""The typed configuration, and reading it from YAML and dotted overrides."""

from vidcl.config.loading import build, differences, load_config
from vidcl.config.schema import Config

__all__ = ["Config", "build", "differences", "load_config"]
