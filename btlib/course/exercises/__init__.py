"""Exercises that check themselves. The answers are in solutions.py."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Set, ValuesView
from typing import Any

import numpy as np
from IPython import get_ipython

from btlib.course.exercises import solutions
from btlib.course.exercises.examples import EXERCISES
from btlib.course.exercises.exercise import Exercise
from btlib.course.exercises.parts import PARTS

ALL = PARTS | EXERCISES


def check(answer: Callable[..., Any]) -> bool:
    """Say whether a student's function is right, and give a hint if it is not. It never raises."""
    name = getattr(answer, "__name__", None)
    if name not in ALL:
        print("Give `check` the function itself, under the name that the exercise gave it.")
        return False
    problem = _problem(name, answer)
    print(problem or f"{name}: right.")
    return problem is None


def answer_or_solution(answer: Callable[..., Any]) -> Callable[..., Any]:
    """The student's function if it is right, or else the solution. Each cell that uses the solution says so."""
    is_right, name = check(answer), answer.__name__
    chosen, cells_told = answer if is_right else getattr(solutions, name), set()

    @functools.wraps(answer)
    def part(*arguments: Any) -> Any:
        cell = getattr(get_ipython(), "execution_count", 0)
        if not is_right and cell not in cells_told:
            cells_told.add(cell)
            print(f"This cell uses the solution of `{name}`, until your answer is right.")
        return _as_array(chosen(*arguments), ALL[name])[()]

    return part


def solution(name: str) -> str:
    if name not in ALL:
        raise ValueError(f"No exercise is called {name!r}. The names are: {', '.join(ALL)}.")
    return inspect.getsource(getattr(solutions, name))


def _problem(name: str, answer: Callable[..., Any]) -> str | None:
    exercise, solved = ALL[name], getattr(solutions, name)
    for case in exercise.cases:
        arguments = inspect.signature(solved).bind(*case).arguments
        call = f"{name}({', '.join(f'{key}={_shown(value)}' for key, value in arguments.items())})"
        try:
            found = answer(*copy.deepcopy(case))
            found = list(found) if isinstance(found, Iterator) else found
        except Exception as error:  # whatever a student wrote, the notebook runs on
            return f"{call}\nraised {type(error).__name__}: {error}\nHint: {exercise.hint}"
        if found is None or found is ...:
            return f"{name}: not answered yet. Replace the ... and return the result."
        if exercise.judge:
            if fault := exercise.judge(found, *case):
                return f"{call}\ngave {_shown(found)}.\nHint: {fault}"
        elif not _same(found, wanted := solved(*case), exercise):
            return f"{call}\ngave {_shown(found)}, and should give {_shown(wanted)}.\nHint: {_hint(answer, exercise)}"
    return None


def _hint(answer: Callable[..., Any], exercise: Exercise) -> str:
    """A mistake's own hint only if the answer makes that mistake on every example, and not by chance on one."""
    for hint, mistake in exercise.mistakes.items():
        try:
            if all(_same(answer(*copy.deepcopy(case)), mistake(*case), exercise) for case in exercise.cases):
                return hint
        except Exception:  # the answer fails on a later example
            break
    return exercise.hint


def _as_array(value: Any, exercise: Exercise) -> np.ndarray:
    """Any container will do. Where order does not count, so will the tuple that np.where gives."""
    array = np.asarray(list(value) if isinstance(value, Iterator | Set | ValuesView) else value)
    return np.unique(array) if exercise.in_any_order else array


def _same(found: Any, wanted: Any, exercise: Exercise) -> bool:
    try:
        found, wanted = (_as_array(each, exercise).squeeze() for each in (found, wanted))
        if "U" in (wanted.dtype.kind, found.dtype.kind):
            return bool(found.tolist() == wanted.tolist())
        close = np.isclose(found.astype(float), wanted, rtol=0, atol=exercise.tolerance, equal_nan=True)
        return found.shape == wanted.shape and bool(close.all())
    except (TypeError, ValueError):
        return False


def _shown(value: Any) -> str:
    if inspect.isfunction(value):
        return value.__doc__ or value.__name__
    with np.printoptions(precision=3, legacy="1.25"):
        return " ".join(repr(round(value, 4) if isinstance(value, float) else value).split())
