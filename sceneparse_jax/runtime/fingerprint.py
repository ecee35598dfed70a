"""A hash of any value, functions included, that is the same in every process and changes when the value does."""

import functools
import hashlib
import inspect
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(*values: Any) -> str:
    """Returns 12 hexadecimal digits.

    A function counts by its code and by the values that it closes over or names, so editing a constant or a helper
    changes the result, while a comment or a new line number does not. An installed library's function counts by its
    name and the values that it closes over.
    """
    digest = hashlib.sha256()
    for part in _parts(values, {}):
        digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
    return digest.hexdigest()[:12]


def _parts(value: Any, entered: dict[int, Any]) -> Iterator[Any]:
    """Yields plain values that describe `value`. `entered` holds the objects met so far, which may refer in circles."""
    if value is None or type(value) in (bool, int, float, complex, str, bytes, range) or isinstance(value, Path):
        yield value
    elif isinstance(value, type | types.ModuleType):
        yield value.__name__
    elif isinstance(value, np.ndarray | np.generic) or hasattr(value, "__dlpack__"):
        array = np.asarray(value.tolist() if hasattr(value, "requires_grad") else value)  # PyTorch's refuse NumPy
        yield from (str(array.dtype), array.shape, array.tobytes() if array.dtype != object else None)
    elif isinstance(value, set | frozenset):
        yield sorted(map(fingerprint, value))
    elif type(value) is tuple or id(value) not in entered:
        entered[id(value)] = value
        yield type(value).__name__
        for member in _members(value):
            yield from _parts(member, entered)
        yield "end"


def _members(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [item for pair in value.items() for item in pair]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if hasattr(value, "__wrapped__"):  # by `jit`, or a cache
        return [value.__wrapped__]
    if isinstance(value, types.FunctionType):
        return _function_members(value)
    return [
        str(value) if isinstance(value, str) else getattr(value, "__name__", None),
        getattr(value, "__dict__", None),
    ]


def _function_members(function: types.FunctionType) -> list[Any]:
    held = [function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals]
    if _is_library(function.__module__, function.__code__.co_filename):
        return [function.__qualname__, *held]
    names = list(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in used if isinstance(value, types.ModuleType)]:
        if not _is_library(module.__name__, getattr(module, "__file__", None) or _LIBRARIES[0]):
            used += [vars(module)[name] for name in names if name in vars(module)]
    return [function.__code__, *held, used]


def _names(code: types.CodeType) -> Iterator[str]:
    """Yields the globals and attributes that the code uses, in the functions inside it too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _is_library(module: str | None, file: str) -> bool:
    return file.startswith(_LIBRARIES) and (module or "").partition(".")[0] != _PACKAGE
