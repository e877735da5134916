"""Running only those statements of a notebook that lead to one result. The tests use this too."""

import ast
import linecache
import uuid

import nbformat

from btlib.course.profiles import NOTEBOOKS
from btlib.store.code import names_used


def cells_of(number):
    return nbformat.read(next(NOTEBOOKS.glob(f"{number}_*.ipynb")), as_version=4).cells


def code_of(number):
    cells = [cell for cell in cells_of(number) if cell.cell_type == "code"]
    return "\n".join(cell.source for cell in cells if not {"setup", "parameters"} & set(cell.metadata.get("tags", [])))


def value_of(number, expression, edit=("", ""), profile="demo", **given):
    """The expression's value at the notebook's end, after replacing some code. `given` names are not computed."""
    old, new = edit
    assert not old or code_of(number).count(old) == 1
    statements = ast.parse(f"{code_of(number).replace(old, new)}\nvalue = {expression}").body
    needed, kept = {"value"}, []
    for statement in reversed(statements):
        code = compile(ast.unparse(statement), "<cell>", "exec")
        assigned = set(code.co_names) & set(names_used(code, "STORE_NAME"))
        is_compound = isinstance(statement, ast.For | ast.With | ast.If)  # it may assign nothing, and has locals
        if isinstance(statement, ast.ClassDef):
            assigned = {statement.name}
        if (assigned | _changed(statement)) & needed:
            read = set(names_used(code, "LOAD_NAME", "LOAD_GLOBAL"))
            needed = needed | (read - assigned) if is_compound else (needed - assigned) | read
            needed -= set(given)
            kept.insert(0, ast.unparse(statement))
    return in_a_notebook("\n".join(kept), profile=profile, task="figshare", path="", **given)["value"]


def in_a_notebook(source, **names):
    """Run the source as IPython does, which keeps each cell's text under a name of its own."""
    file = f"<cell {uuid.uuid4()}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names["__name__"] = "__main__"
    exec(compile(source, file, "exec"), names)
    return names


def _changed(statement):
    """The lists and dicts that a statement adds to."""
    nodes = [] if isinstance(statement, ast.FunctionDef | ast.ClassDef) else ast.walk(statement)
    return {
        node.value.id
        for node in nodes
        if isinstance(getattr(node, "value", None), ast.Name)
        and (isinstance(getattr(node, "ctx", None), ast.Store) or getattr(node, "attr", "") in ("append", "setdefault"))
    }
