"""Seeded topics."""

from torchtopics.estimators.base import BaseTopicEstimator


class Steering(BaseTopicEstimator):
    """Seeded topics."""
