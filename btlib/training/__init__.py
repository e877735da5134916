"""One training loop, behind a scikit-learn estimator."""

from btlib.training.classifier import CNNClassifier
from btlib.training.loop import TrainingDiverged, TrainingWarning
from btlib.training.program import standardise

__all__ = ["CNNClassifier", "TrainingDiverged", "TrainingWarning", "standardise"]
