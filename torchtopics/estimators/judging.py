"""Scores and recommendations."""

from torchtopics.estimators.base import BaseTopicEstimator


class Judging(BaseTopicEstimator):
    """Scores and recommendations."""
