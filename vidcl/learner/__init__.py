"""The learner that benchmarks drive and that users deploy."""

from vidcl.learner.api import Learner

__all__ = ["Learner"]
