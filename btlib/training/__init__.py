"""One training loop, behind a scikit-learn estimator."""

from btlib.training.calling import standardise
from btlib.training.checks import TrainingDiverged, TrainingWarning
from btlib.training.classifier import CNNClassifier

__all__ = ["CNNClassifier", "TrainingDiverged", "TrainingWarning", "standardise"]
