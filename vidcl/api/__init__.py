"""The learner that users deploy: it works on their files and on model folders."""

from vidcl.api.learner import Learner

__all__ = ["Learner"]
