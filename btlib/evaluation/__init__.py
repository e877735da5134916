"""Splits, `evaluate`, the one result type, and the audit of a data set."""

from btlib.evaluation.auditing import Audit, audit
from btlib.evaluation.comparison import compare
from btlib.evaluation.cross_validation import evaluate, evaluate_fitted, fit_on_all
from btlib.evaluation.result import Result
from btlib.evaluation.splits import folds, holdout

__all__ = ["Audit", "Result", "audit", "compare", "evaluate", "evaluate_fitted", "fit_on_all", "folds", "holdout"]
