"""The class that every estimator derives from."""

from torchtopics.estimators.display import Display
from torchtopics.estimators.groups import Groups
from torchtopics.estimators.judging import Judging
from torchtopics.estimators.reading import Reading
from torchtopics.estimators.simulation import Simulation


class TopicEstimator(Reading, Judging, Groups, Simulation, Display):
    """Fitting and embedding, joined with the methods that read a fitted model. Each family of them has its file."""
