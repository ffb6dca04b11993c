"""Plots, the report and the notebook view."""

from torchtopics.estimators.base import BaseTopicEstimator


class Display(BaseTopicEstimator):
    """Plots, the report and the notebook view."""
