"""Reading topics and documents."""

from torchtopics.estimators.base import BaseTopicEstimator


class Reading(BaseTopicEstimator):
    """Reading topics and documents."""
