"""One classifier for each pair of classes, and a vote among them."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.utils.validation import check_is_fitted, check_X_y


def margin(learner: Any, X: Any) -> np.ndarray:
    """From -1 (sure of the pair's first class) to 1 (sure of its second)."""
    if hasattr(learner, "predict_proba"):
        return 2 * learner.predict_proba(X)[:, 1] - 1
    return np.tanh(learner.decision_function(X))


class OneVersusOne(ClassifierMixin, BaseEstimator):
    """Each pair of classes holds a contest. The class with most wins is the answer; summed margins break ties.

    scikit-learn's OneVsOneClassifier adds up uncentred probabilities, which tilts ties towards later classes.

    Parameters
    ----------
    learners : classifier, or dict of them by name
    combine : "vote" or "best"
        Several learners all vote in each contest, or leave it to the best one for that pair.
    inner_folds : int
        For finding the best, by cross-validation that keeps `groups` whole.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> list(OneVersusOne(SVC()).fit([[0], [1], [2]], ["a", "b", "c"]).pairs_)
    [('a', 'b'), ('a', 'c'), ('b', 'c')]
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, learners: Any, combine: str = "vote", inner_folds: int = 3) -> None:
        self.learners = learners
        self.combine = combine
        self.inner_folds = inner_folds

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        if self.combine not in ("vote", "best"):
            raise ValueError(f"combine is 'vote' or 'best', not {self.combine!r}.")
        X, y = check_X_y(X, y)
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        learners = self.learners if isinstance(self.learners, dict) else {type(self.learners).__name__: self.learners}
        self.classes_ = np.unique(y)
        self.pairs_: dict[tuple[Any, Any], dict[str, Any]] = {}
        for pair in itertools.combinations(self.classes_.tolist(), 2):
            rows = np.isin(y, pair)
            names = [self._best(learners, X[rows], y[rows], groups[rows])] if self.combine == "best" else list(learners)
            self.pairs_[pair] = {name: clone(learners[name]).fit(X[rows], y[rows]) for name in names}
        return self

    def _best(self, learners: dict[str, Any], X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> str:
        inner = list(StratifiedGroupKFold(self.inner_folds).split(X, y, groups))
        return max(
            learners, key=lambda name: cross_val_score(learners[name], X, y, cv=inner, error_score="raise").mean()
        )

    def margins(self, X: Any) -> dict[tuple[Any, Any], np.ndarray]:
        """Each contest's margin: its one learner's, or the balance of several learners' votes."""
        check_is_fitted(self)
        each = {pair: [margin(learner, X) for learner in learners.values()] for pair, learners in self.pairs_.items()}
        return {pair: found[0] if len(found) == 1 else np.sign(found).mean(axis=0) for pair, found in each.items()}

    def decision_function(self, X: Any) -> np.ndarray:
        """Wins, plus the summed margins scaled so that they never outweigh a win. One column a class."""
        margins = self.margins(X)
        scores = {name: np.zeros(len(X)) for name in self.classes_.tolist()}
        for (first, second), lead in margins.items():
            scores[second] += (lead > 0) + lead / (2 * len(scores))
            scores[first] += (lead <= 0) - lead / (2 * len(scores))
        table = np.column_stack(list(scores.values()))
        return table[:, 1] - table[:, 0] if len(scores) == 2 else table  # scikit-learn's convention for two classes

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]
