"""Topics across groups and time."""

from torchtopics.estimators.base import BaseTopicEstimator


class Groups(BaseTopicEstimator):
    """Topics across groups and time."""
