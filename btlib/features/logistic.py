"""Logistic regression, spelt one way on every supported scikit-learn."""

from sklearn.linear_model import LogisticRegression


def logistic_regression(alpha: float) -> LogisticRegression:
    """A seeded `LogisticRegression`. A larger `alpha` holds its weights closer to 0.

    Parameters
    ----------
    alpha : float

    Examples
    --------
    >>> logistic_regression(0.1).fit([[0], [1]], ["dark", "bright"]).predict([[2]]).tolist()
    ['bright']
    """
    model = LogisticRegression(max_iter=1000, random_state=0)
    if "alpha" in model.get_params():
        return model.set_params(alpha=alpha)
    return model.set_params(C=1 / alpha)  # Colab's scikit-learn knows only the inverse
