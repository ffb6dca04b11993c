"""Corpora drawn from the model."""

from torchtopics.estimators.base import BaseTopicEstimator


class Simulation(BaseTopicEstimator):
    """Corpora drawn from the model."""
