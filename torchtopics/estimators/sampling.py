"""Posterior draws."""

from torchtopics.estimators.base import BaseTopicEstimator


class Sampling(BaseTopicEstimator):
    """Posterior draws."""
