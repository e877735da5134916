"""Splits, `evaluate`, and the one result type."""

from btlib.evaluation.cross_validation import evaluate
from btlib.evaluation.result import Result
from btlib.evaluation.splits import folds, holdout

__all__ = ["Result", "evaluate", "folds", "holdout"]
