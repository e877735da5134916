"""The one way to make a key. A missed entry costs time, but a stale one is a wrong result, so doubt means no key."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import re
import sys
from collections.abc import Mapping
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from btlib.storage import digest
from btlib.store.code import btlib_version, bytecode, is_from_a_library, names_used, syntax_tree, values_read

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "scikit-image", "pillow", "jax", "flax", "optax", "numba")
PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
OBJECTS_FROM = ("btlib", "sklearn", "flax", "optax")  # whose objects hold nothing that `_state` would miss
# The parts of the standard library that cannot see the clock, the disk or the environment.
PURE = ("abc", "builtins", "collections", "copy", "dataclasses", "functools", "itertools", "math", "operator", "typing")
READS_OUTSIDE = re.compile(r"(.*_)?(load|loadtxt|read|imread|open|fromfile|genfromtxt|memmap)(_.*)?")
HIDES_WHAT_IT_READS = (eval, exec, globals, input, __import__)
# What Python and the libraries add to classes and objects, differently in each version.
BOOKKEEPING = re.compile(
    r"_abc_|_pytree__|_sklearn_auto|_sklearn_version|_trace_state|_learnt_with_past|set_\w+_request$|__(?!metadata_)"
)


class Key(NamedTuple):
    portable: str  # the same on every supported Python and library version; a pack knows only this
    local: str  # also tells those versions apart
    classes: tuple[type, ...]  # the user's own, which a stored value names and does not copy


class Local(NamedTuple):
    """A part of a key that a pack is to ignore."""

    value: Any


class _Unidentifiable(Exception):
    pass


def key(*values: Any, own_files: bool = False) -> Key | None:
    """The key for work that depends on these values and on btlib's code, or None if one cannot be fully identified.

    An object may say what counts about it with a method `key_parts`. With `own_files`, code from the user's own
    files is treated like a notebook's, which is meant for keys that do not outlive the process.
    """
    writer = _KeyWriter(own_files)
    try:
        writer.add(values)
    except (_Unidentifiable, RecursionError):
        return None
    portable = digest(writer.portable.digest(), "" if own_files else btlib_version())  # one process has one version
    return Key(portable[:32], digest(portable, writer.local, _versions())[:16], tuple(writer.classes))


@functools.cache
def _versions() -> list[Any]:
    return [sys.version_info[:2], *map(importlib.metadata.version, LIBRARIES)]


class _KeyWriter:
    def __init__(self, own_files: bool) -> None:
        self.own_files, self.portable = own_files, hashlib.sha256()
        self.local: list[Any] = []
        self.classes: list[type] = []
        self.code_seen: list[Any] = []  # since a function may name itself, or its class

    def write(self, *words: Any) -> None:
        self.portable.update(repr(words).encode())

    def add(self, value: Any) -> None:
        kind, jax = type(value), sys.modules.get("jax")
        if kind in PLAIN or isinstance(value, np.dtype):
            self.write(value)
        elif kind is Key:
            self.write(value.portable)
            self.local.append(value.local)
            self.classes += value.classes
        elif kind is Local:
            self.local.append(value)
        elif isinstance(value, np.ndarray | np.generic) or (jax and isinstance(value, jax.Array)):
            self.add_array(jax.random.key_data(value) if jax and str(value.dtype).startswith("key<") else value)
        elif kind in (list, tuple, dict, set, frozenset):
            self.write(kind.__name__, len(value))
            for item in value.items() if kind is dict else value if kind in (list, tuple) else sorted(value, key=repr):
                self.add(item)
        elif kind is functools.partial:
            self.add(("partial", value.func, value.args, value.keywords))
        elif kind in (MethodType, staticmethod, classmethod):
            self.add((kind.__name__, value.__func__, getattr(value, "__self__", None)))
        elif kind is property:
            self.add(("property", value.fget, value.fset))
        elif kind is ModuleType:
            self.add_library(value.__name__)
        elif name := _name_in_a_library(value):
            self.add_library(*name)
        elif kind is FunctionType or isinstance(value, type):
            self.add_code(value)
        else:
            self.add_object(value)

    def add_array(self, value: Any) -> None:
        array = np.asarray(value)
        self.write(array.shape, None if array.dtype.kind in "OU" else array.dtype.descr)
        if array.dtype.kind in "OU":
            self.write(array.tolist()) if array.dtype.kind == "U" else self.add(array.tolist())
        else:
            self.portable.update(array.ravel().view(np.uint8).data)

    def add_library(self, module: str, name: str = "") -> None:
        package = module.partition(".")[0]
        is_impure = package in sys.stdlib_module_names and package.lstrip("_") not in PURE
        is_unseeded = module.startswith("numpy.random") and name != "default_rng"
        if not is_from_a_library(module) or is_impure or is_unseeded or READS_OUTSIDE.fullmatch(name):
            raise _Unidentifiable
        self.write(module, name)
        self.local.append(getattr(sys.modules[package], "__version__", None))

    def add_code(self, code: Any) -> None:
        """A function or class that no library offers by name."""
        if code in self.code_seen:
            return self.write("again", self.code_seen.index(code))
        self.code_seen.append(code)
        module = code.__module__ if isinstance(code, type) else code.__globals__.get("__name__")
        if not (module == "__main__" or self.own_files or is_from_a_library(module)):
            raise _Unidentifiable
        if isinstance(code, type):
            self.classes.append(code)
            return self.add((code.__name__, code.__bases__, _class_body(code)))
        self.local.append(bytecode(code.__code__))
        values = values_read(code)
        if is_from_a_library(module):  # such as the two functions of an optax optimiser
            self.write(module, code.__code__.co_qualname)
        else:
            _check_reads_only(values, code)
            self.write(syntax_tree(code.__code__) or bytecode(code.__code__))
        self.add(values)

    def add_object(self, value: Any) -> None:
        kind = type(value)
        is_known = kind.__module__.partition(".")[0] in OBJECTS_FROM or kind is SimpleNamespace
        if (is_from_a_library(kind.__module__) and not is_known) or getattr(value, "random_state", 0) is None:
            raise _Unidentifiable
        self.write("object")
        self.add(None if kind is SimpleNamespace else kind)
        is_btlibs = kind.__module__.startswith("btlib.")  # a subclass may have more to it
        self.add(value.key_parts() if is_btlibs and hasattr(value, "key_parts") else _state(value))


def _name_in_a_library(value: Any) -> tuple[str, str] | None:
    module = getattr(value, "__module__", None) or type(value).__module__
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not (callable(value) and isinstance(name, str) and is_from_a_library(module)):
        return None
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
    return (module, name) if found is value or isinstance(value, np.ufunc) else None


def _check_reads_only(values: dict[str, Any], function: FunctionType) -> None:
    """Refuse a function that may depend on more than these values: on a file, an import or unseeded chance."""
    attributes = names_used(function.__code__, "LOAD_ATTR")
    uses_numpy = any(value is np for value in values.values())
    if (
        names_used(function.__code__, "IMPORT_NAME")
        or any(map(READS_OUTSIDE.fullmatch, attributes))
        or any(value is hiding for value in values.values() for hiding in HIDES_WHAT_IT_READS)
        or (uses_numpy and "random" in attributes and "default_rng" not in attributes)
    ):
        raise _Unidentifiable


def _class_body(kind: type) -> dict[str, Any]:
    def is_own_method(value: Any) -> bool:
        function = inspect.unwrap(value)
        is_generated = "__create_fn__" in getattr(getattr(function, "__code__", None), "co_qualname", "")  # dataclasses
        is_own = isinstance(function, FunctionType) and not is_from_a_library(function.__globals__.get("__name__"))
        return is_own and not is_generated and "__annotate" not in function.__name__

    body = {name: value for name, value in vars(kind).items() if is_own_method(value) or not BOOKKEEPING.match(name)}
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        body[f"field {field.name}"] = None if field.default_factory is dataclasses.MISSING else field.default_factory
    return dict(sorted(body.items()))


def _state(value: Any) -> Any:
    """All that an object holds. Of an estimator's settings only those that were changed, since versions add others."""
    if not hasattr(value, "get_params"):
        try:
            _, arguments, *contents = value.__reduce_ex__(2)
        except TypeError as error:
            raise _Unidentifiable from error
        return arguments, [_without_bookkeeping(part) for part in contents]
    state = _without_bookkeeping(vars(value))
    for name, parameter in inspect.signature(type(value).__init__).parameters.items():
        is_plain = type(state.get(name, ...)) is type(parameter.default) in (*PLAIN, tuple)
        if is_plain and repr(state[name]) == repr(parameter.default):
            del state[name]
    if type(value).__name__ == "LogisticRegression" and "alpha" in state:  # Colab's scikit-learn knows only the inverse
        state["C"] = 1 / alpha if (alpha := state.pop("alpha")) else np.inf
        state = {name: setting for name, setting in state.items() if (name, setting) != ("C", 1.0)}
    return dict(sorted(state.items()))


def _without_bookkeeping(part: Any) -> Any:
    if isinstance(part, Mapping):
        return {name: value for name, value in part.items() if not BOOKKEEPING.match(str(name))}
    if type(part) is tuple:
        return tuple(map(_without_bookkeeping, part))
    return list(part) if hasattr(part, "__next__") else part
