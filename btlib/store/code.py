"""Telling one version of a function from another, and finding the values that it reads."""

import ast
import builtins
import dis
import functools
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from btlib.storage import digest

# Read now, so that a later edit to a file cannot be taken for the code that is running.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = [
    file.read_bytes()
    for file in sorted(_PACKAGE.rglob("*.py"), key=Path.as_posix)
    if file.relative_to(_PACKAGE).parts[0] not in ("course", "plots")
]


@functools.cache
def btlib_version() -> str:
    """Changes with btlib's computing code, and not with its comments or docstrings."""
    return digest(*(_plain(ast.parse(source)) for source in _SOURCES))


def _plain(node: Any) -> Any:
    """A syntax tree without its docstrings, spelt the same by every Python version."""
    if isinstance(node, list):
        is_text = [isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant) for item in node]
        return [_plain(item) for item, skipped in zip(node, is_text, strict=True) if not skipped]
    if not isinstance(node, ast.AST):
        return node
    return type(node).__name__, [(name, _plain(part)) for name, part in ast.iter_fields(node) if part not in (None, [])]


def syntax_tree(code: CodeType) -> Any:
    """The definitions that start on the function's first line; None if Python has not kept its source."""
    return _definitions("".join(linecache.getlines(code.co_filename))).get(code.co_firstlineno)


@functools.lru_cache(maxsize=32)
def _definitions(source: str) -> dict[int, Any]:
    by_line: dict[int, list[Any]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                first = [*getattr(node, "decorator_list", []), node][0]
                by_line.setdefault(first.lineno, []).append(_plain(node))
    # Two lambdas on one line cannot be told apart.
    return {line: trees[0] for line, trees in by_line.items() if len(trees) == 1}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def bytecode(code: CodeType) -> Any:
    """What really runs, on this version of Python. It leaves out the file's name, which changes with each kernel."""
    constants = [bytecode(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    constants = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_argcount, code.co_exceptiontable


@functools.lru_cache(maxsize=1024)
def names_used(code: CodeType, *operations: str) -> list[str]:
    """The names that these instructions use, in a function and in those inside it."""
    steps = (step for each in nested_code(code) for step in dis.get_instructions(each))
    return sorted({step.argval for step in steps if step.opname in operations})


def values_read(function: FunctionType) -> dict[str, Any]:
    """A function's defaults and what it has closed over. For the user's own, also the globals that it reads."""
    values = {"defaults": function.__defaults__, "keyword defaults": function.__kwdefaults__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[f"enclosed {name}"] = cell.cell_contents
    if not is_from_a_library(function.__globals__.get("__name__")):
        visible = vars(builtins) | function.__globals__
        names = names_used(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")
        values |= {f"global {name}": visible.get(name) for name in names if not name.startswith("__")}
    return values


@functools.cache
def is_from_a_library(module: str | None) -> bool:
    """False for a notebook, and for a file of the user's own."""
    package = (module or "__main__").partition(".")[0]
    location = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    is_installed = bool({"site-packages", "dist-packages"} & set(location.parts))
    return package != "__main__" and (is_installed or package in {"btlib", *sys.stdlib_module_names})
