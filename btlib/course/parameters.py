"""Notebook parameters. Papermill ignores several kinds of mistake in them; here they are errors."""

import ast
import difflib
import itertools
from collections.abc import Mapping
from typing import Any

FROM_THE_RUNNER = "btlib_run"  # the parameter by which `btlib run` tells a lesson its data and folders


def declared(cell: str) -> dict[str, Any]:
    """The names and values in a parameters cell."""
    values = {}
    for statement in ast.parse(cell).body:
        try:
            (target,) = statement.targets  # type: ignore[attr-defined]
            values[target.id] = ast.literal_eval(statement.value)  # type: ignore[attr-defined]
        except (AttributeError, ValueError):
            raise ValueError(
                f"A parameters cell may only set names to plain values. Move `{ast.unparse(statement)}` to a "
                "later cell: here it would be worked out before the parameters are replaced."
            ) from None
    return values


def check(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in defaults:
            hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, list(defaults), 1))
            raise ValueError(f"There is no parameter {name!r}, only: {', '.join(defaults)}.{hint}")
        wanted = type(defaults[name])
        if defaults[name] is not None and type(value) is not wanted and (wanted, type(value)) != (float, int):
            raise ValueError(f"The parameter {name} takes a value like {defaults[name]!r}, not {value!r}.")


def from_text(text: str, default: Any) -> Any:
    """Read a command-line value as the type of the parameter's default, where it can be."""
    if isinstance(default, str):
        return text
    try:
        return ast.literal_eval(text.capitalize() if isinstance(default, bool) else text)
    except (ValueError, SyntaxError):
        return text


def check_injected(cells_run: list[str]) -> None:
    """The same checks from inside a kernel, for someone who calls Papermill directly."""
    for before, cell in itertools.pairwise(cells_run):
        if cell.startswith("# Parameters\n"):
            check(declared(cell), declared(before) | {FROM_THE_RUNNER: {}})
