"""Exercises that check themselves. The answers are in solutions.py."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from btlib.course.exercises import solutions
from btlib.course.exercises.examples import EXERCISES


def check(answer: Callable[..., Any]) -> bool:
    """Say whether a student's function is right, and give a hint if it is not. It never raises."""
    name = getattr(answer, "__name__", None)
    if name not in EXERCISES:
        print("Give `check` the function itself, under the name that the exercise gave it.")
        return False
    problem = _problem(name, answer)
    print(problem or f"{name}: right.")
    return problem is None


def solution(name: str) -> str:
    if name not in EXERCISES:
        raise ValueError(f"No exercise is called {name!r}. The names are: {', '.join(EXERCISES)}.")
    return inspect.getsource(getattr(solutions, name))


def _problem(name: str, answer: Callable[..., Any]) -> str | None:
    exercise, solved = EXERCISES[name], getattr(solutions, name)
    same = partial(_same, in_any_order=exercise.in_any_order)
    for case in exercise.cases:
        given = ", ".join(
            f"{key}={_shown(value)}" for key, value in inspect.signature(solved).bind(*case).arguments.items()
        )
        try:
            found = answer(*copy.deepcopy(case))
        except Exception as error:  # whatever a student wrote, the notebook runs on
            return f"{name}({given})\nraised {type(error).__name__}: {error}\nHint: {exercise.hint}"
        if found is None or found is ...:
            return f"{name}: not answered yet. Replace the ... and return the result."
        if not same(found, wanted := solved(*case)):
            hint = next((hint for hint, wrong in exercise.mistakes.items() if same(found, wrong(*case))), exercise.hint)
            return f"{name}({given})\ngave {_shown(found)}, and should give {_shown(wanted)}.\nHint: {hint}"
    return None


def _same(found: Any, wanted: Any, in_any_order: bool) -> bool:
    try:
        if in_any_order:  # a set will do, and so will the tuple that np.where gives
            found, wanted = (np.sort(list(each), axis=None) for each in (found, wanted))
        found, wanted = np.asarray(found), np.asarray(wanted)
        if wanted.dtype.kind == "U":
            return bool(found.tolist() == wanted.tolist())
        return found.shape == wanted.shape and np.allclose(found, wanted, rtol=0, atol=1e-5)
    except (TypeError, ValueError):
        return False


def _shown(value: Any) -> str:
    with np.printoptions(precision=3, legacy="1.25"):
        return " ".join(repr(round(value, 4) if isinstance(value, float) else value).split())
