"""The learner that benchmarks drive and that users deploy."""

from vidcl.learner.core import TaskLearner as Learner

__all__ = ["Learner"]
